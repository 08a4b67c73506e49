/*
 * How many of the processors that the program leaves idle are taken by other processes.
 *
 * The marker gives way to any task that wants its processor, so the time that it loses by that
 * tells. The collector then does without as many processors, and tries them again after a rest.
 */
#pragma once

#include "policies/gc/backoff.h"

/* More than a task that wakes for a moment takes, and less than a busy one's slice at 250 Hz. */
#define PH_MIN_LOSS (3 * PH_MILLISECOND)
/* Long enough for a busy task to show itself, and short enough for calm not to hide it. */
#define PH_CROWDING_WINDOW (20 * PH_MILLISECOND)
/* The first rest. A passing task then costs little, and the longest is still under a second. */
#define PH_CROWDING_REST (10 * PH_MILLISECOND)

/* It starts zeroed. */
struct ph_contention {
    size_t taken;
    uint64_t changed_at;
    struct ph_backoff rest;     /* in units of PH_CROWDING_REST */
    uint64_t since, lost_since; /* the start of the window, and what had been lost by then */
};

/* `lost` is the sum for all workers, ever. */
static inline struct ph_contention ph_contention_update(struct ph_contention crowding, uint64_t now,
                                                        uint64_t lost, size_t idle) {
    const uint64_t elapsed = ph_max(now - crowding.since, 1), loss = lost - crowding.lost_since;
    const size_t more = loss < PH_MIN_LOSS ? 0 : (loss + elapsed / 2) / elapsed;
    const uint64_t age = now - crowding.changed_at;
    const bool is_rested = crowding.taken && age >= crowding.rest.left * PH_CROWDING_REST;
    if (is_rested) {
        crowding.taken = 0;
        crowding.changed_at = now;
    } else if (more && crowding.taken < idle) {
        if (!crowding.taken && age > 2 * PH_CROWDING_WINDOW)
            crowding.rest = (struct ph_backoff){0};
        if (!crowding.taken)
            ph_backoff_fail(&crowding.rest);
        crowding.taken += more;
        crowding.changed_at = now;
    }
    if (is_rested || more || elapsed >= PH_CROWDING_WINDOW) {
        crowding.since = now;
        crowding.lost_since = lost;
    }
    /* Or it was the program's own threads that the marker gave way to. */
    crowding.taken = ph_min(crowding.taken, idle);
    return crowding;
}
