/*
 * Samples the primary space's allocations for a heap profile, and reports when a sample ends.
 *
 * The fast paths take no part. While sampling is on they pop from the closed cache, so every
 * request reaches a slow path, which counts it and then pops from the real cache. A sampled block
 * comes from a span of samples, whose tag has a closed bin, so its free reaches a slow path too.
 * Other frees are as fast as ever. Every large block outside a region is a sample.
 */
#pragma once

#include "lib/heap/allocate.h"
#include "lib/heap/space/hooks.h"
#include "policies/heap/sampling.h"

extern PH_HIDDEN PH_THREAD_LOCAL struct ph_sampling ph_thread_sampling;

/* Returns whether sampling is on and covers a destination. */
PH_INLINE bool ph_is_sampled(struct ph_heap_destination to) {
    return PH_UNLIKELY(ph_options.sample) && to.space == &ph_primary_space && !to.arena;
}

/* Counts a `request` of the program's for a small block. If true, call ph_sample_allocate. */
PH_INLINE bool ph_sample_is_due(struct ph_heap_destination to, size_t request) {
    return ph_is_sampled(to) && PH_UNLIKELY(ph_sampling_count(&ph_thread_sampling, request));
}

/* As ph_allocate in the primary space, but takes a sample and reports it. */
void *ph_sample_allocate(size_t size, size_t alignment, unsigned flags, enum ph_kind kind,
                         size_t request);

/* As ph_allocate, for a block with no padding, whose size is the program's request. */
PH_INLINE void *ph_allocate_or_sample(struct ph_heap_destination to, size_t size, size_t alignment,
                                      unsigned flags) {
    return !ph_is_large(size, alignment) && ph_sample_is_due(to, size)
               ? ph_sample_allocate(size, alignment, flags, to.kind, size)
               : ph_allocate(to, size, alignment, flags);
}

/* Reports that any block now holds a different request, if that block is a sample. */
PH_INLINE void ph_sample_resized(const void *block, size_t request) {
    if (PH_LIKELY(!ph_options.sample))
        return;
    const size_t tag = ph_tag_at(&ph_primary_space, block);
    if (tag == PH_TAG_SAMPLED || tag == PH_TAG_LARGE)
        ph_hooks.sample_resized(block, request);
}

/* Reports the end of any samples among the blocks of a run that the sweep is about to free. */
void ph_sample_reclaim(const struct ph_space *space, ph_slice first, const uint64_t *words);
