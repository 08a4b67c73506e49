/*
 * Chooses how the next cycle runs, from what the last ones cost. It needs the collector's lock.
 *
 * A barrier that fails is rested (policies/gc/backoff.h), and the next in line takes its place.
 * So are generations that do not pay and, under `auto`, barriers that gain nothing
 * (policies/gc/barriers.h).
 */
#pragma once

#include "lib/gc/mode/marking.h"
#include "policies/gc/heap_goal.h"
#include "policies/gc/schedule.h"
#include "policies/gc/utilization.h"

enum ph_cycle_cause {
    PH_CAUSE_GROWTH,
    PH_CAUSE_EXPLICIT,      /* all the garbage must go, and a thread waits for that */
    PH_CAUSE_OUT_OF_MEMORY, /* likewise, and there is no memory to spare */
};

struct ph_cycle_plan {
    enum ph_barrier barrier;
    bool is_minor, expects_survivors;
    bool keeps_marks;       /* for a minor cycle to follow */
    uint64_t expected_work; /* in processor time */
    struct ph_schedule schedule;
};

/* The heap as the last cycle left it. */
struct ph_heap_state {
    size_t live_bytes, goal, earliest;
};

struct ph_cycle_plan ph_planner_plan(enum ph_cycle_cause occasion, struct ph_heap_state standing);

/* What a cycle came to. */
struct ph_cycle_costs {
    size_t live_bytes, freed_bytes;
    uint64_t work, marking_time, paused, longest_pause;
};

void ph_planner_learn(const struct ph_cycle_plan *course, const struct ph_marking *marking,
                      struct ph_cycle_costs outcome, struct ph_heap_state before);
void ph_planner_note_failure(enum ph_barrier barrier);
void ph_planner_note_allocation(size_t bytes, uint64_t running_time);
size_t ph_planner_allocation_rate(void); /* in bytes a second */

/* Measures how busy the program and others keep the processors, and tells the deputy. */
void ph_planner_sample_processors(void);
size_t ph_planner_idle_processors(void);

struct ph_rates {
    size_t allocation, collection; /* in bytes a second; the second is of live data, on one core */
    size_t needed_bytes;           /* for a major cycle to leave the program its share */
};

struct ph_rates ph_planner_rates(void);

static inline struct ph_latency_goal ph_latency_goal(void) {
    return (struct ph_latency_goal){ph_options.gc_pause, ph_options.gc_utilization};
}
