/* Whether the next cycle uses a barrier, whether it is minor, and when to retry what has failed. */
#pragma once

#include "policies/gc/schedule.h"
#include "policies/gc/utilization.h"

#include <stdbool.h>

enum {
    /* A pause this many times the target is accepted where a barrier would stall for as long. */
    PH_SMALL_HEAP_PAUSES = 4,
    /* Old blocks die too, and only a major cycle finds them. */
    PH_MAX_MINORS_IN_A_ROW = 16,
    /* One retry in this many cycles costs next to nothing, and still notices a change. */
    PH_MAX_BACKOFF = 64,
};

/*
 * Returns whether one pause of length `pause` serves the program as well as concurrent marking. It
 * does if it meets the target. It also does in a small heap whose `runway` (schedule.h) is twice
 * its headroom, since allocation would then wait for the marker most of the time anyway.
 */
static inline bool ph_one_pause_suffices(struct ph_latency_goal goal, uint64_t pause, size_t runway,
                                         size_t headroom) {
    return pause <= goal.pause ||
           (pause <= PH_SMALL_HEAP_PAUSES * goal.pause && runway / 2 > headroom);
}

/* Returns whether a barrier stalled a small heap for longer in all than one `pause` would have. */
static inline bool ph_barrier_was_futile(struct ph_latency_goal goal, uint64_t stalled,
                                         uint64_t pause) {
    return pause <= PH_SMALL_HEAP_PAUSES * goal.pause && stalled >= pause;
}

/*
 * Returns whether the program kept its share of `running_time` despite a barrier's page faults. One
 * that writes all over its heap does not, and runs twice as fast with no barrier.
 */
static inline bool ph_faults_are_affordable(struct ph_latency_goal goal, uint64_t fault_time,
                                            uint64_t running_time) {
    return fault_time <= running_time / 100 * (100 - goal.utilization_percent);
}

/*
 * Returns whether another minor cycle may run, after which the old generation will have grown by
 * `promoted`. Most of the headroom must remain, for the next major cycle to mark concurrently in.
 */
static inline bool ph_minor_fits(size_t minors, size_t promoted, size_t headroom) {
    return minors < PH_MAX_MINORS_IN_A_ROW && promoted <= headroom / 4;
}

/*
 * Returns whether a minor cycle freed more for its cost than a major one would have, which frees
 * all the soft headroom. The cost is its work and the program's faults on write-protected pages.
 */
static inline bool ph_minor_paid(uint64_t cost, size_t freed, uint64_t major_work,
                                 size_t headroom) {
    return (double)cost * (double)ph_soft_headroom(headroom) < (double)major_work * (double)freed;
}

/* An exponential back-off, counted in cycles. The structure starts zeroed. */
struct ph_backoff {
    size_t cycles_left, last_length;
};

/* Starts a back-off four times as long as the last one. */
static inline void ph_backoff_fail(struct ph_backoff *backoff) {
    backoff->last_length = ph_clamp(4 * backoff->last_length, 1, PH_MAX_BACKOFF);
    backoff->cycles_left = backoff->last_length;
}

static inline void ph_backoff_count_down(struct ph_backoff *backoff) {
    backoff->cycles_left = ph_excess(backoff->cycles_left, 1);
}

static inline void ph_backoff_update(struct ph_backoff *backoff, bool succeeded) {
    if (succeeded)
        *backoff = (struct ph_backoff){0};
    else
        ph_backoff_fail(backoff);
}
