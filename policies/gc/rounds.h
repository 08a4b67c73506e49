/* When the rounds of `dirty-pages` give way to a pause, and how much that pause does. */
#pragma once

#include "policies/gc/utilization.h"

#include <stdbool.h>

enum {
    /* The last of these has no deadline, so that a program which keeps writing cannot evade it. */
    PH_MAX_FINAL_PAUSES = 5,
    /* After a round under this multiple of the pause target, the dirty pages fit in one pause. */
    PH_SHORT_ROUND_FACTOR = 2,
    /*
     * A lower bound on scanning a page, in nanoseconds: 4 KiB at about memory's bandwidth. It only
     * rules out hopeless attempts, so a wrong value can cost time but cannot change what is marked.
     */
    PH_MIN_TIME_PER_PAGE = 150,
};

/* Returns whether a round that took `time` was short, or hardly shorter than the last. */
static inline bool ph_rounds_have_converged(uint64_t target, uint64_t time, uint64_t last_time) {
    return time <= target * PH_SHORT_ROUND_FACTOR || time >= last_time - last_time / 8;
}

/* Returns whether a round with this many dirty pages can be short enough to be the last. */
static inline bool ph_round_may_be_last(uint64_t target, size_t pages) {
    return pages * PH_MIN_TIME_PER_PAGE < target * PH_SHORT_ROUND_FACTOR;
}

/* Returns the number of dirty pages beyond which a pause is sure to miss its deadline. */
static inline size_t ph_max_pages_in_pause(uint64_t target) {
    return target / PH_MIN_TIME_PER_PAGE + 1;
}

/*
 * Returns how long a pause may mark after its other parts have taken `spent`. With many threads or
 * a vast heap those parts alone miss the target, and giving up at once would only repeat them.
 */
static inline uint64_t ph_time_to_mark(uint64_t target, uint64_t spent) {
    return spent > target ? spent : ph_max(ph_excess(target / 8 * 7, spent), target / 3);
}
