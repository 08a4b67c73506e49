/* Looks at a program before it is run with a preload. */
#pragma once

#include <stdbool.h>

struct program {
    char *binary;         /* its path, if it is an ELF file; or NULL */
    bool is_out_of_reach; /* a preloaded allocator will miss some or all of its allocations */
    bool has_phalloc;     /* the static library is linked into it */
};

/*
 * Looks the name up as execvp does, and exits as a shell would if there is no such program. Warns
 * if a preload cannot serve the program.
 */
struct program examine_program(const char *name);
