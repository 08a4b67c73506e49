/*
 * The planner chooses the next cycle's barrier and schedule, and whether it is minor, by passing
 * measurements of earlier cycles to the rules in policies/gc. It needs the collector's lock.
 *
 * The barriers are tried in the order dirty-pages, snapshot, none. One that fails is retried after
 * a back-off. Under `auto`, so are minor cycles that cost more than they saved, and markings in one
 * pause that missed their deadline.
 *
 * Assists take as much more than the program's share allows as the measured rates require. If that
 * is too much (ph_outruns_marking), or if the program's writes have lately kept the rounds from
 * getting shorter, the cycle starts only at the heap goal and slows the program throughout.
 */
#pragma once

#include "lib/base/counters.h"
#include "lib/base/options.h"
#include "policies/gc/cycle_plan.h"

/* Why a cycle runs, in order of strength. A cycle also satisfies any weaker cause. */
enum ph_cycle_cause {
    PH_CAUSE_GROWTH,
    PH_CAUSE_EXPLICIT,      /* a thread waits until all the garbage is gone */
    PH_CAUSE_OUT_OF_MEMORY, /* the same, and there is no memory for a barrier */
};

struct ph_cycle_plan {
    enum ph_barrier barrier;
    bool has_deadline; /* with no barrier: the marking starts again with one if it takes too long */
    bool is_minor;
    bool expects_survivors; /* enough new blocks are likely to be live to track them all */
    bool is_outrun;         /* the program is too quick for the marker, and is slowed throughout */
    bool keeps_marks;       /* so that a minor cycle can follow */
    size_t assist_percent;  /* of the time, for the marking to end by its soft goal */
    uint64_t expected_work; /* in processor time */
    struct ph_schedule schedule;
};

/* The heap as the last cycle left it. */
struct ph_heap_state {
    size_t live_bytes, goal, min_bytes;
};

/* Measurements of one cycle. */
struct ph_cycle_costs {
    bool is_minor; /* false too if a minor cycle was planned but had no marks to start from */
    bool spared_links, is_outrun; /* see struct ph_marking */
    size_t live_bytes, freed_bytes;
    uint64_t work;       /* the collector's processor time */
    uint64_t fault_time; /* that the barrier's page faults cost the program */
};

struct ph_planner {
    size_t allocation_rate; /* in bytes a second */

    size_t idle_processors;      /* that the program has lately left unused */
    size_t contended_processors; /* of those, how many other processes took during this cycle */
    uint64_t sampled_at, cpu_time, time_lost;
    _Atomic uint64_t
        donated_time; /* in all, by threads that would have run; added to anywhere, relaxed */

    /* Of the last major cycle. */
    size_t major_live;
    double work_per_byte;

    /* Of the last cycle. */
    bool kept_marks, spared_links;
    double survival; /* the share of new blocks that stayed live */

    size_t minors;       /* since the last major cycle */
    uint64_t minor_work; /* of the last minor cycle */
    /* What keeping marks has cost and freed since the last major cycle. */
    uint64_t minors_cost;
    size_t minors_freed;

    struct ph_backoff failures[PH_BARRIERS], missed_deadlines, unprofitable_minors;
    struct ph_backoff outrun_by_writes; /* from marking without slowing the program */
};

void ph_planner_init(struct ph_planner *planner);

struct ph_cycle_plan ph_planner_plan(const struct ph_planner *planner, enum ph_cycle_cause cause,
                                     struct ph_heap_state heap);

/* Returns whether `dirty-pages` serves the cycles that need a barrier, as far as is known. */
bool ph_planner_tracks_writes(const struct ph_planner *planner);

/* Learns from a cycle that has ended. `before` is the heap that it was planned for. */
void ph_planner_learn(struct ph_planner *planner, const struct ph_cycle_plan *plan,
                      struct ph_cycle_costs costs, struct ph_heap_state before);
void ph_planner_note_failure(struct ph_planner *planner, enum ph_barrier barrier);
void ph_planner_note_missed_deadline(struct ph_planner *planner);
void ph_planner_note_allocation(struct ph_planner *planner, size_t bytes, uint64_t running_time);

/* Measures how many processors are free, and grants those to the marker process. */
void ph_planner_sample_processors(struct ph_planner *planner);

/* Does the same at the start of a marking, which tries the contended processors again. */
void ph_planner_reset_processors(struct ph_planner *planner);

/* Returns how many processors neither the program nor other processes keep busy. */
static inline size_t ph_planner_free_processors(const struct ph_planner *planner) {
    return planner->idle_processors - planner->contended_processors;
}

/* Sets the counters allocation_rate, collection_rate and needed_bytes. */
void ph_planner_read_rates(const struct ph_planner *planner, struct ph_counters *counters);

static inline struct ph_latency_goal ph_latency_goal(void) {
    return (struct ph_latency_goal){ph_options.gc_pause, ph_options.gc_utilization};
}
