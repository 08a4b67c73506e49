#include "lib/persist/heap/counts.h"

#include "lib/heap/heap.h"
#include "lib/heap/span/large.h"
#include "lib/persist/pager/stream.h"

/* Counts lie in lines as the bitmaps do, so a span with few blocks needs few pages. */
static uint64_t count_offset(size_t first, size_t index) {
    const uint64_t page = first / PH_GROUP_SLICES * PH_COUNT_LINES + index / PH_LINE_COUNTS;
    return page * PH_PAGE +
           (first % PH_GROUP_SLICES * PH_LINE_COUNTS + index % PH_LINE_COUNTS) * sizeof(uint32_t);
}

/* Locates a live block's count. The caller owns the block, so its run cannot change. */
static bool find_count(struct ph_space *space, const void *block, uint64_t *offset) {
    const size_t tag = ph_tag_at(space, block);
    if (tag != PH_TAG_LARGE && !ph_is_class(tag))
        return false;
    const ph_slice first = ph_run_first(space, ph_slice_of(space, block));
    if (tag == PH_TAG_LARGE) {
        *offset = count_offset(first, 0);
        return ph_large_block(space, first) == block && ph_holds_large_block(space, first);
    }
    const size_t index = ph_class_block_at(&ph_classes[tag], ph_offset_in_span(space, block));
    *offset = count_offset(first, index);
    return ph_is_live(space, block);
}

static const uint32_t *read_count(struct ph_persistent *heap, uint64_t offset) {
    const bool is_loaded = ph_bitset_has(&heap->counts.loaded, offset / PH_PAGE);
    return is_loaded || ph_pager_ensure_open(&heap->pager)
               ? ph_page_cache_read(&heap->counts, offset)
               : NULL;
}

/* Exchanges a count. Clearing one loads no absent page, which would take memory to hold zeroes. */
static bool replace(struct ph_persistent *heap, uint64_t offset, uint32_t count, uint32_t *old) {
    *old = 0;
    if (!count && ph_page_cache_is_absent(&heap->counts, offset / PH_PAGE))
        return true;
    const uint32_t *stored = read_count(heap, offset);
    if (stored)
        *old = *stored;
    return stored && ph_page_cache_write(&heap->counts, offset, &count, sizeof count);
}

/* free and realloc cannot report a failure, so it poisons the heap: no wrong count is committed. */
static uint32_t exchange(const struct ph_backing *backing, const void *block, uint32_t count) {
    struct ph_persistent *heap = ph_persistent_of(backing);
    uint64_t offset;
    uint32_t old = 0;
    if (!find_count(heap->space, block, &offset))
        return 0;
    const int saved_errno = errno;
    ph_lock(heap->pager.lock);
    if (!replace(heap, offset, count, &old))
        ph_persistent_poison(heap);
    ph_unlock(heap->pager.lock);
    errno = saved_errno;
    return old;
}

static void watch_frees(struct ph_persistent *heap) {
    heap->backing.exchange_refcount = exchange;
    heap->backing.watches_frees = true;
}

void ph_counts_start(struct ph_persistent *heap) {
    if (ph_stream_capacity(&heap->pager.header, PH_STREAM_COUNTS))
        watch_frees(heap);
}

static bool add(struct ph_persistent *heap, uint64_t offset, int change, uint64_t *references) {
    struct ph_pager *pager = &heap->pager;
    const uint32_t *stored = read_count(heap, offset);
    if (!stored)
        return false;
    if (change > 0 && *stored == UINT32_MAX)
        return PH_FAIL(&pager->error, EOVERFLOW, "the block has too many references");
    *references = (uint64_t)((int64_t)*stored + 1 + change);
    const uint32_t count = (uint32_t)ph_excess(*references, 1);
    if (count)
        watch_frees(heap);
    return ph_page_cache_write(&heap->counts, offset, &count, sizeof count);
}

bool ph_counts_add(struct ph_persistent *heap, const void *block, int change, uint64_t *references,
                   struct ph_error *error) {
    uint64_t offset;
    if (change && heap->backing.read_only)
        return ph_error_read_only(error);
    ph_heap_restore(heap->space, block);
    const bool is_block = find_count(heap->space, block, &offset);
    ph_lock(heap->pager.lock);
    const bool added =
        is_block ? add(heap, offset, change, references)
                 : ph_persistent_is_healthy(heap) &&
                       PH_FAIL(&heap->pager.error, EINVAL, "no block starts at %p", block);
    return ph_persistent_unlock_pager(heap, added, error);
}

bool ph_counts_clear(struct ph_persistent *heap, size_t first, const struct ph_group *group) {
    uint32_t old;
    for (size_t index = 0; ph_has_refcounts(heap->space) && index < PH_GROUP_SLICES; index++)
        for (size_t word = 0; word < PH_SPAN_WORDS; word++)
            PH_FOR_EACH_BIT (bit, group->live[index][word])
                if (!replace(heap, count_offset(first + index, word * PH_WORD_BITS + bit), 0, &old))
                    return false;
    return true;
}
