/*
 * Finds phalloc's library and other allocators, and proves that each really serves malloc: the
 * loader only warns about a preload that it cannot use.
 */
#pragma once

#include "cli/common/command.h"

struct allocator {
    char *name;
    char *preload; /* empty for the C library's malloc */
    char *file;    /* that serves malloc under that preload, with links resolved */
};

struct allocators {
    struct allocator *list;
    size_t count;
};

/*
 * The library that was built or installed with this command, even if both have been moved since.
 * It exits if there is none that LD_PRELOAD can name.
 */
char *find_library(void);

/* The file that serves malloc under a preload. NULL if that is not the preloaded one. */
char *serving_file(const char *preload);

/* Adds an allocator if it works, and returns it. */
const struct allocator *add_allocator(struct allocators *allocators, const char *name,
                                      const char *preload);

/* phalloc first, then glibc and the well-known allocators that the loader can find. */
struct allocators installed_allocators(void);

/* NULL if there is none of that name. */
const struct allocator *find_allocator(const struct allocators *allocators, const char *name);
