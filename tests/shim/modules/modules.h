/* What the modules that scenarios preload or open have to offer. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* plugin.c */

enum { PLUGIN_WAYS_TO_ALLOCATE = 8 };

struct plugin {
    void *made_by_constructor;
    void *(*allocate)(size_t size, int way);
    size_t (*resize_and_free)(void *block, size_t size); /* returns the usable size in between */
    const char *(*ask_whose_symbol)(void);
    bool (*can_open)(const char *file, int flags);
};

const char *whose_symbol(void);

/* other_allocator.c */

enum { OTHER_BLOCK_SIZE = 48 };

struct other_allocator {
    void *(*allocate)(void); /* its own interface, like jemalloc's mallocx */
    int frees;
};

/* meddler.c */

/* dlsym(RTLD_NEXT) from that module's place in the load order. */
void *find_next(const char *name);

/* early.c */

/* X(name, call). Each is an expression that gives a block. */
#define FIRST_CALLS(X)                                              \
    X(malloc, malloc(1))                                            \
    X(large_malloc, malloc(1 << 24))                                \
    X(calloc, calloc(1, 1))                                         \
    X(realloc, realloc(NULL, 1))                                    \
    X(memalign, memalign(1 << 20, 1))                               \
    X(aligned_alloc, aligned_alloc(64, 64))                         \
    X(posix_memalign, posix_memalign(&block, 64, 1) ? NULL : block) \
    X(valloc, valloc(1))                                            \
    X(pvalloc, pvalloc(1))                                          \
    X(free, (free(NULL), malloc(1)))                                \
    X(malloc_usable_size, malloc(malloc_usable_size(NULL)))         \
    X(malloc_trim, (malloc_trim(0), malloc(1)))                     \
    X(mallopt, (mallopt(M_ARENA_MAX, 1), malloc(1)))                \
    X(mallinfo2, malloc(mallinfo2().uordblks))

struct early {
    void *first_block;
    bool environ_was_unset;
    int fork_handler_calls;
};
