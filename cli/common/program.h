/* Looks at a program before it is run with a preload. */
#pragma once

#include <stdbool.h>

struct program {
    char *binary;         /* its path, if it is an ELF file; or NULL */
    bool is_out_of_reach; /* a preloaded allocator will miss some or all of its allocations */
};

/*
 * Looks the name up as execvp does, and exits as a shell would if there is no such program. Warns
 * if a preload cannot serve the program.
 */
struct program examine_program(const char *name);

/* Returns whether the static library is linked into a binary. */
bool contains_phalloc(const char *binary);
