/*
 * The pacer makes threads that allocate work on the cycle, in assists. An assist takes marking
 * steps, donates its time to the marker process, or sweeps. Assists leave the program its share of
 * time (policies/gc/utilization.h) until allocation outruns the marking. Assists then come more
 * often, though they get no longer, so that the heap stays within its goal
 * (policies/gc/schedule.h). A program that outruns the marker assists at every refill.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum ph_inhibitor {
    PH_INHIBIT_DISABLE, /* no cycle begins or marks */
    PH_INHIBIT_HOLD,    /* no allocation assists below the schedule's `throttle` */
    PH_INHIBITORS,
};

/* Written under the collector's lock. The atomic fields are read anywhere, relaxed. */
struct ph_pacer {
    struct ph_cycle *cycle;           /* constant */
    size_t inhibitors[PH_INHIBITORS]; /* how many of each are in force */

    /* The next assist is due when the heap's use or the clock reaches its figure. */
    _Atomic size_t due_at_use, due_at_time;
    /* While a thread marks on request, the others do not assist below this use. Otherwise 0. */
    _Atomic size_t exempt_below;

    /*
     * When the assist under way should be over, and until when other threads join in by sleeping.
     */
    _Atomic uint64_t busy_until, others_donate_until;
    atomic_uint has_sleepers;  /* a futex word: they set it, and the assist's end clears it */
    _Atomic size_t hard_limit; /* the schedule's */

    size_t used_after_assist;
    size_t largest_request, cycles_at_largest; /* since that many cycles had finished marking */
    uint64_t assist_ended_at;
    uint64_t next_assist_at; /* when the program will have had its share of time */
    uint64_t exec_called_at;
    uint64_t last_throttled; /* the number of a cycle */
};

/* Assists if that is due, before the heap grows by `size`. Call it with no lock. */
void ph_pacer_poll(struct ph_pacer *pacer, size_t size);

/* Takes the collector's lock, for the calls below and those of cycle.h. */
void ph_pacer_enter(struct ph_pacer *pacer);

/* Sets when the next assist is due, and releases the collector's lock. */
void ph_pacer_leave(struct ph_pacer *pacer);

/* Returns whether marking or recollapsing is under way and not disabled. */
bool ph_pacer_has_steps(const struct ph_pacer *pacer);

/*
 * These two work on request until time `end`, and make some progress even if that has passed. The
 * first takes such steps, and may release the lock after a pause or a donation.
 */
void ph_pacer_mark_until(struct ph_pacer *pacer, uint64_t end);
void ph_pacer_sweep_until(struct ph_pacer *pacer, uint64_t end);
