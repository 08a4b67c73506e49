/*
 * A thread's caches for the few regions that it is using. They are caches as cache.h has them, so
 * malloc can be routed to one, but their own arenas stay empty: they refill from and flush to the
 * region that they SERVE, under its lock. A region that none of them serves is used through the
 * lock alone.
 *
 * A program may not use a region while it destroys it. So the thread that destroys one can empty
 * other threads' caches for it, and none is ever left with a block of a dead region.
 */
#pragma once

#include "lib/heap/region.h"

/* This thread's cache that serves the region, or NULL. */
PH_INLINE struct ph_cache *ph_region_cache(const struct ph_region *region) {
    const struct ph_region_caches *own = &ph_thread_cache->for_regions;
#pragma GCC unroll 8
    for (size_t index = 0; index < PH_REGION_CACHES; index++)
        if (PH_LIKELY(atomic_load_explicit(&own->served[index], memory_order_relaxed) == region))
            return own->caches[index];
    return NULL;
}

/* A block from this thread's cache, or NULL: then call ph_region_allocate. */
PH_INLINE void *ph_region_allocate_cached(const struct ph_region *region, size_t size) {
    struct ph_cache *cache = ph_region_cache(region);
    if (PH_UNLIKELY(size > PH_CLASS_TABLE_MAX_SIZE || !cache))
        return NULL;
    return ph_cache_pop(cache, ph_class_of(size));
}

/* NULL if the cache serves none, as with any that is not for regions. */
PH_INLINE struct ph_region *ph_region_served_by(const struct ph_cache *cache) {
    return PH_UNLIKELY(cache->service.served)
               ? atomic_load_explicit(cache->service.served, memory_order_acquire)
               : NULL;
}

/* The region that this thread's malloc uses, or NULL. */
PH_INLINE struct ph_region *ph_routed_region(void) {
    return ph_region_served_by(ph_thread_source);
}

/* False if memory has run out, or the thread has ended. */
bool ph_route_to_region(struct ph_region *region);

/* The slow paths. They take the region's lock. */

/* NULL if memory has run out. */
void *ph_region_take(struct ph_region *region, size_t size_class);

/* For a checked block that no cache took. Returns how many blocks went back to their spans. */
size_t ph_region_put(struct ph_region *region, size_t size_class, void *block);

/* Frees what this thread's caches for regions hold. */
void ph_region_close_caches(void);

/*
 * With the region's lock: its caches forget their blocks and serve it no more, and this thread's
 * route to it ends. False, with nothing done, if another thread is routed to it.
 */
bool ph_region_drop_caches(struct ph_region *region);
