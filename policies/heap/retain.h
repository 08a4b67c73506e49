/*
 * Sets the BUDGET for retained memory: how much free memory the heap keeps resident for reuse.
 *
 * The budget is a small base, plus the DEMAND that the program has lately shown:
 *
 *   - Free memory that it reused, up to its used bytes. This serves a heap in steady churn, and
 *     shrinks at once when the heap does.
 *   - Memory that it faulted back in soon after a release. This serves a heap that fills and
 *     empties over and over.
 *
 * Demand decays with time. A single spike shows neither kind, so its memory goes back at once.
 *
 * `bound` is always the value of PHALLOC_RETAIN.
 */
#pragma once

#include "policies/arithmetic.h"

/* A typical program's use rises and falls by less than this, so it never causes a purge. */
#define PH_RETAIN_BASE (8 * PH_MIB)

/*
 * The automatic bound is PH_RETAIN_DEFAULT_BOUND or an eighth of the used bytes, whichever is more.
 * Refaulted memory comes on top, since the program has just paid for the lack of it.
 */
#define PH_RETAIN_AUTOMATIC SIZE_MAX
#define PH_RETAIN_DEFAULT_BOUND (256 * PH_MIB)
#define PH_RETAIN_MAX_REFAULTED (1024 * PH_MIB)

/* The history loses a fixed share in each step of this length. */
#define PH_RETAIN_DECAY_STEP (125 * PH_MILLISECOND)

struct ph_retain_demand {
    size_t reused, refaulted; /* bytes */
};

struct ph_retain_history {
    struct ph_retain_demand demand;
    size_t released; /* bytes released lately, and not yet faulted back in */
    uint64_t decayed_at;
};

/* Decays the history up to `now`, and adds the demand since the last call. */
void ph_retain_update(struct ph_retain_history *history, uint64_t now,
                      struct ph_retain_demand since, size_t used_bytes, size_t bound);

static inline size_t ph_retain_bound(size_t used_bytes, size_t bound) {
    return bound == PH_RETAIN_AUTOMATIC ? ph_max(PH_RETAIN_DEFAULT_BOUND, used_bytes / 8) : bound;
}

/*
 * Returns the part of the bound that is set aside, beside the budget, for idle memory in arenas.
 * Releasing that takes a system call for every few pages, which this spares a modest heap.
 */
static inline size_t ph_retain_for_spans(size_t bound) {
    return ph_min(24 * PH_MIB, bound / 8);
}

static inline size_t ph_retain_budget(struct ph_retain_demand demand, size_t used_bytes,
                                      size_t bound) {
    const size_t wanted = PH_RETAIN_BASE + ph_min(demand.reused, used_bytes) + demand.refaulted;
    const size_t on_top =
        bound == PH_RETAIN_AUTOMATIC ? ph_min(demand.refaulted, PH_RETAIN_MAX_REFAULTED) : 0;
    return ph_min(wanted, ph_retain_bound(used_bytes, bound) - ph_retain_for_spans(bound) + on_top);
}

/*
 * Returns the least budget for a collected heap that will grow by `headroom` before its next cycle.
 * That memory is sure to be needed, so the automatic bound does not apply.
 */
static inline size_t ph_retain_for_headroom(size_t headroom, size_t bound) {
    return ph_min(PH_RETAIN_BASE + headroom, bound - ph_retain_for_spans(bound));
}

/*
 * Returns whether to release the empty pages of a span that is still in use. Each gap between live
 * blocks costs a system call and the first splits a huge page, so a few pages are not worth it.
 */
static inline bool ph_worth_releasing(size_t empty, size_t resident) {
    return empty * 8 >= resident * 3;
}
