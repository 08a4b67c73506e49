#include "policies/cushion.h"

/* Time passes in ticks, and each takes a share off what is remembered. */
#define TICK (125 * PH_MILLISECOND)
#define AUTOMATIC_BOUND (256 * PH_MIB)

enum {
    RELEASED_FADE = 12,   /* halves in a second: a refault later than that costs little */
    EARNED_FADE = 64,     /* halves in about five seconds */
    TICKS_TO_FORGET = 512 /* after about a minute nothing is left of either */
};

static void age(struct ph_cushion *cushion, uint64_t now) {
    const uint64_t ticks = ph_excess(now, cushion->aged_at) / TICK;
    cushion->aged_at += ticks * TICK;
    if (ticks >= TICKS_TO_FORGET) {
        cushion->earned = cushion->released = 0;
        return;
    }
    for (uint64_t tick = 0; tick < ticks; tick++) {
        cushion->released -= cushion->released / RELEASED_FADE;
        cushion->earned -= cushion->earned / EARNED_FADE;
    }
}

size_t ph_cushion_update(struct ph_cushion *cushion, uint64_t now, size_t refaulted,
                         size_t heap_bytes, size_t bound) {
    age(cushion, now);
    if (bound == PH_CUSHION_AUTOMATIC)
        bound = ph_max(AUTOMATIC_BOUND, heap_bytes / 8);

    const size_t regretted = ph_min(refaulted, cushion->released);
    cushion->released -= regretted;
    cushion->earned = ph_min(cushion->earned + regretted, bound);
    return ph_min(PH_CUSHION_BASE + heap_bytes / 32 + cushion->earned, bound);
}
