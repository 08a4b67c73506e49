/* How much weak processing a pause does, and for how long snapshots may leave links uncleared. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    /* A lower bound, in nanoseconds. It only rules out hopeless attempts. */
    PH_MIN_TIME_PER_FINALIZER = 30,
    /* The targets of links may take up this fraction of the heap before they are worth a pause. */
    PH_SPARED_DIVISOR = 8,
    /* A few small targets may have finalizers that hold something scarce. */
    PH_MAX_SPARING_SNAPSHOTS = 16,
};

/* Returns whether to try marking from this many finalizable blocks in the time that is left. */
static inline bool ph_finalizers_may_fit(size_t count, uint64_t time) {
    return count * PH_MIN_TIME_PER_FINALIZER <= time;
}

/* `snapshots` in a row have spared something, and the last of them spared that many bytes. */
static inline bool ph_spared_too_much(size_t spared_bytes, size_t used_bytes, size_t snapshots) {
    return spared_bytes > used_bytes / PH_SPARED_DIVISOR || snapshots >= PH_MAX_SPARING_SNAPSHOTS;
}
