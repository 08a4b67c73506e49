/* Whether the next cycle uses a barrier, whether it is minor, and when to retry what has failed. */
#pragma once

#include "policies/gc/schedule.h"
#include "policies/gc/utilization.h"

#include <stdbool.h>

enum {
    /* Old blocks die too, and only a major cycle finds them. */
    PH_MAX_MINORS_IN_A_ROW = 16,
    /* One retry in this many cycles costs next to nothing, and still notices a change. */
    PH_MAX_BACKOFF = 64,
};

/*
 * Returns whether to try a marking in one pause, with a deadline. `work` errs on the high side,
 * since it includes the sweep and perhaps a barrier, and a wrong guess costs only that pause.
 */
static inline bool ph_one_pause_may_suffice(struct ph_latency_goal goal, uint64_t work,
                                            size_t processors) {
    return work <= goal.pause * (processors + 1);
}

/*
 * Returns whether the program OUTRUNS a marking whose assists need this percentage of the time. It
 * is then slowed throughout: that makes the marking as short and as cheap as it can be, since the
 * program dirties few pages and leaves no garbage behind the marker. A program that would lose its
 * share anyway loses little more by this if the whole marking fits in one window.
 */
static inline bool ph_outruns_marking(struct ph_latency_goal goal, size_t assist_percent,
                                      uint64_t work, size_t processors) {
    const bool keeps_share = 2 * assist_percent <= 100 - goal.utilization_percent;
    return assist_percent > 50 || (!keeps_share && work / processors <= PH_UTILIZATION_WINDOW);
}

/*
 * Returns whether a program's faults in one cycle show that its writes are what outran the marker.
 * Otherwise the marker only lacked a processor, and slowing the program throughout would gain
 * little.
 */
static inline bool ph_writes_are_heavy(uint64_t fault_time, uint64_t running_time) {
    return fault_time > running_time / 3;
}

/*
 * Returns whether to write-protect all new blocks as a marking starts, given the share that will
 * survive. Scanning a page again costs about eight times as much as protecting it in vain.
 */
static inline bool ph_should_track_new_blocks(double survival) {
    return survival > 1.0 / 8;
}

/*
 * Returns whether another minor cycle may run, after which the old generation will have grown by
 * `promoted`. Most of the headroom must remain, for the next major cycle to mark concurrently in.
 */
static inline bool ph_minor_fits(size_t minors, size_t promoted, size_t headroom) {
    return minors < PH_MAX_MINORS_IN_A_ROW && promoted <= headroom / 4;
}

/*
 * Returns whether minor cycles freed more for their cost than a major one would have, which frees
 * all the soft headroom. The cost is their work and the program's faults on write-protected pages.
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
