#include "lib/heap/sample.h"

#include "lib/heap/span/arena.h"
#include "lib/heap/span/large.h"

PH_THREAD_LOCAL struct ph_sampling ph_thread_sampling;

/* All threads take samples from these. */
static struct ph_arena *_Atomic arenas[PH_KINDS];

/* The seed includes the space's random base, so that processes do not all err in the same way. */
static uint64_t weigh(size_t request) {
    static _Atomic uint64_t draws;
    const uint64_t draw = atomic_fetch_add_explicit(&draws, 1, memory_order_relaxed);
    return ph_sampling_weigh(&ph_thread_sampling, request, ph_options.sample,
                             ph_base(&ph_primary_space) + draw + 1);
}

void *ph_sample_allocate(size_t size, size_t alignment, unsigned flags, enum ph_kind kind,
                         size_t request) {
    struct ph_space *space = &ph_primary_space;
    const uint64_t weight = weigh(request);
    ph_thread_attach();
    struct ph_arena *arena =
        weight ? ph_ensure_arena(&arenas[kind], space, kind, &ph_sample_role) : NULL;
    void *block = NULL;
    if (arena)
        block = ph_allocate_from_arena(size, alignment, flags | PH_NO_RETRY, space, kind, arena);
    /* If memory is short, the program's need comes before the sample. */
    if (!block)
        return ph_allocate_from_arena(size, alignment, flags, space, kind, NULL);
    ph_hooks.sample(block, request, weight, PH_CALLER);
    return block;
}

void ph_sample_reclaim(const struct ph_space *space, ph_slice first, const uint64_t *words) {
    const size_t tag = ph_options.sample ? ph_tag(space, first) : PH_TAG_UNKNOWN;
    if (tag == PH_TAG_LARGE)
        ph_hooks.sample_ended(ph_large_block(space, first));
    if (tag != PH_TAG_SAMPLED)
        return;
    const struct ph_run_info *span = ph_run_info(space, first);
    for (size_t word = 0; word < ph_span_words(span); word++)
        PH_FOR_EACH_BIT (bit, words[word])
            ph_hooks.sample_ended(ph_span_block(space, span, word * PH_WORD_BITS + bit));
}
