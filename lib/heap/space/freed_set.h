/*
 * A watch notes which blocks of a guest the program frees or resizes, for a collector that works
 * from an old snapshot. While a guest has one, its frees all take the slow path.
 */
#pragma once

#include "lib/heap/space/space.h"

/* Never unmapped, since a thread may be about to note a block. A late note does no harm. */
struct ph_freed_set {
    size_t extent;            /* in bytes of the space; constant */
    _Atomic uint64_t freed[]; /* a bit for each PH_MIN_ALIGNMENT of those; relaxed */
};

PH_INLINE struct ph_freed_set *ph_freed_set_of(const struct ph_space *space) {
    return atomic_load_explicit(&space->freed_set, memory_order_acquire);
}

/* Comes before the block can be given out again. */
PH_INLINE void ph_freed_set_add(const struct ph_space *space, const void *block) {
    struct ph_freed_set *freed_set = ph_freed_set_of(space);
    const size_t place = (uintptr_t)block - ph_base(space), number = place / PH_MIN_ALIGNMENT;
    if (PH_UNLIKELY(freed_set) && place < freed_set->extent)
        atomic_fetch_or_explicit(&freed_set->freed[number / PH_WORD_BITS], ph_bit(number),
                                 memory_order_relaxed);
}

/* Whether the block at an offset from the base may have been freed since the start. */
static inline bool ph_freed_set_has(const struct ph_freed_set *freed_set, size_t place) {
    const size_t number = place / PH_MIN_ALIGNMENT;
    return place >= freed_set->extent ||
           atomic_load_explicit(&freed_set->freed[number / PH_WORD_BITS], memory_order_relaxed) &
               ph_bit(number);
}

/* `*watch` is NULL, or one that has ended; it may be replaced. False if memory has run out. */
bool ph_freed_set_start(struct ph_space *space, struct ph_freed_set **freed_set);

/* The space need not have one. */
void ph_freed_set_end(struct ph_space *space);
