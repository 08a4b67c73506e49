/*
 * The cushion: how much empty memory the heap keeps instead of returning it.
 *
 * It is a small base, plus what the program has lately shown that it needs:
 *
 *   - Memory that it has reused, up to its live size. That is the slack of a heap in steady churn,
 *     and it shrinks at once when the heap does.
 *   - Memory that it faulted back soon after it was released. That is the swing of a heap that
 *     fills and empties over and over.
 *
 * Both fade with time. A single spike shows neither, and goes back at once.
 */
#pragma once

#include "policies/arithmetic.h"

#include <stdbool.h>

/* Ordinary programs' swings fit in this. */
#define PH_RETAIN_BASE (8 * PH_MIB)

/*
 * As a bound: PH_RETAIN_DEFAULT_BOUND or an eighth of the live heap, whichever is more. The swing
 * comes on top of that, since the program has just paid for the lack of it.
 */
#define PH_RETAIN_AUTOMATIC SIZE_MAX
#define PH_RETAIN_DEFAULT_BOUND (256 * PH_MIB)
#define PH_RETAIN_MAX_REFAULTED (1024 * PH_MIB)

/* Time passes in ticks, and each takes a share off what is remembered. */
#define PH_RETAIN_DECAY_STEP (125 * PH_MILLISECOND)

/* In bytes. */
struct ph_retain_demand {
    size_t reused, refaulted;
};

struct ph_retain_history {
    struct ph_retain_demand demand;
    size_t released; /* lately, and not yet faulted back */
    uint64_t aged_at;
};

/* Brings the cushion up to `now`, with what has happened since the last call. */
void ph_retain_update(struct ph_retain_history *cushion, uint64_t now,
                      struct ph_retain_demand since, size_t live_bytes, size_t bound);

static inline size_t ph_retain_bound(size_t live_bytes, size_t bound) {
    return bound == PH_RETAIN_AUTOMATIC ? ph_max(PH_RETAIN_DEFAULT_BOUND, live_bytes / 8) : bound;
}

/*
 * The part of the bound that is set aside for idle memory in threads' own spans. That is the
 * dearest to release, a few pages to a call, and a modest heap that is torn down never has to.
 */
static inline size_t ph_retain_for_spans(size_t bound) {
    return ph_min(24 * PH_MIB, bound / 8);
}

/* The rest. */
static inline size_t ph_retain_budget(struct ph_retain_demand demand, size_t live_bytes,
                                      size_t bound) {
    const size_t slack = ph_clamp(demand.reused, live_bytes / 16, live_bytes);
    const size_t most = ph_retain_bound(live_bytes, bound) - ph_retain_for_spans(bound);
    const size_t on_top =
        bound == PH_RETAIN_AUTOMATIC ? ph_min(demand.refaulted, PH_RETAIN_MAX_REFAULTED) : 0;
    return ph_min(PH_RETAIN_BASE + slack + demand.refaulted, most + on_top);
}

/* What a cycle frees will be needed again before the next. Only a bound that was set holds here. */
static inline size_t ph_retain_for_headroom(size_t headroom, size_t bound) {
    return ph_min(PH_RETAIN_BASE + headroom, bound - ph_retain_for_spans(bound));
}

static inline void ph_retain_note_release(struct ph_retain_history *cushion, size_t bytes) {
    cushion->released += bytes;
}

/* Where a purge stops: a little under the cushion, so that releases are few and large. */
static inline size_t ph_retain_purge_goal(size_t cushion) {
    return cushion - ph_min(cushion / 4, 2 * PH_MIB);
}

/*
 * Whether to release the empty pages of a span that is still in use. Each gap between survivors
 * costs a system call and the first splits a huge page, so a few pages are not worth it.
 */
static inline bool ph_worth_releasing(size_t empty, size_t resident) {
    return empty * 8 >= resident * 3;
}
