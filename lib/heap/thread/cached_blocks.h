/*
 * The one walk over the blocks in threads' caches, which their spans count as used.
 *
 * The walk needs every allocator lock, but the fast paths take none. A stopped thread may be in the
 * middle of a push or a pop: the walk may then miss one block, but never finds one twice. If the
 * thread is running, only ph_cached_count is meaningful, and a block that the walk finds may be
 * live.
 */
#pragma once

#include "lib/heap/thread/thread.h"

struct ph_cached_bin {
    const struct ph_cache *cache;
    size_t size_class;
    size_t steps;        /* of ph_next_cached_block */
    bool passed_drained; /* the bin's `also_drained`, which may since have been freed again */
};

/* Steps `bin`, which starts zeroed, to the space's next open bin. Returns false at the end. */
bool ph_next_cached_bin(const struct ph_space *space, struct ph_cached_bin *bin);

static inline size_t ph_cached_count(struct ph_cached_bin bin) {
    const struct ph_bin_state *state = &bin.cache->state[bin.size_class];
    return ph_excess(ph_cache_count(bin.cache, bin.size_class),
                     state->drained + (size_t)(state->also_drained != NULL));
}

/* Returns what a bin has at an index, oldest first and drained or not; NULL after the last. */
static inline void *ph_bin_entry(struct ph_cached_bin bin, size_t index) {
    const size_t entry = ph_cache_floor(bin.cache, bin.size_class) + PH_BIN_FIRST_ENTRY + index;
    if (entry <= ph_cache_top(bin.cache, bin.size_class))
        return bin.cache->entries[entry];
    return index + 1 == ph_max(ph_cache_count(bin.cache, bin.size_class), 1)
               ? ph_cache_newest(bin.cache, bin.size_class)
               : NULL;
}

/* Returns the bin's next block, oldest first, or NULL after the last. */
static inline void *ph_next_cached_block(struct ph_cached_bin *bin) {
    const struct ph_bin_state *state = &bin->cache->state[bin->size_class];
    void *block = ph_bin_entry(*bin, state->drained + bin->steps++);
    if (!block || block != state->also_drained || bin->passed_drained)
        return block;
    bin->passed_drained = true;
    return ph_bin_entry(*bin, state->drained + bin->steps++);
}

/*
 * Returns the block that the walk misses if the bin's thread has stopped in a push or a pop. That
 * block may be in no register. If the thread has stopped elsewhere, the result is NULL or stale.
 */
static inline const void *ph_block_in_transit(struct ph_cached_bin bin) {
    /* In a pop that is being undone, the newest block lies at the last index that was drained. */
    const size_t drained = bin.cache->state[bin.size_class].drained;
    if (drained && ph_cache_count(bin.cache, bin.size_class) == drained)
        return ph_cache_newest(bin.cache, bin.size_class);
    const size_t top = ph_cache_top(bin.cache, bin.size_class);
    return bin.cache->thread != ph_self() && top < ph_cache_ceiling(bin.cache, bin.size_class)
               ? bin.cache->entries[top + 1]
               : NULL;
}
