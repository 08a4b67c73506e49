/*
 * When a concurrent cycle starts, and what happens if allocation outruns it. Each threshold is a
 * value of the heap's use, and `goal` is the heap goal (heap_goal.h):
 *
 *   trigger          soft_goal           throttle             goal            hard_limit
 *      |-----------------|-------------------|------------------|-----------------|
 *       marking runs on   threads donate all  each poll waits    each refill       allocation
 *       idle processors   the time that       for an assist, and waits for an      waits for the
 *                         their share permits polls come sooner  assist            marking to end
 */
#pragma once

#include "policies/arithmetic.h"

#include <stdbool.h>

/* During a cycle the pacer is polled whenever the heap's use has grown by this much. */
#define PH_POLL_BYTES (256 * PH_KIB)

/* Sizes are clamped to this, so that the sums in a schedule cannot overflow. */
#define PH_MAX_SCHEDULED_BYTES ((size_t)PTRDIFF_MAX >> 2)

struct ph_schedule {
    size_t trigger, soft_goal, throttle, goal, hard_limit;
};

/*
 * Returns how far the heap may grow from `use` before the next poll. The steps shrink with the room
 * that is left, so hundreds of assists come before the goal, however fast the program allocates.
 */
static inline size_t ph_poll_bytes(struct ph_schedule schedule, size_t use) {
    return use < schedule.throttle ? PH_POLL_BYTES
                                   : ph_clamp(ph_excess(schedule.goal, use) / 64, 1, PH_POLL_BYTES);
}

/* Returns a marking's expected time with a quarter more, and 2 ms for its last rounds and pause. */
static inline uint64_t ph_with_margin(uint64_t time) {
    return time + time / 4 + 2 * PH_MILLISECOND;
}

/* Returns the runway: what the program allocates during a marking of this duration. */
static inline size_t ph_runway(size_t bytes_per_second, uint64_t duration) {
    const double bytes = (double)bytes_per_second * (double)ph_with_margin(duration) / PH_SECOND;
    return bytes < (double)PH_MAX_SCHEDULED_BYTES ? (size_t)bytes : PH_MAX_SCHEDULED_BYTES;
}

/* Returns the headroom below the soft goal. The rest pays for side tables and wrong estimates. */
static inline size_t ph_soft_headroom(size_t headroom) {
    return headroom / 4 * 3;
}

/* Returns the distance between two thresholds, which is long enough to see a poll. */
static inline size_t ph_stage_bytes(size_t headroom) {
    return ph_max(headroom / 8, 2 * PH_POLL_BYTES);
}

/*
 * Returns the schedule of a concurrent cycle. `live` is what the last major cycle left, and `used`
 * what the last cycle of either kind left. The program always gets a sixteenth of the headroom
 * between cycles. No cycle starts below `min_bytes`, even if it must then end beyond the goal.
 */
static inline struct ph_schedule ph_schedule_concurrent(size_t live, size_t used, size_t goal,
                                                        size_t runway, size_t min_bytes) {
    const size_t headroom = ph_excess(goal, live);
    size_t soft_goal = live + ph_soft_headroom(headroom);
    const size_t trigger = ph_max(ph_excess(soft_goal, runway), used + headroom / 16);
    soft_goal = ph_max(soft_goal, trigger) + ph_excess(min_bytes, trigger);
    const size_t stage = ph_stage_bytes(headroom);
    return (struct ph_schedule){ph_max(trigger, min_bytes), soft_goal, soft_goal + stage,
                                soft_goal + 2 * stage, soft_goal + 4 * stage};
}

/* Returns whether a schedule's runway is at most a third of the headroom above `live`. */
static inline bool ph_runway_is_short(struct ph_schedule schedule, size_t live) {
    return schedule.soft_goal - schedule.trigger <= ph_excess(schedule.goal, live) / 3;
}

/* Returns the schedule of a cycle that slows the program throughout, and so needs no runway. */
static inline struct ph_schedule ph_schedule_outrun(size_t live, size_t goal) {
    const size_t stage = ph_stage_bytes(ph_excess(goal, live));
    return (struct ph_schedule){goal, goal, goal + stage, goal + stage, goal + 3 * stage};
}

/* Returns the schedule of a cycle with one pause. A hold delays it by a quarter of the headroom. */
static inline struct ph_schedule ph_schedule_stop_the_world(size_t live, size_t goal) {
    const size_t latest = goal + ph_min(ph_excess(goal, live) / 4, SIZE_MAX - goal);
    return (struct ph_schedule){goal, goal, latest, latest, latest};
}

/*
 * Returns the use from which idle time may start a cycle: three quarters of the way from `live` to
 * the trigger. An earlier start would cost more cycles than it saves stalls.
 */
static inline size_t ph_early_trigger(struct ph_schedule schedule, size_t live) {
    return schedule.trigger - ph_excess(schedule.trigger, live) / 4;
}
