/*
 * Regions: heaps whose blocks are all freed at once.
 *
 * A region is an arena of the ordinary space that belongs to no thread, and the large blocks whose
 * records name that arena. So limits, statistics, the cushion and the collector treat its blocks as
 * any others of the ordinary kind. Its spans have a tag of their own, whose closed bin sends free
 * here. Any thread works on it under its lock, with a cache in front (region_cache.h).
 *
 * Unless noted, these functions need a region that is live, and no lock.
 */
#pragma once

#include "lib/heap/thread/thread.h"

/* Never unmapped. It serves one region after another, and keeps a few empty spans for the next. */
struct ph_region {
    struct ph_arena arena;

    /* Under the arena's lock. */
    struct ph_list large;
    uint64_t classes[(PH_CLASS_END + PH_WORD_BITS - 1) / PH_WORD_BITS]; /* that it has used */
    struct ph_cache *caches;                                            /* that serve it */

    atomic_bool is_live;         /* relaxed */
    struct ph_region *next_dead; /* under ph_regions_lock */
};

/* Guards the making and reuse of regions. It comes just after the thread registry's lock. */
extern PH_HIDDEN struct ph_lock ph_regions_lock;

static inline struct ph_region *ph_region_of_arena(struct ph_arena *arena) {
    return (struct ph_region *)arena;
}

static inline bool ph_region_is_live(const struct ph_region *region) {
    return atomic_load_explicit(&region->is_live, memory_order_relaxed);
}

/* The region that has a run with this tag, or NULL. No other large block has an owner. */
static inline struct ph_region *ph_region_of_run(const struct ph_run_info *run, size_t tag) {
    return tag == PH_TAG_REGION || tag == PH_TAG_LARGE
               ? ph_region_of_arena(atomic_load_explicit(&run->owner, memory_order_relaxed))
               : NULL;
}

/* The live region whose runs have the address, or NULL. Safe on any value. */
struct ph_region *ph_region_at(const void *address);

/* NULL if memory has run out. */
struct ph_region *ph_region_create(void);

/* Ends this thread's route to it, if any. False, with nothing done, if another thread has one. */
bool ph_region_destroy(struct ph_region *region);

/* Any size, and any power of two as the alignment. Failure is NULL with errno ENOMEM. */
void *ph_region_allocate(struct ph_region *region, size_t size, size_t alignment, bool zeroed);

/* For a block of the ordinary space whose run is a region's. */
void ph_region_free_small(void *block);
void ph_region_free_large(struct ph_region *region, void *block);

/* Likewise. Failure is NULL with errno ENOMEM, and leaves the block. */
void *ph_region_resize_large(struct ph_region *region, void *block, size_t size);

/* In its large blocks, and in those of its spans that are not empty. */
size_t ph_region_bytes(struct ph_region *region);
