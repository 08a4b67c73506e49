/*
 * When a cycle that runs beside the program starts, and what gives if allocation outruns it. All
 * of it is in terms of the heap's use, and ends at the goal (pacing.h):
 *
 *     live        start                aim          press     limit
 *       |-----------|-------------------|-------------|---------|
 *                    at the pace that    all that the   a quantum  the allocation waits
 *                    would end at `aim`  share allows   for each   for the cycle's end
 *                                                       step
 */
#pragma once

#include "policies/arithmetic.h"

#include <stdbool.h>

/* The collector looks at a cycle each time that the heap's use grows by this. */
#define PH_STEP_BYTES (256 * PH_KIB)

struct ph_schedule {
    size_t start, aim, press, limit;
};

/* What will be allocated in a cycle of this length, with a margin and its last short rounds. */
static inline size_t ph_runway(size_t bytes_per_second, uint64_t duration) {
    const double seconds = ((double)duration * 1.25 + 2.0 * PH_MILLISECOND) / PH_SECOND;
    const double lead = (double)bytes_per_second * seconds;
    return lead < (double)(PTRDIFF_MAX / 4) ? (size_t)lead : PTRDIFF_MAX / 4;
}

/* Rests and handovers add to a cycle. Beyond a point, the program must have stopped allocating. */
static inline double ph_schedule_slowness(uint64_t taken, uint64_t expected) {
    return (double)ph_clamp(taken, expected + 1, 4 * expected + 1) / (double)(expected + 1);
}

/* What is left of the headroom pays for the side tables, and for an estimate that proves wrong. */
static inline size_t ph_soft_headroom(size_t headroom) {
    return headroom / 4 * 3;
}

/*
 * `live` is what the last major cycle left, and `used` what the last of any kind did. No cycle
 * starts below `earliest`, even if it must then end beyond the goal.
 */
static inline struct ph_schedule ph_schedule_concurrent(size_t live, size_t used, size_t goal,
                                                        size_t lead, size_t earliest) {
    const size_t headroom = ph_excess(goal, live);
    size_t aim = live + ph_soft_headroom(headroom);
    const size_t start = ph_max(ph_excess(aim, lead), used + headroom / 16);
    aim = ph_max(aim, start) + ph_excess(earliest, start);
    const size_t press = aim + ph_max(headroom / 8, 2 * PH_STEP_BYTES);
    return (struct ph_schedule){ph_max(start, earliest), aim, press,
                                press + ph_max(headroom / 8, 2 * PH_STEP_BYTES)};
}

/* A cycle that stops the program throughout starts at the goal, unless it is being held off. */
static inline struct ph_schedule ph_schedule_stop_the_world(size_t live, size_t goal) {
    const size_t latest = goal + ph_min(ph_excess(goal, live) / 4, SIZE_MAX - goal);
    return (struct ph_schedule){goal, goal, latest, latest};
}

/* Whether allocation is well ahead of the work, which was expected to be `expected`. */
static inline bool ph_schedule_is_behind(struct ph_schedule schedule, size_t used, uint64_t work,
                                         uint64_t expected) {
    /* The first part is mostly rests between chores. */
    const size_t stretch = schedule.aim - schedule.start;
    const size_t come = ph_excess(used, schedule.start + stretch / 3);
    const size_t way = stretch - stretch / 3;
    return used >= schedule.aim || (double)come * (double)expected > (double)work * (double)way;
}
