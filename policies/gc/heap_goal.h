/*
 * When the next collection cycle starts: when the heap's use reaches a goal.
 *
 * The goal is the live size plus some headroom. The growth setting bounds the headroom, as a share
 * of what a cycle has to read, so that the cost of collection stays in proportion to allocation. A
 * program that allocates slowly gets less, since more frequent cycles cost it next to nothing.
 */
#pragma once

#include "policies/arithmetic.h"

#include <stdbool.h>

struct ph_pacing {
    size_t growth_percent, min_bytes;
};

/* What the last cycle showed. */
struct ph_goal_inputs {
    size_t live_bytes, root_bytes;
    size_t grown_bytes;          /* since the cycle before */
    uint64_t running_time, work; /* the second is the collector's processor time */
    size_t unread_bytes;         /* of the live ones: pointer-free or never touched */
};

enum {
    /* Headroom is cut only while the program runs this many times as long as the collector. */
    PH_RUNNING_PER_WORK = 50,
    /* And only to this fraction, so that a sudden burst meets few cycles. */
    PH_MIN_HEADROOM_DIVISOR = 4,
    /* Unread blocks are still marked, and roots are mostly skimmed: they cost about a quarter.
     */
    PH_CHEAP_BYTES_DIVISOR = 4,
};

/* To stop the threads and find the roots takes about as long as to read this much. */
#define PH_FIXED_WORK (2 * PH_MIB)

static inline size_t ph_allowed_growth(struct ph_pacing pacing, size_t bytes) {
    return bytes / 100 * pacing.growth_percent;
}

static inline size_t ph_heap_goal(struct ph_pacing pacing, struct ph_goal_inputs facts) {
    const size_t unread = ph_excess(facts.unread_bytes, PH_FIXED_WORK);
    const size_t work =
        ph_excess(facts.live_bytes, unread) + (unread + facts.root_bytes) / PH_CHEAP_BYTES_DIVISOR;
    const size_t most = ph_allowed_growth(pacing, work);
    const double rate = (double)facts.grown_bytes / (double)(facts.running_time + 1);
    const double needed = rate * (double)facts.work * PH_RUNNING_PER_WORK;
    const size_t headroom =
        needed < (double)most ? ph_max((size_t)needed, most / PH_MIN_HEADROOM_DIVISOR) : most;
    return ph_max(facts.live_bytes + headroom, pacing.min_bytes);
}

/* With nothing to go on but the heap's use, as after a cycle that had to be skipped. */
static inline size_t ph_heap_goal_from_use(struct ph_pacing pacing, size_t used) {
    return ph_max(used + ph_allowed_growth(pacing, used), pacing.min_bytes);
}

/*
 * The use to judge by before an allocation of `size`. A large one may pass the goal all by itself,
 * which is a reason only if as much has been allocated, and so could be garbage, since the last.
 */
static inline size_t ph_use_with_request(size_t live, size_t used, size_t size) {
    return used + ph_min(size, ph_excess(used, live));
}

/* How much free memory the heap will need again before the next cycle. */
static inline size_t ph_remaining_headroom(struct ph_pacing pacing, size_t goal, size_t used) {
    return ph_excess(ph_min(goal, ph_heap_goal_from_use(pacing, used)), used);
}
