/*
 * A cache's bins, and the fast paths. A bin is a stack of pointers to free blocks of one class.
 * malloc pops and free pushes, with no lock, atomic operation or test of a mode.
 *
 * There is a bin for every tag. One that is closed, as all are at first, is both empty and full,
 * so everything unusual (a new thread, a large or foreign block) takes the slow path without a test
 * of its own. A bin in a strict space (span/live.h) also refuses the usual fast paths, and has a
 * pair of its own that keep the live bitmap (cache.h, check.h).
 *
 * Pops count down to a TICK: a slow path that lets a thread notice the time even if its bins serve
 * all of its calls. Another thread brings on a tick by raising the cost of a pop (drain.h).
 */
#pragma once

#include "lib/heap/space/types.h"
#include "policies/heap/cache_depth.h"

/* Whether a bin's space is strict, as an index or an argument. */
enum { PH_LENIENT = false, PH_STRICT = true };

/*
 * Each field is an array by tag, which the processor can index with no arithmetic. Only the cache's
 * thread writes the bins, but a drain reads them and clears `bound`. All zeroes is a closed bin.
 */
struct ph_bins {
    int64_t countdown;           /* a tick is due when this is below zero */
    _Atomic int64_t cost_of_pop; /* 0 in a cache that has no ticks. Under the arena's lock */
    /* The newest block or NULL, kept apart to save malloc a load. One array is always all NULL. */
    void *newest[PH_STRICT + 1][PH_TAG_COUNT];
    /* The cache's entry that has the second newest block. Other threads read it, relaxed. */
    void **top[PH_TAG_COUNT];
    void **ceiling[PH_TAG_COUNT]; /* `top` when full. Under the arena's lock */
    /* The class's ph_start_test, or zeroes while frees must take the slow path (check.h). */
    uint64_t multiplier[PH_TAG_COUNT], bound[PH_TAG_COUNT];
};

enum { PH_COST_OF_POP = 1, PH_COST_OF_REQUESTED_POP = 1 << 20 };

/* The NULL entries below a bin's oldest block, which keep ph_bin_approves within the bin. */
enum { PH_BIN_PADDING = PH_RECENT_FREES };

PH_INLINE void ph_bin_set_top(struct ph_bins *bins, size_t tag, void **top) {
    PH_STORE_RELEASE(bins->top[tag], top);
}

PH_INLINE void ph_bin_set_newest(struct ph_bins *bins, bool is_strict, size_t tag, void *block) {
    PH_STORE_RELEASE(bins->newest[is_strict][tag], block);
}

PH_INLINE bool ph_bin_is_full(const struct ph_bins *bins, size_t tag) {
    return bins->top[tag] == bins->ceiling[tag];
}

/*
 * A pause, a fork or a drain can catch a thread at any point in the next three functions. Their
 * stores are in such an order that a walk of the bin may miss one block but never finds one twice
 * (cached_blocks.h).
 */

/* Pops the newest block, whatever is due. Needs the arena's lock. Returns NULL if there is none. */
PH_INLINE void *ph_bin_pop_locked(struct ph_bins *bins, bool is_strict, size_t tag) {
    void *block = bins->newest[is_strict][tag];
    if (PH_UNLIKELY(!block))
        return NULL;
    void **top = bins->top[tag];
    void *older = *top;
    ph_bin_set_top(bins, tag, top - 1);
    ph_bin_set_newest(bins, is_strict, tag, older);
    return block;
}

/* Pops the newest block. Returns NULL, with the bin as it was, if that is empty or a tick is due.
 */
PH_INLINE void *ph_bin_pop(struct ph_bins *bins, bool is_strict, size_t tag) {
    void *block = ph_bin_pop_locked(bins, is_strict, tag);
    if (PH_UNLIKELY(!block))
        return NULL;
    atomic_signal_fence(memory_order_seq_cst); /* the cost must be read after the stores */
    bins->countdown -= atomic_load_explicit(&bins->cost_of_pop, memory_order_relaxed);
    if (PH_LIKELY(bins->countdown >= 0))
        return block;
    /* Undo the pop. ph_bin_push would also store to an entry, which a drain may be reading. */
    ph_bin_set_newest(bins, is_strict, tag, block);
    ph_bin_set_top(bins, tag, bins->top[tag] + 1);
    return NULL;
}

/* Pushes a block on a bin that is not full. */
PH_INLINE void ph_bin_push(struct ph_bins *bins, bool is_strict, size_t tag, void *block) {
    void **top = bins->top[tag];
    top[1] = bins->newest[is_strict][tag];
    ph_bin_set_newest(bins, is_strict, tag, block);
    ph_bin_set_top(bins, tag, top + 1);
}

/*
 * The fast check of free. Returns whether a block starts at `offset` in its span, and is none of
 * the bin's PH_RECENT_FREES newest. If it fails, the slow check (check.h) decides.
 */
PH_INLINE bool ph_bin_approves(const struct ph_bins *bins, size_t tag, size_t offset,
                               const void *block) {
    const struct ph_start_test test = {bins->multiplier[tag], PH_LOAD_RELAXED(bins->bound[tag])};
    if (PH_UNLIKELY(!ph_passes_start_test(test, offset)) ||
        PH_UNLIKELY(bins->newest[PH_LENIENT][tag] == block))
        return false;
#pragma GCC unroll 8
    for (ptrdiff_t age = 0; age < PH_RECENT_FREES - 1; age++)
        if (PH_UNLIKELY(bins->top[tag][-age] == block))
            return false;
    return true;
}

/* The fast path of free. False if the bin is full, or does not approve the block. */
PH_INLINE bool ph_bin_push_checked(struct ph_bins *bins, size_t tag, size_t offset, void *block) {
    if (PH_UNLIKELY(ph_bin_is_full(bins, tag)) || !ph_bin_approves(bins, tag, offset, block))
        return false;
    ph_bin_push(bins, PH_LENIENT, tag, block);
    return true;
}

static inline void ph_bin_set_start_test(struct ph_bins *bins, size_t size_class,
                                         struct ph_start_test test) {
    bins->multiplier[size_class] = test.multiplier;
    PH_STORE_RELEASE(bins->bound[size_class], test.bound);
}
