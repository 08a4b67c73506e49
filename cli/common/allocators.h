/*
 * Finds phalloc's library and other allocators, and proves that each really serves malloc. The
 * proof is needed because the loader only warns about a preload that it cannot use.
 */
#pragma once

#include <stddef.h>

struct allocator {
    char *name;
    char *preload; /* empty for the C library's malloc */
    char *file;    /* the file that serves malloc, with links resolved */
};

struct allocators {
    struct allocator *list;
    size_t count;
};

/*
 * Returns the library that was built or installed with this command, even if both have been moved
 * since. Exits if there is none that LD_PRELOAD can name.
 */
char *find_library(void);

/* Returns the file that serves malloc under a preload, or NULL if that is not the preloaded one. */
char *serving_file(const char *preload);

/* Adds an allocator if it works, and returns it. */
const struct allocator *add_allocator(struct allocators *allocators, const char *name,
                                      const char *preload);

/* Lists phalloc first, then glibc and the well-known allocators that the loader can find. */
struct allocators installed_allocators(void);

/* Returns the allocator of that name, or NULL. */
const struct allocator *find_allocator(const struct allocators *allocators, const char *name);
