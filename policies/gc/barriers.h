/* When PHALLOC_GC_BARRIER=auto stops the world for a whole marking instead of using a barrier. */
#pragma once

#include "policies/gc/utilization.h"

#include <stdbool.h>

/* A pause of up to this many times the target is accepted where a barrier would stall as long. */
enum { PH_SMALL_HEAP_PAUSES = 4 };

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

/*
 * Returns whether the program kept its share of `running_time` despite a barrier's page faults. One
 * that writes all over its heap does not, and runs twice as fast with no barrier.
 */
static inline bool ph_faults_are_affordable(struct ph_latency_goal goal, uint64_t fault_time,
                                            uint64_t running_time) {
    return fault_time <= running_time / 100 * (100 - goal.utilization_percent);
}
