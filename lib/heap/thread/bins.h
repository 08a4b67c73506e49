/*
 * A cache's bins, and the fast paths. A bin is a stack of pointers to free blocks of one class.
 * malloc pops and free pushes, with no lock, atomic operation or test of a mode.
 *
 * There is a bin for every tag. One that is closed, as all are at first, is both empty and full,
 * so everything unusual (a new thread, a large or foreign block) takes the slow path without a test
 * of its own. A bin in an exact space (live.h) looks closed to ph_bin_pop and ph_bin_push too.
 */
#pragma once

#include "lib/heap/space/types.h"
#include "policies/heap/cache_depth.h"

/*
 * An array for each field, which the processor can index with no arithmetic. Only the cache's
 * thread writes them. All zeroes is a closed bin.
 */
struct ph_bins {
    /*
     * Kept apart from the older blocks, and so one load nearer. NULL when the bin is empty. The
     * first index says whether the space is exact; the other array is all NULL.
     */
    void *newest[2][PH_TAG_COUNT];
    /* The entry of the cache's stack that has the next newest. Others read it, relaxed. */
    void **top[PH_TAG_COUNT];
    void **ceiling[PH_TAG_COUNT]; /* `top` when full. Under the arena's lock */
    /* The class's ph_start_test; or zeroes, where the checks of check.h are needed instead. */
    uint64_t multiplier[PH_TAG_COUNT], bound[PH_TAG_COUNT];
};

/* So many NULL entries lie below a bin's oldest block, and keep ph_bin_approves within the bin. */
enum { PH_BIN_PADDING = PH_RECENT_FREES };

PH_INLINE void ph_bin_set_top(struct ph_bins *bins, size_t tag, void **top) {
    PH_HIDE_FROM_COMPILER(tag); /* or it spends two instructions on an address to share */
    __atomic_store_n(&bins->top[tag], top, __ATOMIC_RELAXED);
}

PH_INLINE bool ph_bin_is_full(const struct ph_bins *bins, size_t tag) {
    return bins->top[tag] == bins->ceiling[tag];
}

/*
 * A forked child inherits other threads' caches as they
 * are at any instant. The fences, which cost nothing, order the stores so that it may miss one
 * block but never finds one twice.
 */

/* NULL if the bin is empty. */
PH_INLINE void *ph_bin_remove(struct ph_bins *bins, bool is_exact, size_t tag) {
    void *block = bins->newest[is_exact][tag];
    if (PH_UNLIKELY(!block))
        return NULL;
    void **top = bins->top[tag];
    void *older = *top;
    ph_bin_set_top(bins, tag, top - 1);
    atomic_signal_fence(memory_order_release);
    bins->newest[is_exact][tag] = older;
    return block;
}

/* The bin is not full. */
PH_INLINE void ph_bin_add(struct ph_bins *bins, bool is_exact, size_t tag, void *block) {
    void **top = bins->top[tag];
    top[1] = bins->newest[is_exact][tag];
    bins->newest[is_exact][tag] = block;
    atomic_signal_fence(memory_order_release);
    ph_bin_set_top(bins, tag, top + 1);
}

/*
 * Whether a block starts at `offset` in its span, and is none of the bin's PH_RECENT_FREES newest.
 * Where this is false, check.h decides.
 */
PH_INLINE bool ph_bin_approves(const struct ph_bins *bins, size_t tag, size_t offset,
                               const void *block) {
    const struct ph_start_test test = {bins->multiplier[tag], bins->bound[tag]};
    if (PH_UNLIKELY(!ph_passes_start_test(test, offset)) ||
        PH_UNLIKELY(bins->newest[false][tag] == block))
        return false;
#pragma GCC unroll 8
    for (ptrdiff_t age = 0; age < PH_RECENT_FREES - 1; age++)
        if (PH_UNLIKELY(bins->top[tag][-age] == block))
            return false;
    return true;
}

/* The fast path of malloc. NULL if the bin is empty or exact. */
PH_INLINE void *ph_bin_pop(struct ph_bins *bins, size_t size_class) {
    return ph_bin_remove(bins, false, size_class);
}

/* The fast path of free. False if the bin is full, or does not approve the block. */
PH_INLINE bool ph_bin_push(struct ph_bins *bins, size_t tag, size_t offset, void *block) {
    if (PH_UNLIKELY(ph_bin_is_full(bins, tag)) || !ph_bin_approves(bins, tag, offset, block))
        return false;
    ph_bin_add(bins, false, tag, block);
    return true;
}

static inline void ph_bin_set_start_test(struct ph_bins *bins, size_t size_class,
                                         struct ph_start_test test) {
    bins->multiplier[size_class] = test.multiplier;
    bins->bound[size_class] = test.bound;
}
