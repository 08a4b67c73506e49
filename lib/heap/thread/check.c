#include "lib/heap/thread/check.h"

#include "lib/heap/inspect/walk.h"
#include "lib/heap/span/arena.h"

static bool is_block_start(const struct ph_space *space, size_t size_class, const void *address) {
    return ph_passes_start_test(ph_classes[size_class].start_test,
                                ph_offset_in_span(space, address));
}

void ph_check_fail(const struct ph_space *space, size_t size_class, const void *block) {
    if (is_block_start(space, size_class, block))
        ph_abort_not_live(block);
    ph_abort_not_a_block(block);
}

/* Whether the span has handed the block out and no thread has sent it back. Needs no lock. */
static bool is_used(const struct ph_space *space, size_t size_class, const void *block) {
    const ph_slice first = ph_span_first(space, block);
    const size_t index =
        ph_class_block_at(&ph_classes[size_class], ph_offset_in_span(space, block));
    const size_t word = index / PH_WORD_BITS;
    return __atomic_load_n(ph_used_word(space, first, word), __ATOMIC_RELAXED) &
           ~ph_remote_bits(space, first, word) & ph_bit(index);
}

/* An unsettled bin is short: it has at most one refill, and the few blocks freed since. */
static bool is_in_bin(const struct ph_cache *cache, size_t size_class, const void *block) {
    const struct ph_bin_contents bin = ph_cache_contents(cache, size_class);
    for (size_t index = 0; index < bin.older_count; index++)
        if (bin.older[index] == block)
            return true;
    return bin.newest == block;
}

static bool seems_live(const struct ph_space *space, const struct ph_cache *cache,
                       size_t size_class, const void *block) {
    if (space->is_exact)
        return ph_is_live(space, block);
    if (ph_cache_is_settled(cache, size_class))
        return ph_bin_approves(&cache->bins, size_class, ph_offset_in_span(space, block), block);
    return is_block_start(space, size_class, block) && is_used(space, size_class, block) &&
           !is_in_bin(cache, size_class, block);
}

void ph_check_live(const struct ph_space *space, const struct ph_cache *cache, size_t size_class,
                   const void *block) {
    if (PH_UNLIKELY(!seems_live(space, cache, size_class, block)))
        ph_check_fail(space, size_class, block);
}

void ph_check_exactly(struct ph_space *space) {
    space->is_exact = true;
    ph_remote_drain_all(space);
    for (struct ph_run run = {0}; ph_walk_next_run(space, &run);)
        if (ph_is_span(run.tag))
            ph_span_set_live(space, ph_run_info(space, run.first));
}
