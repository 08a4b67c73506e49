#include "lib/heap/thread/check.h"

#include "lib/heap/span/arena.h"
#include "lib/heap/span/walk.h"
#include "lib/heap/thread/cached_blocks.h"

static bool is_block_start(const struct ph_space *space, size_t size_class, const void *address) {
    return ph_passes_start_test(ph_classes[size_class].start_test,
                                ph_offset_in_span(space, address));
}

void ph_check_fail(const struct ph_space *space, size_t size_class, const void *block) {
    if (is_block_start(space, size_class, block))
        ph_abort_not_live(block);
    ph_abort_not_a_block(block);
}

/* Returns whether the span has handed a block out and no thread has sent it back. Needs no lock. */
static bool is_used(const struct ph_space *space, size_t size_class, const void *block) {
    const ph_slice first = ph_span_first(space, block);
    const size_t index =
        ph_class_block_at(&ph_classes[size_class], ph_offset_in_span(space, block));
    const size_t word = index / PH_WORD_BITS;
    return __atomic_load_n(ph_used_word(space, first, word), __ATOMIC_RELAXED) &
           ~ph_remote_bits(space, first, word) & ph_bit(index);
}

/* Searches a whole bin, which only the first few frees after a deep flush need. */
static bool is_in_bin(const struct ph_cache *cache, size_t size_class, const void *block) {
    const size_t top = ph_cache_top(cache, size_class);
    for (size_t entry = ph_cache_floor(cache, size_class) + PH_BIN_FIRST_ENTRY; entry <= top;
         entry++)
        if (cache->entries[entry] == block)
            return true;
    return cache->bins.newest[PH_LENIENT][size_class] == block;
}

static bool seems_live(const struct ph_space *space, const struct ph_cache *cache,
                       size_t size_class, const void *block) {
    if (space->is_strict)
        return ph_is_live(space, block);
    if (ph_cache_holds_recent_frees(cache, size_class))
        return ph_bin_approves(&cache->bins, size_class, ph_offset_in_span(space, block), block);
    return is_block_start(space, size_class, block) && is_used(space, size_class, block) &&
           !is_in_bin(cache, size_class, block);
}

/* A drained bin still names blocks that may have been allocated again since (drain.h). */
static PH_COLD bool is_live_after_drain(const struct ph_space *space, const struct ph_cache *cache,
                                        size_t size_class, const void *block) {
    PH_FULL_FENCE(); /* the check may have failed on a `bound` that the drain has just cleared */
    if (space->is_strict || ph_cache_use(cache) != PH_CACHE_DRAINED)
        return false;
    struct ph_cached_bin bin = {.cache = cache, .size_class = size_class};
    for (const void *cached; (cached = ph_next_cached_block(&bin));)
        if (cached == block)
            return false;
    return is_block_start(space, size_class, block) && is_used(space, size_class, block);
}

void ph_check_live(const struct ph_space *space, const struct ph_cache *cache, size_t size_class,
                   const void *block) {
    if (PH_UNLIKELY(!seems_live(space, cache, size_class, block)) &&
        !is_live_after_drain(space, cache, size_class, block))
        ph_check_fail(space, size_class, block);
}

bool ph_make_strict(struct ph_space *space) {
    if (ph_next_cached_bin(space, &(struct ph_cached_bin){0}))
        return false;
    space->is_strict = true;
    ph_remote_drain_all(space);
    for (struct ph_run run = {0}; ph_walk_next_run(space, &run);)
        if (ph_is_span(run.tag))
            ph_span_set_live(space, ph_run_info(space, run.first));
    return true;
}
