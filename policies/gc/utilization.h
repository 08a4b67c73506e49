/*
 * How the collector shares time with the program, after IBM's Metronome: it stalls the program in
 * quanta no longer than the pause target, and each stall earns the program a rest in proportion.
 */
#pragma once

#include "policies/arithmetic.h"

#include <stdbool.h>

/* The program's share is of any interval of this length. */
#define PH_UTILIZATION_WINDOW (10 * PH_MILLISECOND)
/* A shorter quantum would be spent on changing tasks. */
#define PH_MIN_QUANTUM (50 * PH_MICROSECOND)

struct ph_latency_goal {
    uint64_t pause;
    size_t utilization_percent;
};

/* Of each window. The other half of what the program gives up is for its faults, and for a pause.
 */
static inline uint64_t ph_assist_budget(struct ph_latency_goal timing) {
    return PH_UTILIZATION_WINDOW / 100 * (100 - timing.utilization_percent) / 2;
}

/* A window may hold the budget and one more quantum. A worker needs some time to stop. */
static inline uint64_t ph_quantum(struct ph_latency_goal timing) {
    return ph_max(ph_min(timing.pause * 7 / 10, ph_assist_budget(timing) / 3), PH_MIN_QUANTUM);
}

/* Chores that are cut in two leave more to be done. */
static inline uint64_t ph_max_assist_time(struct ph_latency_goal timing) {
    return ph_max(ph_min(timing.pause * 8 / 10, ph_assist_budget(timing)), PH_MIN_QUANTUM);
}

/*
 * How long a pause may mark after its other parts have taken `spent`. With many threads or a vast
 * heap those alone miss the target, and to give up at once would only mean paying for them again.
 */
static inline uint64_t ph_time_to_mark(uint64_t target, uint64_t spent) {
    return spent > target ? spent : ph_max(ph_excess(target / 8 * 7, spent), target / 3);
}

/*
 * When the next stall may start, given when this one could have. A cycle that is in no hurry uses
 * half the budget. Of a stall that misses both aims only the end counts: no rest can make up for
 * it, and a long one would leave the next cycle to end in the same way.
 */
static inline uint64_t ph_next_assist_time(struct ph_latency_goal timing, bool is_at_ease,
                                           uint64_t allowed, uint64_t start, uint64_t end) {
    const uint64_t budget = ph_assist_budget(timing);
    start = ph_max(start, ph_excess(end, ph_clamp(timing.pause, budget, PH_UTILIZATION_WINDOW)));
    const uint64_t period = (end - start) * PH_UTILIZATION_WINDOW / budget << is_at_ease;
    /* The past does not matter beyond a window, unless the setting asks for longer rests. */
    return ph_max(
        ph_min(ph_max(allowed, start) + period, start + ph_max(period, PH_UTILIZATION_WINDOW)),
        end);
}

/* Processors that the program leaves alone, if it used `time_used` in `elapsed`. It keeps one. */
static inline size_t ph_idle_processors(size_t processors, uint64_t time_used, uint64_t elapsed) {
    const size_t busy = (time_used + elapsed * 3 / 4) / ph_max(elapsed, 1);
    return ph_excess(processors, ph_max(busy, 1));
}

/* How long `work`, in processor time, takes beside a program that keeps its share. */
static inline uint64_t ph_marking_duration(struct ph_latency_goal timing, uint64_t work,
                                           size_t processors, size_t spare) {
    return spare ? work / spare
                 : work / processors * PH_UTILIZATION_WINDOW / ph_assist_budget(timing);
}

/* The stalls of the last window. It starts zeroed. */
struct ph_recent_stalls {
    struct ph_stall {
        uint64_t start, end;
    } ring[256];
    size_t first, count;
    uint64_t total;
};

/* Returns how much of the window that ends with this stall was lost. Stalls come in order. */
static inline uint64_t ph_stalls_add(struct ph_recent_stalls *stalls, struct ph_stall stall) {
    const size_t room = sizeof stalls->ring / sizeof *stalls->ring;
    const uint64_t horizon = ph_excess(stall.end, PH_UTILIZATION_WINDOW);
    if (stalls->count) {
        struct ph_stall *last = &stalls->ring[(stalls->first + stalls->count - 1) % room];
        stall.start = ph_clamp(stall.start, ph_min(last->end, stall.end), stall.end);
        /* With no room, the last is taken to have come just before this. */
        if (stalls->count == room) {
            stall.start -= last->end - last->start;
            stalls->total -= last->end - last->start;
            stalls->count--;
        }
    }
    stalls->ring[(stalls->first + stalls->count++) % room] = stall;
    stalls->total += stall.end - stall.start;
    for (;; stalls->first = (stalls->first + 1) % room, stalls->count--) {
        const struct ph_stall *oldest = &stalls->ring[stalls->first];
        if (oldest->end >= horizon)
            return stalls->total - ph_excess(horizon, oldest->start);
        stalls->total -= oldest->end - oldest->start;
    }
}
