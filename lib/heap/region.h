/*
 * Regions: heaps whose blocks are all freed at once.
 *
 * A region is an arena of the primary space that belongs to no thread, and the large blocks whose
 * run info names that arena. So limits, statistics, purging and the collector treat its blocks as
 * any others of the manual kind. Its spans have a tag of their own, whose closed bin sends free
 * to the slow path. Any thread works on a region under its arena's lock, with a cache in front
 * (thread/region_cache.h, which also defines struct ph_region).
 *
 * Unless noted, these functions need a live region, and no lock.
 */
#pragma once

#include "lib/heap/thread/region_cache.h"

static inline bool ph_region_is_live(const struct ph_region *region) {
    return atomic_load_explicit(&region->is_live, memory_order_relaxed);
}

/* Returns the live region whose runs contain an address, or NULL. Safe on any value. */
struct ph_region *ph_region_at(const void *address);

/* Returns NULL if memory has run out. */
struct ph_region *ph_region_create(void);

/* Ends this thread's route to the region, if any. False, with nothing done, if another has one. */
bool ph_region_destroy(struct ph_region *region);

/* Returns a block from this thread's cache, or NULL: then call ph_region_allocate. */
PH_INLINE void *ph_region_allocate_cached(const struct ph_region *region, size_t size) {
    struct ph_cache *cache = ph_region_cache_for(&region->arena);
    return PH_LIKELY(size <= PH_CLASS_TABLE_MAX_SIZE) ? ph_cache_pop(cache, ph_class_of(size))
                                                      : NULL;
}

/* Takes any size, and any power of two as the alignment. Failure is NULL with errno ENOMEM. */
void *ph_region_allocate(struct ph_region *region, size_t size, size_t alignment, bool zeroed);

/* These keep the list of the region's large blocks, and need its lock. */
void ph_region_add_large(struct ph_region *region, const void *block);
void ph_region_remove_large(struct ph_region *region, ph_slice first);

/* Returns the bytes in the region's large blocks, and in those of its spans that are not empty. */
size_t ph_region_bytes(struct ph_region *region);
