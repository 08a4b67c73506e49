/*
 * Chooses how the next cycle runs, from what the last ones cost. It needs the collector's lock.
 *
 * A barrier that fails is rested (policies/rest.h), and the next in line takes its place.
 * So are generations that do not pay and, under `auto`, barriers that gain nothing
 * (policies/barriers.h).
 */
#pragma once

#include "lib/gc/barrier.h"
#include "policies/pacing.h"
#include "policies/quanta.h"
#include "policies/schedule.h"

enum ph_occasion {
    PH_OCCASION_GROWTH,
    PH_OCCASION_ASKED,    /* all the garbage must go, and a thread waits for that */
    PH_OCCASION_SHORTAGE, /* likewise, and there is no memory to spare */
};

struct ph_course {
    enum ph_barrier barrier;
    bool is_minor, expects_survivors;
    bool keeps_marks;       /* for a minor cycle to follow */
    uint64_t expected_work; /* in processor time */
    struct ph_schedule schedule;
};

/* The heap as the last cycle left it. */
struct ph_standing {
    size_t live_bytes, goal, earliest;
};

struct ph_course ph_strategy_choose(enum ph_occasion occasion, struct ph_standing standing);

/* What a cycle came to. */
struct ph_outcome {
    size_t live_bytes, freed_bytes;
    uint64_t work, marking_time, paused, longest_pause;
};

void ph_strategy_learn(const struct ph_course *course, const struct ph_marking *marking,
                       struct ph_outcome outcome, struct ph_standing before);
void ph_strategy_note_failure(enum ph_barrier barrier);
void ph_strategy_note_allocation(size_t bytes, uint64_t running_time);
size_t ph_strategy_allocation_rate(void); /* in bytes a second */

/* Measures how busy the program and others keep the processors, and tells the deputy. */
void ph_strategy_watch_processors(void);
size_t ph_strategy_spare_processors(void);

struct ph_rates {
    size_t allocation, collection; /* in bytes a second; the second is of live data, on one core */
    size_t needed_bytes;           /* for a major cycle to leave the program its share */
};

struct ph_rates ph_strategy_rates(void);

static inline struct ph_timing ph_timing(void) {
    return (struct ph_timing){ph_options.gc_pause, ph_options.gc_utilization};
}
