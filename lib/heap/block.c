#include "lib/heap/block.h"

static PH_NOINLINE size_t usable_size_slow(struct ph_space *space, const void *block, size_t tag) {
    return ph_options.checks == PH_CHECKS_STRICT ? ph_block_check(space, block, tag).usable
                                                 : ph_block_describe(space, block, tag).usable;
}

PH_INLINE size_t usable_size(struct ph_space *space, const void *block) {
    const size_t tag = ph_tag_at(space, block);
    return PH_LIKELY(ph_is_class(tag) && ph_options.checks != PH_CHECKS_STRICT)
               ? ph_classes[tag].size
               : usable_size_slow(space, block, tag);
}

size_t ph_heap_usable_size(const void *block) {
    return usable_size(&ph_primary_space, block);
}

bool ph_heap_restore(struct ph_space *space, const void *block) {
    if (space->backing->restore_at && ph_tag_at(space, block) == PH_TAG_UNKNOWN)
        space->backing->restore_at(space->backing, ph_slice_of(space, block));
    const bool restored = ph_tag_at(space, block) != PH_TAG_UNKNOWN;
    atomic_thread_fence(memory_order_acquire);
    return restored;
}

size_t ph_heap_usable_size_in(struct ph_space *space, const void *block) {
    return ph_heap_restore(space, block) ? usable_size(space, block) : 0;
}

/* Needs no lock: other threads can change only the metadata of blocks that the caller lacks. */
void *ph_heap_find(const void *address, size_t *usable, enum ph_kind *kind) {
    const struct ph_space *space = &ph_primary_space;
    const size_t tag = ph_tag_at(space, address);
    if (tag != PH_TAG_LARGE && !ph_is_span(tag))
        return NULL;
    const ph_slice first = ph_run_first(space, ph_slice_of(space, address));
    if (ph_tag(space, first) != tag)
        return NULL;
    const struct ph_run_info *run = ph_run_info(space, first);
    *kind = run->kind;
    if (tag == PH_TAG_LARGE) {
        if (!ph_holds_large_block(space, first))
            return NULL;
        *usable = ph_unpadded(*kind, ph_large_size(space, first));
        char *block = ph_large_block(space, first);
        return (const char *)address >= block ? block : NULL;
    }
    const struct ph_class *size_class = ph_span_class(run);
    char *start = ph_slice_address(space, first);
    const size_t index = ph_class_block_at(size_class, (size_t)((const char *)address - start));
    if (index >= size_class->span_blocks ||
        !(*ph_used_word(space, first, index / PH_WORD_BITS) & ph_bit(index)))
        return NULL;
    *usable = ph_unpadded(*kind, size_class->size);
    return start + index * size_class->size;
}
