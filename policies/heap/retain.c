#include "policies/heap/retain.h"

enum {
    RELEASED_FADE = 12,   /* halves in a second: a refault later than that costs little */
    DEMAND_FADE = 64,     /* halves in about five seconds */
    TICKS_TO_FORGET = 512 /* after about a minute nothing is left of either */
};

static void age(struct ph_retain_history *cushion, uint64_t now) {
    const uint64_t ticks = ph_excess(now, cushion->aged_at) / PH_RETAIN_DECAY_STEP;
    if (ticks >= TICKS_TO_FORGET) {
        *cushion = (struct ph_retain_history){.aged_at = now};
        return;
    }
    cushion->aged_at += ticks * PH_RETAIN_DECAY_STEP;
    for (uint64_t tick = 0; tick < ticks; tick++) {
        cushion->released -= cushion->released / RELEASED_FADE;
        cushion->demand.reused -= cushion->demand.reused / DEMAND_FADE;
        cushion->demand.refaulted -= cushion->demand.refaulted / DEMAND_FADE;
    }
}

void ph_retain_update(struct ph_retain_history *cushion, uint64_t now,
                      struct ph_retain_demand since, size_t live_bytes, size_t bound) {
    age(cushion, now);
    const size_t regretted = ph_min(since.refaulted, cushion->released);
    cushion->released -= regretted;
    const size_t most = ph_retain_bound(live_bytes, bound);
    const size_t most_swing =
        bound == PH_RETAIN_AUTOMATIC ? ph_max(most, PH_RETAIN_MAX_REFAULTED) : most;
    cushion->demand.refaulted = ph_min(cushion->demand.refaulted + regretted, most_swing);
    cushion->demand.reused = ph_min(cushion->demand.reused + since.reused, most);
}
