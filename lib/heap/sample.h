/*
 * Samples the ordinary space's allocations, and reports when a sampled block ends.
 *
 * The fast paths take no part. While sampling is on they pop from a cache that is always empty
 * (thread.h), so every request reaches a slow path, which counts it and then pops from the real
 * cache. A sampled block comes from a span of samples, whose tag has a closed bin, so its free
 * reaches a slow path too. Other frees are as fast as ever. Every large block is a sample.
 */
#pragma once

#include "lib/base/options.h"
#include "lib/heap/space/hooks.h"
#include "lib/heap/thread/thread.h"
#include "policies/heap/sampling.h"

extern PH_HIDDEN PH_THREAD_LOCAL struct ph_sampling ph_thread_sampling;

/* Counts a request for a small block in the ordinary space. If true, call ph_sample_allocate. */
PH_INLINE bool ph_sample_is_due(size_t request) {
    return ph_options.sample && PH_UNLIKELY(ph_sampling_count(&ph_thread_sampling, request));
}

/* As ph_supply_zeroed, or as ph_supply_in_class if `zeroed` is 0. */
void *ph_sample_allocate(enum ph_kind kind, size_t size_class, size_t request, size_t zeroed);

/* For a block in a span of samples. */
void ph_sample_free(size_t size_class, void *block);

/* For the functions below. */
void *ph_sample_note_large(void *block, size_t request);

/* Each of these does nothing unless sampling is on. They need no lock to be held. */

/* After a large block is allocated. Returns the block. */
PH_INLINE void *ph_sample_large(void *block, size_t request) {
    return PH_UNLIKELY(ph_options.sample) ? ph_sample_note_large(block, request) : block;
}

/* Before a sampled block's address can be reused. */
PH_INLINE void ph_sample_end(const void *block) {
    if (PH_UNLIKELY(ph_options.sample))
        ph_hooks.sample_ended(block);
}

/* After a block of any sort comes to hold a different request. */
PH_INLINE void ph_sample_resized(const void *block, size_t request) {
    if (PH_LIKELY(!ph_options.sample))
        return;
    const size_t tag = ph_tag_at(&ph_ordinary_space, block);
    if (tag == PH_TAG_SAMPLED || tag == PH_TAG_LARGE)
        ph_hooks.sample_resized(block, request);
}

/* Before the collector, with its lock, frees the blocks that a bitmap names in a run. */
void ph_sample_reclaim(const struct ph_space *space, ph_slice first, const uint64_t *words);
