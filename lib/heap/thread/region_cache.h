/*
 * A thread's caches for the few regions that it is using (lib/heap/region.h). Such a cache SERVES
 * one region at a time: it refills from the region's arena and flushes to it, under that arena's
 * lock. A region that none of the thread's caches serves is used through the lock alone.
 *
 * A program may not use a region while it destroys it. So the thread that destroys a region can
 * empty other threads' caches for it, and no cache is ever left with a block of a dead region.
 */
#pragma once

#include "lib/heap/thread/route.h"

/* Never unmapped. A destroyed region is reused, and keeps a few empty spans for its next life. */
struct ph_region {
    struct ph_arena arena;

    /* Under the arena's lock. */
    struct ph_list large_blocks;
    uint64_t used_classes[(PH_CLASS_END + PH_WORD_BITS - 1) / PH_WORD_BITS];
    struct ph_region_cache *caches; /* those that serve it */

    atomic_bool is_live;         /* relaxed */
    struct ph_region *next_dead; /* under the registry's lock */
};

struct ph_region_cache {
    _Atomic(struct ph_region *) *served; /* its entry in the thread's cached_regions; constant */

    /* Under the lock of the region that it serves. */
    struct ph_region_cache *next; /* that serves the same region */
    uint64_t open_bins;           /* a bit for each class */
    alignas(PH_CACHE_LINE) struct ph_cache cache;
};

/* Returns the region that an arena belongs to. NULL for any other arena, and for NULL. */
PH_INLINE struct ph_region *ph_region_of_arena(struct ph_arena *arena) {
    return arena && arena->role.span_tag == PH_TAG_REGION ? (struct ph_region *)arena : NULL;
}

/* Returns this thread's cache that serves a region's arena, or else the closed cache. */
PH_INLINE struct ph_cache *ph_region_cache_for(const struct ph_arena *arena) {
    const struct ph_thread *self = ph_self();
#pragma GCC unroll 8
    for (size_t index = 0; index < PH_REGION_CACHES; index++)
        if (PH_LIKELY(atomic_load_explicit(&self->cached_regions[index], memory_order_relaxed) ==
                      (const struct ph_region *)arena))
            return &self->region_caches[index]->cache;
    return ph_closed_cache;
}

/* Returns the region that this thread's malloc uses, or NULL. */
PH_INLINE struct ph_region *ph_routed_region(void) {
    return ph_route() ? ph_region_of_arena(ph_route()->arena) : NULL;
}

/* Routes this thread's malloc to a region. False if memory has run out or the thread has ended. */
bool ph_route_to_region(struct ph_region *region);

/* Returns a block, and refills this thread's bin if it has one. NULL if memory has run out. */
void *ph_region_refill(struct ph_region *region, size_t size_class);

/* Frees a checked block that no cache took. */
void ph_region_flush(struct ph_region *region, size_t size_class, void *block);

/* Frees the blocks in this thread's caches for regions. */
void ph_region_close_caches(void);

/*
 * Makes a region's caches forget their blocks and stop serving it, and ends this thread's route to
 * it. Returns false, with nothing done, if another thread is routed to the region.
 */
bool ph_region_drop_caches(struct ph_region *region);
