/*
 * The collection cycle, as a state machine that the pacer advances one step at a time. cycle.c
 * gives the algorithm. These functions need the collector's lock unless they say otherwise.
 */
#pragma once

#include "lib/gc/stats.h"
#include "lib/gc/sweep.h"
#include "policies/gc/heap_goal.h"

/* While RECOLLAPSING, the marker process restores the huge pages that a snapshot has split. */
enum ph_phase { PH_PHASE_IDLE, PH_PHASE_MARKING, PH_PHASE_SWEEPING, PH_PHASE_RECOLLAPSING };

/* Written under the collector's lock. The atomic fields are read anywhere, relaxed. */
struct ph_cycle {
    bool trims_stacks; /* `plain_stacks` in phalloc.h */

    /* The cycle that is under way, or else the last one. */
    enum ph_phase phase;
    uint64_t number;       /* counts the cycles that have begun, skipped ones included */
    uint64_t last_faulted; /* the number of the last cycle in which the marker process faulted */
    enum ph_cycle_cause cause;
    struct ph_cycle_plan plan; /* between cycles, the next one's, which sets the trigger */
    struct ph_marking marking;
    struct ph_sweep sweep;

    /* What earlier cycles have left. */
    size_t live_bytes;
    _Atomic size_t goal;
    struct ph_goal_inputs last_major;
    struct {
        uint64_t number;
        bool was_skipped;
    } last_forced; /* the last cycle to end that growth did not cause */

    /* The allocation rate: the growth between two markings, over the time that was not stalled. */
    uint64_t marked_at, stalled_time, running_time;
    size_t grown_bytes;

    /* The state of the process, which may change whenever the lock is not held. */
    atomic_bool has_forked; /* set with no lock */
    bool has_checked_preconditions;
    struct ph_skip unmet_precondition;

    struct ph_planner planner;
    struct ph_stats stats;
    struct ph_tracking tracking;
};

/* Needs no lock. */
static inline struct ph_pacing ph_current_pacing(void) {
    return (struct ph_pacing){ph_options.gc_growth, ph_options.gc_min};
}

static inline bool ph_cycle_can_begin(const struct ph_cycle *cycle) {
    return cycle->phase == PH_PHASE_IDLE || cycle->phase == PH_PHASE_RECOLLAPSING;
}

static inline bool ph_cycle_is_concurrent(const struct ph_cycle *cycle) {
    return cycle->plan.barrier != PH_BARRIER_NONE;
}

static inline bool ph_cycle_next_step_is(const struct ph_cycle *cycle, enum ph_step step) {
    return cycle->phase == PH_PHASE_MARKING && cycle->marking.next == step;
}

/* Readies a zeroed structure. */
void ph_cycle_init(struct ph_cycle *cycle);

/* Recomputes the goal from the last major cycle and the options. */
void ph_cycle_update_goal(struct ph_cycle *cycle);

/* Reacts to a fork or a new seccomp filter. After taking the lock, call it before any step. */
void ph_cycle_check_process(struct ph_cycle *cycle);

/* Notes a fork, in the child. Takes no lock and needs none. */
void ph_cycle_forked(struct ph_cycle *cycle);

void ph_cycle_begin(struct ph_cycle *cycle, enum ph_cycle_cause cause);

/* Returns whether the next step of marking or recollapsing must wait for the marker process. */
bool ph_cycle_awaits_marker(const struct ph_cycle *cycle);

/* Takes the next step, which must not await the marker. A pause leaves signals blocked. */
void ph_cycle_step(struct ph_cycle *cycle);

/* Sweeps about `slices`, or until about `bytes` are freed. Does nothing in another phase. */
void ph_cycle_sweep(struct ph_cycle *cycle, size_t slices, size_t bytes);

static inline void ph_cycle_finish_sweep(struct ph_cycle *cycle) {
    ph_cycle_sweep(cycle, SIZE_MAX, SIZE_MAX);
}

/* Abandons any marking, finishes any sweep, and ends the marker process. */
void ph_cycle_make_idle(struct ph_cycle *cycle);

/* Ends the marker process at exit or exec, without spending time on a sweep. */
void ph_cycle_exit(struct ph_cycle *cycle);
