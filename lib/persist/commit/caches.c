#include "lib/persist/commit/caches.h"

#include "lib/heap/span/arena.h"
#include "lib/heap/thread/cached_blocks.h"

/* Marks the span changed too. Caches record no changes, so the next commit must save it again. */
static bool set_used(const struct ph_space *space, const void *block, bool used) {
    const ph_slice first = ph_run_first(space, ph_slice_of(space, block));
    struct ph_run_info *span = ph_run_info(space, first);
    const size_t index = ph_class_block_at(
        ph_span_class(span), (size_t)((const char *)block - ph_slice_address(space, first)));
    uint64_t *word = ph_used_word(space, first, index / PH_WORD_BITS);
    if (!(*word & ph_bit(index)) != used)
        return false;
    *word ^= ph_bit(index);
    span->used = (uint16_t)(used ? span->used + 1 : span->used - 1);
    ph_note_change(space, span, first);
    return true;
}

static bool mark_free(struct ph_persistent *heap, const void *block) {
    if (!ph_is_span(ph_tag_at(heap->space, block)) || !set_used(heap->space, block, false) ||
        ph_vector_append(&heap->cached_blocks, &block, 1))
        return true;
    set_used(heap->space, block, true);
    return ph_pager_fail_no_memory(&heap->pager);
}

bool ph_caches_mark_free(struct ph_persistent *heap) {
    ph_remote_drain_all(heap->space);
    ph_vector_clear(&heap->cached_blocks);
    /* A block in mid-push or mid-pop may be missed, and is then live in this commit. */
    const void *block;
    for (struct ph_cached_bin bin = {0}; ph_next_cached_bin(heap->space, &bin);)
        for (size_t index = 0; (block = ph_cached_block(bin, index)); index++)
            if (!mark_free(heap, block))
                return false;
    return true;
}

void ph_caches_mark_used(struct ph_persistent *heap) {
    PH_FOR_EACH_ITEM (block, &heap->cached_blocks)
        set_used(heap->space, *block, true);
}

uint64_t ph_caches_digest(const struct ph_persistent *heap) {
    uint64_t hash = 0;
    const void *block;
    for (struct ph_cached_bin bin = {0}; ph_next_cached_bin(heap->space, &bin);)
        for (size_t index = 0; (block = ph_cached_block(bin, index)); index++)
            hash = ((hash ^ hash >> 32) + (uintptr_t)block) * UINT64_C(0x9e3779b97f4a7c15);
    return hash;
}
