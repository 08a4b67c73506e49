/* Looks at a program before it is run with a preload. */
#pragma once

#include <stdbool.h>

struct program {
    char *binary;         /* its path, if it is an ELF file; or NULL */
    bool is_out_of_reach; /* a preloaded allocator will miss some or all of its allocations */
};

/*
 * Looks the name up as execvp does, and exits as a shell would if there is no such program. It
 * warns if the program is out of reach.
 */
struct program examine_program(const char *name);

/* Whether the static library is linked into it. */
bool contains_phalloc(const char *binary);
