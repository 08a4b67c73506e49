/* Whether marking beside the program serves it better than stopping it throughout would. */
#pragma once

#include "policies/gc/backoff.h"
#include "policies/gc/generations.h"
#include "policies/gc/utilization.h"

/* A heap is small if it can be marked in this many times the pause target. */
enum { PH_SMALL_HEAP_PAUSES = 4 };

/* What a cycle with a barrier did to the program. */
struct ph_barrier_trial {
    bool is_minor;
    size_t dirty_pages;
    uint64_t running_time; /* of all the program's threads, during the marking */
    uint64_t paused, longest_pause;
    uint64_t pause_without; /* that it would have taken with no barrier */
};

/* It starts zeroed. */
struct ph_barrier_score {
    struct ph_backoff rest; /* of all barriers */
    bool was_long;          /* a pause of the last trial */
};

static inline bool ph_heap_is_small(struct ph_latency_goal timing, uint64_t pause_without) {
    return pause_without <= PH_SMALL_HEAP_PAUSES * timing.pause;
}

/*
 * Whether a trial is sure to be futile. `lead` is what the program would like to allocate during
 * it, and the rest of that time it would be stalled.
 */
static inline bool ph_barrier_is_outrun(struct ph_latency_goal timing, uint64_t pause_without,
                                        size_t lead, size_t headroom) {
    return ph_heap_is_small(timing, pause_without) && lead / 2 > headroom;
}

/* Whether faults alone took more than the program gives up, from threads that ran this long. */
static inline bool ph_faults_took_share(size_t dirty_pages, uint64_t running_time,
                                        size_t utilization_percent) {
    return dirty_pages * PH_COST_OF_A_DIRTY_PAGE > running_time / 100 * (100 - utilization_percent);
}

static inline struct ph_barrier_score ph_barrier_score_update(struct ph_barrier_score merit,
                                                              struct ph_latency_goal timing,
                                                              struct ph_barrier_trial trial) {
    /* A long pause is no failure if it is still much shorter than stopping throughout. */
    const bool was_short =
        trial.longest_pause <= ph_max(timing.pause * 3 / 2, trial.pause_without / 2);
    /* A minor cycle's faults were spread over the time before it too. */
    const bool was_cheap =
        trial.is_minor ||
        !ph_faults_took_share(trial.dirty_pages, trial.running_time, timing.utilization_percent);
    /* In a small heap, turns that come back to back are no better than one pause. */
    const bool was_futile =
        ph_heap_is_small(timing, trial.pause_without) && trial.paused >= trial.pause_without;
    if (trial.is_minor && was_short && !was_futile)
        return merit;
    /* One long pause may be the machine's doing. */
    if (was_short || was_futile || merit.was_long)
        ph_backoff_update(&merit.rest, was_short && was_cheap && !was_futile);
    merit.was_long = !was_short;
    return merit;
}
