/*
 * Free extents, in three pools: resident, released and unmapped (the space's holes). Each pool is
 * binned by length, and its neighbouring extents are always merged. An extent is named by its first
 * slice, and 0 means none. The functions that are not inline need the space's lock.
 *
 * Each slice of a resident extent is dirty or lazy (policies/heap/retain.h). The two are reused
 * alike, so they share the pool.
 */
#pragma once

#include "lib/heap/space/space.h"

/* A run of `length` slices that starts `phase` slices past a multiple of `alignment` slices. */
struct ph_shape {
    ph_slice length;
    ph_slice alignment; /* a power of two; 0 is as good as 1 */
    ph_slice phase;
};

static inline struct ph_pool *ph_pool(struct ph_space *space, size_t tag) {
    return &space->pools[tag - PH_TAG_RESIDENT];
}

static inline size_t ph_resident_extent_bytes(struct ph_space *space) {
    return ph_slice_bytes(ph_load(&ph_pool(space, PH_TAG_RESIDENT)->slices));
}

static inline size_t ph_lazy_bytes(const struct ph_space *space) {
    return ph_slice_bytes(ph_load(&space->lazy_slices));
}

/* Returns the free memory that may be resident, outside the caches. Sparse spans count in full. */
static inline size_t ph_idle_bytes(struct ph_space *space) {
    return ph_resident_extent_bytes(space) + ph_load_total(&space->idle_bytes);
}

/* Returns the idle memory, and the most that the caches may hold beyond their own shares. */
static inline size_t ph_held_bytes(struct ph_space *space) {
    return ph_idle_bytes(space) + ph_load_total(&space->shared_cache_bytes);
}

static inline ph_slice ph_extent_end(const struct ph_space *space, ph_slice extent) {
    return extent + ph_run_length(space, extent);
}

/* Returns the first slice at or after `slice` where a run of this shape may start. */
static inline size_t ph_shape_start(const struct ph_space *space, struct ph_shape shape,
                                    ph_slice slice) {
    const size_t absolute = (ph_base(space) >> PH_SLICE_SHIFT) + slice;
    return slice + ((shape.phase - absolute) & ph_excess(shape.alignment, 1));
}

/* Frees slices into the pool of `tag`. Returns the extent that they are now part of. */
ph_slice ph_extent_add(struct ph_space *space, ph_slice from, ph_slice to, size_t tag);

/* Takes slices out of an extent, which keeps the rest. The caller tags them. */
void ph_extent_carve(struct ph_space *space, ph_slice extent, ph_slice from, ph_slice to);

/* Marks slices of a resident extent as lazy, until they are carved out of it. */
void ph_extent_mark_lazy(struct ph_space *space, ph_slice from, ph_slice to);

/* Returns the oldest extent that has dirty slices, and the highest range of them in it. */
ph_slice ph_extent_oldest_dirty(struct ph_space *space, ph_slice *from, ph_slice *to);

/* Returns the most recently freed of the shortest extents that have room for the shape. */
ph_slice ph_extent_find(struct ph_space *space, size_t tag, struct ph_shape shape);

/* Returns an extent from the pool's highest bin. */
ph_slice ph_extent_longest(struct ph_space *space, size_t tag);

/* Returns the lowest resident or released extent of at least `length` slices, up to 255. */
ph_slice ph_extent_lowest(struct ph_space *space, ph_slice length);
