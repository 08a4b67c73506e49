/*
 * How the collector shares time with the program, after IBM's Metronome. It stalls the program in
 * quanta no longer than the pause target, and after each stall leaves it alone in proportion.
 */
#pragma once

#include "policies/arithmetic.h"

/* The program's share of time applies to any interval of this length. */
#define PH_UTILIZATION_WINDOW (10 * PH_MILLISECOND)
/* A shorter quantum would be spent on context switches. */
#define PH_MIN_QUANTUM (50 * PH_MICROSECOND)

/* PHALLOC_GC_PAUSE and PHALLOC_GC_UTILIZATION. */
struct ph_latency_goal {
    uint64_t pause;
    size_t utilization_percent;
};

/*
 * Returns the time for assists in each window: half of what the program gives up. The other half is
 * for the barrier's page faults and for a pause.
 */
static inline uint64_t ph_assist_budget(struct ph_latency_goal goal) {
    return PH_UTILIZATION_WINDOW / 100 * (100 - goal.utilization_percent) / 2;
}

/*
 * Returns the longest that an assist may go on for. It is well under the pause target, since its
 * last step has to end, and the workers have to leave its processor.
 */
static inline uint64_t ph_max_assist_time(struct ph_latency_goal goal) {
    return ph_max(goal.pause * 6 / 10, PH_MIN_QUANTUM);
}

/*
 * Returns the time to donate in an assist that keeps to the program's share. It is well under the
 * budget, since a window may hold the budget and one more quantum.
 */
static inline uint64_t ph_quantum(struct ph_latency_goal goal) {
    return ph_clamp(ph_assist_budget(goal) / 3, PH_MIN_QUANTUM, ph_max_assist_time(goal));
}

/*
 * Returns when the next assist may start, after a stall from `start` to `end` that was due no
 * sooner than `allowed`. Only the end of an overlong stall is charged: no delay can make up for it,
 * and a long delay would make the next cycle end in the same way.
 */
static inline uint64_t ph_next_assist_time(struct ph_latency_goal goal, uint64_t allowed,
                                           uint64_t start, uint64_t end) {
    const uint64_t budget = ph_assist_budget(goal);
    start = ph_max(start, ph_excess(end, ph_clamp(goal.pause, budget, PH_UTILIZATION_WINDOW)));
    const uint64_t period = (end - start) * PH_UTILIZATION_WINDOW / ph_max(budget, 1);
    /* Debt from earlier stalls is forgotten after one window. */
    const uint64_t latest = start + ph_max(period, PH_UTILIZATION_WINDOW);
    return ph_max(ph_min(ph_max(allowed, start) + period, latest), end);
}

/*
 * Returns how many processors a program leaves idle if it used `cpu_time` in `elapsed`. A processor
 * is busy once a quarter of its time is used, and the program always counts as using one.
 */
static inline size_t ph_idle_processors(size_t processors, uint64_t cpu_time, uint64_t elapsed) {
    const size_t busy = (cpu_time + elapsed * 3 / 4) / ph_max(elapsed, 1);
    return ph_excess(processors, ph_max(busy, 1));
}

/*
 * Returns how many processors other processes keep busy, if the marker's workers lost `time_lost`
 * in `elapsed` by yielding to them. A worker that loses under half of its time is still of use.
 */
static inline size_t ph_contended_processors(uint64_t time_lost, uint64_t elapsed) {
    return (time_lost + elapsed / 2) / ph_max(elapsed, 1);
}

/* Returns how long `work`, in processor time, takes on idle processors or else in assists. */
static inline uint64_t ph_marking_duration(struct ph_latency_goal goal, uint64_t work,
                                           size_t processors, size_t idle) {
    return idle ? work / idle : work / processors * PH_UTILIZATION_WINDOW / ph_assist_budget(goal);
}

/*
 * Returns the percentage of time that assists need if `work` is to be done before the program has
 * run for `running_time`. Assists use all the processors, and the idle ones work between them too.
 */
static inline size_t ph_assist_percent(uint64_t work, uint64_t running_time, size_t processors,
                                       size_t idle) {
    const uint64_t assisted = ph_excess(work, running_time * idle) / processors;
    return 100 * assisted / ph_max(assisted + running_time, 1);
}

/* Returns the goal under which assists get at least that percentage, up to half of the time. */
static inline struct ph_latency_goal ph_goal_with_assists(struct ph_latency_goal goal,
                                                          size_t assist_percent) {
    goal.utilization_percent = ph_min(goal.utilization_percent, ph_excess(100, 2 * assist_percent));
    return goal;
}

/* The stalls of the last window, oldest first. The structure starts zeroed. */
struct ph_recent_stalls {
    struct ph_stall {
        uint64_t start, end;
    } ring[256];
    size_t first, count;
    uint64_t total;
};

/* Adds the latest stall, and returns the time lost in the window that ends with it. */
static inline uint64_t ph_stalls_add(struct ph_recent_stalls *stalls, struct ph_stall stall) {
    const size_t capacity = sizeof stalls->ring / sizeof *stalls->ring;
    const uint64_t horizon = ph_excess(stall.end, PH_UTILIZATION_WINDOW);
    if (stalls->count) {
        struct ph_stall *last = &stalls->ring[(stalls->first + stalls->count - 1) % capacity];
        stall.start = ph_clamp(stall.start, ph_min(last->end, stall.end), stall.end);
        /* A full ring merges the previous stall into this one, which never understates the loss. */
        if (stalls->count == capacity) {
            stall.start -= last->end - last->start;
            stalls->total -= last->end - last->start;
            stalls->count--;
        }
    }
    stalls->ring[(stalls->first + stalls->count++) % capacity] = stall;
    stalls->total += stall.end - stall.start;
    for (;; stalls->first = (stalls->first + 1) % capacity, stalls->count--) {
        const struct ph_stall *oldest = &stalls->ring[stalls->first];
        if (oldest->end >= horizon)
            return stalls->total - ph_excess(horizon, oldest->start);
        stalls->total -= oldest->end - oldest->start;
    }
}
