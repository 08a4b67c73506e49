/*
 * Chooses between a huge page and as many small ones, by what each has just cost.
 *
 * A huge page is usually several times cheaper. It is several times more expensive when the kernel
 * must compact memory for it, or a hypervisor must first fault it in. So the heap times every huge
 * page that it prefaults, and after an expensive one takes no more until the next TRIAL. A trial
 * times both kinds of page afresh.
 */
#pragma once

#include "policies/arithmetic.h"

/* A chunk is the memory that one huge page covers. */
#define PH_CHUNK_SIZE (2 * PH_MIB)

/* Even a huge page that costs as much as eight chunks of small ones then adds only an eighth. */
enum { PH_CHUNKS_PER_TRIAL = 64 };

/* The costs are not averaged: cheap and expensive pages come in streaks. */
struct ph_page_cost {
    uint64_t huge, small; /* the latest time to fault in a chunk of each kind of page */
    size_t until_trial;   /* chunks */
};

/* A huge page may cost half as much again, since it goes on saving: in the TLB, and at fork. */
static inline bool ph_page_cost_favours_huge(const struct ph_page_cost *cost) {
    return cost->huge <= cost->small + cost->small / 2;
}

/*
 * Notes the times to fault in a chunk's first page and then the rest. If the rest took long, the
 * kernel gave no huge page. Asking for one blocks other threads' faults, so that ends the asking.
 */
static inline void ph_page_cost_note_huge(struct ph_page_cost *cost, uint64_t first,
                                          uint64_t rest) {
    const bool was_refused = rest > first && rest > cost->small / 3;
    cost->huge = was_refused ? UINT64_MAX : first + rest;
}

/* Counts chunks that could be huge, and returns whether they are a trial. The very first are. */
static inline bool ph_page_cost_starts_trial(struct ph_page_cost *cost, size_t chunks) {
    const bool is_due = chunks > cost->until_trial;
    cost->until_trial = is_due ? PH_CHUNKS_PER_TRIAL : cost->until_trial - chunks;
    return is_due;
}
