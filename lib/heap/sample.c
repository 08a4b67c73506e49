#include "lib/heap/sample.h"

#include "lib/heap/allocate.h"
#include "lib/heap/reclaim/purge.h"
#include "lib/heap/span/flush.h"
#include "lib/heap/span/large.h"
#include "lib/heap/thread/check.h"

#include <string.h>

PH_THREAD_LOCAL struct ph_sampling ph_thread_sampling;

static struct ph_space *const space = &ph_ordinary_space;
static _Atomic uint64_t draws;

/* The space's base is random, so processes do not all err in the same way. */
static uint64_t weigh(size_t request) {
    const uint64_t draw = atomic_fetch_add_explicit(&draws, 1, memory_order_relaxed);
    return ph_sampling_weigh(&ph_thread_sampling, request, ph_options.sample,
                             ph_base(space) + draw + 1);
}

void *ph_sample_allocate(enum ph_kind kind, size_t size_class, size_t request, size_t zeroed) {
    const uint64_t weight = weigh(request);
    struct ph_cache *cache = weight ? ph_thread_cache_of_samples(kind) : NULL;
    struct ph_byte_range dirty;
    char *block = cache ? ph_cache_take_one(cache, size_class, PH_NO_BORROWING, &dirty) : NULL;
    /* If memory is short, the program's need comes before the sample. */
    if (!block)
        return zeroed ? ph_supply_zeroed(space, kind, size_class, PH_NO_BORROWING, zeroed)
                      : ph_supply_in_class(space, kind, size_class, PH_NO_BORROWING);
    memset(block + dirty.from, 0, ph_excess(ph_min(dirty.to, zeroed), dirty.from));
    ph_purge_if_due(space, 0);
    ph_hooks.sample(block, request, weight, PH_CALLER);
    return block;
}

void *ph_sample_note_large(void *block, size_t request) {
    if (ph_tag_at(space, block) == PH_TAG_LARGE)
        ph_hooks.sample(block, request, PH_WEIGHT_ONE, PH_CALLER);
    return block;
}

void ph_sample_free(size_t size_class, void *block) {
    ph_check_free(space, &ph_shared_cache, size_class, block);
    ph_sample_end(block);
    struct ph_arena *owner = ph_lock_owner(space, block);
    ph_flush_blocks(owner, size_class, &block, 1);
    ph_unlock(&owner->lock);
    ph_purge_if_due(space, 1);
}

void ph_sample_reclaim(const struct ph_space *swept, ph_slice first, const uint64_t *words) {
    const size_t tag = ph_options.sample ? ph_tag(swept, first) : PH_TAG_FOREIGN;
    if (tag == PH_TAG_LARGE)
        ph_hooks.sample_ended(ph_large_block(swept, first));
    if (tag != PH_TAG_SAMPLED)
        return;
    const struct ph_run_info *span = ph_run_info(swept, first);
    for (size_t word = 0; word < ph_span_words(span); word++)
        PH_FOR_EACH_BIT (bit, words[word])
            ph_hooks.sample_ended(ph_span_block(swept, span, word * PH_WORD_BITS + bit));
}
