/*
 * The one way to allocate a block of any size, for any destination. ph_allocate tries the thread's
 * cache, and ph_allocate_from_arena does the rest: it refills that cache from its arena
 * (thread/cache.h), or gives a large block a run to itself (span/large.h).
 *
 * An allocation fails only after the heap has given up all the memory that it keeps for speed. It
 * then returns NULL with errno ENOMEM. All of these functions are called with no lock held.
 */
#pragma once

#include "lib/heap/thread/region_cache.h"

#include <string.h>

/* Where a block is allocated from and freed to. */
struct ph_heap_destination {
    struct ph_space *space;
    enum ph_kind kind;
    struct ph_arena *arena; /* a region's or the samples'; NULL for the calling thread's own */
};

enum ph_allocation_flag {
    PH_ZEROED = 1,     /* the bytes asked for must be zero */
    PH_MAY_BORROW = 2, /* a block of a larger class will do (policies/heap/borrowing.h) */
    PH_NO_RETRY = 4,   /* if memory is short, return NULL at once and leave errno alone */
};

PH_INLINE bool ph_is_large(size_t size, size_t alignment) {
    return alignment > PH_SLICE_SIZE || size > PH_CLASS_MAX_SIZE;
}

/* Returns the class for a request that is not large. */
PH_INLINE size_t ph_class_of_aligned(size_t size, size_t alignment) {
    const bool is_default = __builtin_constant_p(alignment) && alignment <= PH_MIN_ALIGNMENT;
    return ph_class_of(is_default ? size : ph_round_up(ph_max(size, 1), alignment));
}

/*
 * Returns the cache to try first for a destination, which may be the closed cache. The cache in a
 * secondary space is left to the slow paths, which note it as the one used last.
 */
PH_INLINE struct ph_cache *ph_cache_for(struct ph_heap_destination destination) {
    if (destination.arena)
        return ph_region_cache_for(destination.arena);
    return destination.space == &ph_primary_space ? ph_cache_of_kind(destination.kind)
                                                  : ph_closed_cache;
}

/* Takes the destination's fields one by one, so that all arguments travel in registers. */
void *ph_allocate_from_arena(size_t size, size_t alignment, unsigned flags, struct ph_space *space,
                             enum ph_kind kind, struct ph_arena *arena);

/* Allocates a block. `size` includes any padding, and `alignment` is any power of two. */
PH_INLINE void *ph_allocate(struct ph_heap_destination to, size_t size, size_t alignment,
                            unsigned flags) {
    void *block = PH_UNLIKELY(ph_is_large(size, alignment))
                      ? NULL
                      : ph_cache_pop_any(ph_cache_for(to), ph_class_of_aligned(size, alignment));
    if (PH_UNLIKELY(!block))
        return ph_allocate_from_arena(size, alignment, flags, to.space, to.kind, to.arena);
    return flags & PH_ZEROED ? memset(block, 0, size) : block;
}

/* Resizes a large block to `size` with padding, in place if it can. Failure leaves the block. */
void *ph_resize_large(struct ph_heap_destination home, void *block, size_t size);

/* Frees a large block. `arena` is that of the block's region, or NULL. */
void ph_free_large(void *block, struct ph_space *space, struct ph_arena *arena);
