/*
 * A freed set records which blocks of a secondary space the program frees or resizes, for a
 * collector that works from an old snapshot. While a space has one, its frees take the slow path.
 */
#pragma once

#include "lib/heap/space/space.h"

/* Never unmapped, since a thread may be about to add a block. A late addition does no harm. */
struct ph_freed_set {
    size_t extent;            /* in bytes of the space; constant */
    _Atomic uint64_t freed[]; /* a bit for each PH_MIN_ALIGNMENT of those; relaxed */
};

PH_INLINE struct ph_freed_set *ph_freed_set_of(const struct ph_space *space) {
    return atomic_load_explicit(&space->freed_set, memory_order_acquire);
}

/* Adds a block to the space's set, if it has one. Must be called before the block can be reused. */
PH_INLINE void ph_freed_set_add(const struct ph_space *space, const void *block) {
    struct ph_freed_set *freed_set = ph_freed_set_of(space);
    const size_t offset = (uintptr_t)block - ph_base(space), number = offset / PH_MIN_ALIGNMENT;
    if (PH_UNLIKELY(freed_set) && offset < freed_set->extent)
        atomic_fetch_or_explicit(&freed_set->freed[number / PH_WORD_BITS], ph_bit(number),
                                 memory_order_relaxed);
}

/* Returns whether the block at an offset from the base may have been freed since the start. */
static inline bool ph_freed_set_has(const struct ph_freed_set *freed_set, size_t offset) {
    const size_t number = offset / PH_MIN_ALIGNMENT;
    return offset >= freed_set->extent ||
           atomic_load_explicit(&freed_set->freed[number / PH_WORD_BITS], memory_order_relaxed) &
               ph_bit(number);
}

/* Starts an empty set. Reuses or replaces `*freed_set`, if given. False if memory has run out. */
bool ph_freed_set_start(struct ph_space *space, struct ph_freed_set **freed_set);

/* Ends and clears the space's set, if it has one. */
void ph_freed_set_end(struct ph_space *space);
