/*
 * Free extents: three pools, each binned by length and coalesced within itself. Every function
 * needs the space's lock.
 */
#pragma once

#include "lib/heap/space.h"

/* A run of `length` slots that starts `phase` slots past a multiple of `alignment` slots. */
struct ph_shape {
    ph_slot length;
    ph_slot alignment; /* a power of two; 0 is as good as 1 */
    ph_slot phase;
};

static inline struct ph_pool *ph_pool(struct ph_space *space, size_t tag) {
    return &space->pools[tag - PH_TAG_RESIDENT];
}

/* Free, and perhaps with pages. This one needs no lock. */
static inline size_t ph_resident_extent_bytes(struct ph_space *space) {
    return ph_slot_bytes(ph_load(&ph_pool(space, PH_TAG_RESIDENT)->slots));
}

static inline ph_slot ph_extent_end(const struct ph_space *space, ph_slot extent) {
    return extent + ph_run_length(space, extent);
}

/* The first slot at or after `slot` where a run of this shape may start. */
static inline size_t ph_shape_start(const struct ph_space *space, struct ph_shape shape,
                                    ph_slot slot) {
    const size_t absolute = (ph_base(space) >> PH_SLOT_SHIFT) + slot;
    return slot + ((shape.phase - absolute) & ph_excess(shape.alignment, 1));
}

/* Frees slots into the pool of `tag`. Returns the extent that they are now part of. */
ph_slot ph_extent_add(struct ph_space *space, ph_slot from, ph_slot to, size_t tag);

/* Takes slots out of an extent, which keeps the rest. The caller tags them. */
void ph_extent_carve(struct ph_space *space, ph_slot extent, ph_slot from, ph_slot to);

/* Among the shortest extents with room for the shape, the one freed last; or 0. */
ph_slot ph_extent_find(struct ph_space *space, size_t tag, struct ph_shape shape);

/* One of the longest, or 0. */
ph_slot ph_extent_longest(struct ph_space *space, size_t tag);

/* The lowest resident or released extent of at least `length` slots, which is under 256; or 0. */
ph_slot ph_extent_lowest(struct ph_space *space, ph_slot length);
