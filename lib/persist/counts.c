#include "lib/persist/counts.h"

#include "lib/heap/heap.h"
#include "lib/heap/large.h"
#include "lib/heap/span.h"
#include "lib/persist/sheets.h"
#include "lib/persist/stream.h"
#include "lib/persist/tables.h"

/* Laid out as the bitmaps are, so that a class with few blocks to a span needs few pages. */
static uint64_t count_offset(size_t first, size_t index) {
    const uint64_t page = first / PH_GROUP_SLOTS * PH_COUNT_LINES + index / PH_LINE_COUNTS;
    return page * PH_PAGE +
           (first % PH_GROUP_SLOTS * PH_LINE_COUNTS + index % PH_LINE_COUNTS) * sizeof(uint32_t);
}

/* The caller holds the block, so its run cannot change. */
static bool find_count(struct ph_space *space, const void *block, uint64_t *offset) {
    const size_t tag = ph_tag_at(space, block);
    if (tag != PH_TAG_LARGE && !ph_is_class(tag))
        return false;
    const ph_slot first = ph_run_first(space, ph_slot_of(space, block));
    if (tag == PH_TAG_LARGE) {
        *offset = count_offset(first, 0);
        return ph_large_block(space, first) == block;
    }
    const size_t place = (size_t)((const char *)block - ph_slot_address(space, first));
    const size_t index = ph_class_block_at(&ph_classes[tag], place);
    *offset = count_offset(first, index);
    return ph_class_divides(&ph_classes[tag], place) && index < ph_classes[tag].span_blocks;
}

static bool is_loaded(const struct ph_persistent *heap, uint64_t offset) {
    return ph_bits_has(&heap->counts.loaded, offset / PH_PAGE);
}

static bool add(struct ph_persistent *heap, uint64_t offset, int change, uint64_t *references) {
    struct ph_store *store = &heap->store;
    if (!is_loaded(heap, offset) && !ph_store_regain(store))
        return false;
    const uint32_t *stored = ph_sheets_view(store, &heap->counts, offset);
    if (!stored)
        return false;
    if (change > 0 && *stored == UINT32_MAX)
        return PH_FAIL(&store->trouble, EOVERFLOW, "the block has too many references");
    *references = (uint64_t)((int64_t)*stored + 1 + change);
    const uint32_t count = (uint32_t)ph_excess(*references, 1);
    return ph_sheets_set(store, &heap->counts, offset, &count, sizeof count);
}

bool ph_counts_add(struct ph_persistent *heap, const void *block, int change, uint64_t *references,
                   struct ph_trouble *trouble) {
    uint64_t offset;
    if (change && heap->image.read_only)
        return PH_FAIL(trouble, EROFS, "the heap is read-only");
    ph_heap_restore(heap->space, block);
    const bool is_block = find_count(heap->space, block, &offset);
    ph_lock(heap->store.lock);
    return ph_store_leave(
        heap,
        is_block ? add(heap, offset, change, references)
                 : ph_tables_are_sound(heap) &&
                       PH_FAIL(&heap->store.trouble, EINVAL, "no block starts at %p", block),
        trouble);
}

/* A page that the file does not have is not brought into memory for this. */
static bool clear(struct ph_persistent *heap, uint64_t offset) {
    struct ph_version version = {PH_ABSENT, 0};
    if (!is_loaded(heap, offset) &&
        !ph_store_locate(&heap->store, ph_page_in(PH_STREAM_COUNTS, offset / PH_PAGE), PH_LATEST,
                         &version))
        return false;
    return (!is_loaded(heap, offset) && version.sum == PH_ABSENT) ||
           ph_sheets_set(&heap->store, &heap->counts, offset, &(uint32_t){0}, sizeof(uint32_t));
}

bool ph_counts_clear(struct ph_persistent *heap, size_t first, const uint64_t *blocks,
                     size_t words) {
    if (!heap->counts.pages.size && !ph_stream_capacity(&heap->store.header, PH_STREAM_COUNTS))
        return true;
    for (size_t word = 0; word < words; word++)
        PH_FOR_EACH_BIT (bit, blocks[word])
            if (!clear(heap, count_offset(first, word * PH_WORD_BITS + bit)))
                return false;
    return true;
}
