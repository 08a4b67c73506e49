#include "policies/heap/retain.h"

enum {
    /* Each step takes an eighth, so demand halves in 0.65 s, and 10 s of quiet leave nothing. */
    DECAY_DIVISOR = 8,
    STEPS_TO_FORGET = 80,
    /* A heap is CYCLING once it has lately gone through its whole swing this many times. */
    SWINGS_TO_CYCLE = 3,
    /* A heap that has shrunk may be at the end of a job. Each byte costs it this many of budget. */
    COST_OF_SHRINKING = 4,
    /* Each byte that was released from a span in vain keeps this many from being released. */
    GAPS_PER_REFAULT = 4,
};

/* Each thread's arena needs a little empty memory of its own. */
#define FOR_EACH_THREAD (64 * PH_KIB)

#define BASE_FOR_CACHES (PH_RETAIN_WHILE_BUSY * 2 / 3)

static size_t decayed(size_t bytes, uint64_t steps) {
    if (steps >= STEPS_TO_FORGET)
        return 0;
    for (; steps; steps--)
        bytes -= bytes / DECAY_DIVISOR;
    return bytes;
}

/* A refault shows demand only as far as a recent release caused it. */
static size_t charge_to_releases(struct ph_retain_history *history, size_t refaulted) {
    refaulted = ph_min(refaulted, history->released);
    history->released -= refaulted;
    return refaulted;
}

void ph_retain_update(struct ph_retain_history *history, uint64_t now,
                      struct ph_retain_activity since) {
    const size_t in_spans = charge_to_releases(history, since.refaulted_in_spans);
    const size_t in_extents =
        since.reused_in_extents + charge_to_releases(history, since.refaulted_in_extents);

    /* The activity came before any long silence, since every slow path looks at the clock. */
    const uint64_t steps = ph_excess(now, history->decayed_at) / PH_RETAIN_DECAY_STEP;
    struct ph_retain_demand *demand = &history->demand;
    demand->growth = decayed(demand->growth + ph_excess(since.peak, history->peak), steps);
    demand->swing = decayed(ph_max(demand->swing, since.greatest_fall), steps);
    demand->refaulted = decayed(demand->refaulted + in_spans, steps);
    /* The caps keep a long loop from paying for a larger spike, or for many seconds, after it. */
    demand->turnover = ph_min(decayed(demand->turnover + in_extents, steps),
                              (SWINGS_TO_CYCLE + 1) * demand->swing);
    demand->reused = ph_min(decayed(demand->reused + since.reused_in_arenas + in_extents, steps),
                            ph_retain_bound(since.taken, PH_RETAIN_AUTOMATIC));

    history->peak = since.taken + decayed(since.peak - since.taken, steps);
    history->released = decayed(history->released, steps);
    history->decayed_at += steps * PH_RETAIN_DECAY_STEP;
}

/* Returns the size of heap that dirty memory may be in proportion to. Under pressure that is 0. */
static size_t live_bytes(struct ph_retain_situation situation) {
    const size_t maybe_free = situation.cached_bytes / 2 + situation.allowances;
    return situation.is_pressed ? 0 : ph_excess(situation.used_bytes, maybe_free);
}

/* Returns a size of heap, less as far as it has fallen to a small part of its peak. */
static size_t unless_collapsed(size_t bytes, struct ph_retain_situation situation) {
    return ph_excess(bytes, ph_excess(situation.fall, situation.used_bytes) / 4);
}

size_t ph_retain_for_caches(struct ph_retain_situation situation, size_t heap_limit) {
    return ph_min(BASE_FOR_CACHES + live_bytes(situation) / 2, heap_limit / 32);
}

size_t ph_retain_for_allowances(struct ph_retain_situation situation, size_t heap_limit) {
    return ph_min(PH_RETAIN_WHILE_BUSY / 2 + live_bytes(situation) / 2,
                  ph_min(situation.bound, heap_limit) / 8);
}

/*
 * Returns the dirty memory that does not depend on the heap's size. A program has most on trust
 * while its heap is near its peak, since that adds nothing to the peak. Otherwise it must be
 * cycling.
 */
static size_t base_of(struct ph_retain_demand demand, struct ph_retain_situation situation) {
    /* What the caches may hold beyond the live heap comes out of the base. */
    const size_t in_caches =
        ph_min(ph_excess(situation.cached_bytes, 2 * live_bytes(situation)), BASE_FOR_CACHES);
    const size_t most = PH_RETAIN_WHILE_BUSY - in_caches + situation.threads * FOR_EACH_THREAD;
    const size_t shrinkage = ph_excess(situation.fall, PH_MIB + situation.used_bytes / 2);
    const size_t on_trust = ph_excess(most, COST_OF_SHRINKING * shrinkage);
    const size_t cycled = ph_excess(demand.reused, SWINGS_TO_CYCLE * ph_min(demand.swing, most));
    /* With a few huge pages' worth, a large heap that is emptying releases those whole. */
    const size_t least = ph_max(PH_RETAIN_BASE, live_bytes(situation) / 8);
    return ph_clamp(ph_max(on_trust, cycled), least, most);
}

/*
 * Churn leaves gaps between live blocks, and releasing those costs a system call and a fault for
 * every few pages. They may stay if the heap has shown that it fills them again.
 */
static size_t for_gaps(struct ph_retain_demand demand, struct ph_retain_situation situation) {
    const size_t wanted = demand.turnover + GAPS_PER_REFAULT * demand.refaulted;
    return ph_min(wanted, 4 * live_bytes(situation));
}

/*
 * A heap in steady churn keeps up to its used bytes, which shrink at once when the heap does. Only
 * a cycling heap keeps more: by then its page faults have cost several times what keeping risks.
 * Fragmentation can make the memory that a swing needs larger than the swing.
 */
static size_t for_swings(struct ph_retain_demand demand, struct ph_retain_situation situation) {
    const size_t wanted = ph_min(demand.turnover, 2 * demand.swing);
    const bool is_cycling = demand.turnover >= SWINGS_TO_CYCLE * demand.swing;
    return is_cycling || situation.bound != PH_RETAIN_AUTOMATIC
               ? wanted
               : ph_min(wanted, unless_collapsed(situation.used_bytes, situation));
}

struct ph_retain_budget ph_retain_budget(struct ph_retain_demand demand,
                                         struct ph_retain_situation situation) {
    /* Light work reuses one buffer again and again, so only a part of the reuse counts. */
    const size_t activity = demand.growth + demand.swing + demand.reused / 4;
    const size_t base = ph_min(base_of(demand, situation), activity);
    const size_t share =
        ph_min(unless_collapsed(live_bytes(situation), situation) / 4, activity - base);
    /* Beyond the base, only the arenas' memory stays dirty, since only extents can be lazy. */
    const size_t in_arenas = ph_min(share + for_gaps(demand, situation), situation.idle_in_arenas);
    const size_t dirty = PH_RETAIN_MINIMUM + base + in_arenas;
    const size_t total = dirty + for_swings(demand, situation);
    const size_t bound = ph_retain_bound(situation.used_bytes, situation.bound);
    const bool is_all_dirty = situation.bound != PH_RETAIN_AUTOMATIC && !situation.is_pressed;
    return (struct ph_retain_budget){ph_min(total, bound),
                                     ph_min(is_all_dirty ? total : dirty, bound)};
}
