/*
 * A watch notes which blocks of a guest the program frees or resizes, for a collector that works
 * from an old snapshot. While a guest has one, its frees all take the slow path.
 */
#pragma once

#include "lib/heap/space.h"

/* Never unmapped, since a thread may be about to note a block. A late note does no harm. */
struct ph_watch {
    size_t extent;            /* in bytes of the space; constant */
    _Atomic uint64_t freed[]; /* a bit for each PH_MIN_ALIGNMENT of those; relaxed */
};

PH_INLINE struct ph_watch *ph_watch_of(const struct ph_space *space) {
    return atomic_load_explicit(&space->watch, memory_order_acquire);
}

/* Comes before the block can be given out again. */
PH_INLINE void ph_watch_note(const struct ph_space *space, const void *block) {
    struct ph_watch *watch = ph_watch_of(space);
    const size_t place = (uintptr_t)block - ph_base(space), number = place / PH_MIN_ALIGNMENT;
    if (PH_UNLIKELY(watch) && place < watch->extent)
        atomic_fetch_or_explicit(&watch->freed[number / PH_WORD_BITS], ph_bit(number),
                                 memory_order_relaxed);
}

/* Whether the block at an offset from the base may have been freed since the start. */
static inline bool ph_watch_has(const struct ph_watch *watch, size_t place) {
    const size_t number = place / PH_MIN_ALIGNMENT;
    return place >= watch->extent ||
           atomic_load_explicit(&watch->freed[number / PH_WORD_BITS], memory_order_relaxed) &
               ph_bit(number);
}

/* `*watch` is NULL, or one that has ended; it may be replaced. False if memory has run out. */
bool ph_watch_start(struct ph_space *space, struct ph_watch **watch);

/* The space need not have one. */
void ph_watch_end(struct ph_space *space);
