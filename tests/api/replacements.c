/* Allocation functions that binding_test.sh puts in phalloc's way. A macro chooses which. */
#include "phalloc.h"

#include <stddef.h>

void *__libc_malloc(size_t size);
void __libc_free(void *block);
void *allocate(size_t first, size_t second);
void release(void *block);

#if defined(WRAPS)

/* malloc and free that pass each call on. */
void *allocate(size_t size, size_t unused) {
    (void)unused;
    return __libc_malloc(size);
}

void release(void *block) {
    __libc_free(block);
}

#elif defined(ROUTES)

/* An operator new that itself routes. */
void *allocate(size_t size, size_t unused) {
    (void)unused;
    static phalloc_heap *region;
    phalloc_heap *previous;
    region = region ? region : phalloc_region_create();
    if (phalloc_route(region, &previous) != 0)
        return NULL;
    void *block = __libc_malloc(size);
    phalloc_route(previous, NULL);
    return block;
}

#else

/* Any function that returns a block, from a static pool or from one that phalloc has given. */
void *allocate(size_t first, size_t second) {
    enum { BLOCK_SIZE = 16384, POOL_SIZE = 64 * BLOCK_SIZE };
    (void)first, (void)second;
    static size_t used;
#ifdef POOLS
    static char *pool;
    pool = pool ? pool : __libc_malloc(POOL_SIZE);
#else
    static _Alignas(64) char pool[POOL_SIZE];
#endif
    return used < POOL_SIZE ? pool + (used += BLOCK_SIZE) - BLOCK_SIZE : NULL;
}

void release(void *block) {
    (void)block;
}

#endif

#ifdef ALLOCATES
__typeof__(allocate) replaced_allocate __asm__(ALLOCATES) __attribute__((alias("allocate")));
#endif
#ifdef FREES
__typeof__(release) replaced_release __asm__(FREES) __attribute__((alias("release")));
#endif
