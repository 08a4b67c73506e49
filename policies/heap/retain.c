#include "policies/heap/retain.h"

/* A total loses one part in its divisor at each step. */
enum {
    RELEASED_DIVISOR = 12, /* halves in a second: a refault later than that costs little */
    DEMAND_DIVISOR = 64,   /* halves in about five seconds */
    STEPS_TO_FORGET = 512  /* after about a minute nothing is left of either */
};

static void decay(struct ph_retain_history *history, uint64_t now) {
    const uint64_t steps = ph_excess(now, history->decayed_at) / PH_RETAIN_DECAY_STEP;
    if (steps >= STEPS_TO_FORGET) {
        *history = (struct ph_retain_history){.decayed_at = now};
        return;
    }
    history->decayed_at += steps * PH_RETAIN_DECAY_STEP;
    for (uint64_t step = 0; step < steps; step++) {
        history->released -= history->released / RELEASED_DIVISOR;
        history->demand.reused -= history->demand.reused / DEMAND_DIVISOR;
        history->demand.refaulted -= history->demand.refaulted / DEMAND_DIVISOR;
    }
}

void ph_retain_update(struct ph_retain_history *history, uint64_t now,
                      struct ph_retain_demand since, size_t used_bytes, size_t bound) {
    decay(history, now);
    /* A refault shows demand only as far as a recent release caused it. */
    const size_t refaulted = ph_min(since.refaulted, history->released);
    history->released -= refaulted;

    const size_t max_reused = ph_retain_bound(used_bytes, bound);
    const size_t max_refaulted =
        bound == PH_RETAIN_AUTOMATIC ? ph_max(max_reused, PH_RETAIN_MAX_REFAULTED) : bound;
    history->demand.refaulted = ph_min(history->demand.refaulted + refaulted, max_refaulted);
    history->demand.reused = ph_min(history->demand.reused + since.reused, max_reused);
}
