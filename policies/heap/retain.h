/*
 * Sets the one BUDGET for free memory that the heap keeps resident for reuse.
 *
 * No thread runs while the program sleeps, so whatever is kept may be kept for good. The budget
 * therefore has two parts. DIRTY memory stays as it is, and is held to a few MiB and the gaps
 * between live blocks. LAZY memory has been advised MADV_FREE, so the kernel takes it whenever it
 * needs to.
 *
 * The program earns both parts by its recent DEMAND, which decays with time. A single spike shows
 * no demand, so its memory goes back as it is freed.
 *
 * A user who sets PHALLOC_RETAIN to a size has chosen to spend that much on speed. Any reuse then
 * counts at once, and what it earns stays dirty.
 */
#pragma once

#include "policies/arithmetic.h"

/* What a program may keep with no demand at all: a span for each of a few classes. */
#define PH_RETAIN_MINIMUM (256 * PH_KIB)

/* What a program may keep just after its heap has shrunk. */
#define PH_RETAIN_BASE PH_MIB

/* What a busy program may keep dirty, however small its heap. */
#define PH_RETAIN_WHILE_BUSY (12 * PH_MIB)

/*
 * Blocks from this size up show no demand. glibc and jemalloc return them at once, programs are
 * given memory on that assumption, and huge pages make them the cheapest to fault in again.
 */
#define PH_RETAIN_MAX_BLOCK (32 * PH_MIB)

/* The automatic bound is PH_RETAIN_DEFAULT_BOUND or an eighth of the used bytes, if that is more.
 */
#define PH_RETAIN_AUTOMATIC SIZE_MAX
#define PH_RETAIN_DEFAULT_BOUND (256 * PH_MIB)

/* The history loses a fixed share in each step of this length. */
#define PH_RETAIN_DECAY_STEP (125 * PH_MILLISECOND)

/*
 * All in bytes. TAKEN memory is that in spans and large blocks, and its FALL is how far it is below
 * its recent peak.
 */
struct ph_retain_demand {
    size_t growth;    /* of the taken memory */
    size_t swing;     /* its greatest fall */
    size_t reused;    /* free memory that was used again, in arenas or in extents */
    size_t turnover;  /* of that, the part in extents */
    size_t refaulted; /* pages that were released from spans, and soon needed again */
};

/* What the heap has done since the last update, in bytes. */
struct ph_retain_activity {
    size_t reused_in_arenas, reused_in_extents;      /* while resident */
    size_t refaulted_in_spans, refaulted_in_extents; /* after a release */
    size_t taken, peak, greatest_fall;
};

struct ph_retain_history {
    struct ph_retain_demand demand;
    size_t peak;     /* decays towards the taken memory */
    size_t released; /* lately, and not yet faulted back in */
    uint64_t decayed_at;
};

/* Adds the activity to the history, and decays that up to `now`. */
void ph_retain_update(struct ph_retain_history *history, uint64_t now,
                      struct ph_retain_activity since);

struct ph_retain_situation {
    size_t used_bytes, fall;
    size_t idle_in_arenas; /* sparse spans count in full */
    size_t threads;        /* that are using their caches */
    size_t cached_bytes;   /* the most that the caches may hold beyond each thread's own share */
    size_t allowances;     /* of all arenas; used_bytes may be too high by this much */
    size_t bound;          /* PHALLOC_RETAIN */
    bool is_pressed;       /* the kernel has lately had to reclaim memory */
};

struct ph_retain_budget {
    size_t total; /* lazy and dirty */
    size_t dirty;
};

static inline bool ph_retain_counts_run(size_t bytes, size_t bound) {
    return bytes < PH_RETAIN_MAX_BLOCK || bound != PH_RETAIN_AUTOMATIC;
}

static inline size_t ph_retain_bound(size_t used_bytes, size_t bound) {
    return bound == PH_RETAIN_AUTOMATIC ? ph_max(PH_RETAIN_DEFAULT_BOUND, used_bytes / 8) : bound;
}

/*
 * Returns how much the threads' caches may hold beyond their own shares (cache_depth.h). A purge
 * cannot reach a running thread's cache, so this bounds the depths, and bins are about half full.
 */
size_t ph_retain_for_caches(struct ph_retain_situation situation, size_t heap_limit);

/* Returns how much the arenas' allowances may add up to (allowance.h). */
size_t ph_retain_for_allowances(struct ph_retain_situation situation, size_t heap_limit);

struct ph_retain_budget ph_retain_budget(struct ph_retain_demand demand,
                                         struct ph_retain_situation situation);

/* A purge goes a little below the budget, so that the next frees do not each cause another. */
static inline struct ph_retain_budget ph_retain_goal(struct ph_retain_budget budget) {
    const size_t margin = ph_min(budget.dirty / 2, 2 * PH_MIB);
    return (struct ph_retain_budget){budget.total - margin, budget.dirty - margin};
}

/*
 * Returns the least budget for a collected heap that will grow by `headroom` before its next cycle.
 * That memory is sure to be needed, so the automatic bound does not apply.
 */
static inline size_t ph_retain_for_headroom(size_t headroom, size_t bound) {
    return ph_min(PH_RETAIN_WHILE_BUSY + headroom, bound);
}

/*
 * Returns whether to release the empty pages of a span that is still in use. Each gap between live
 * blocks costs a system call and the first splits a huge page, so a few pages are not worth it.
 */
static inline bool ph_worth_releasing(size_t empty, size_t resident) {
    return empty * 8 >= resident * 3;
}
