#include "lib/persist/commit/spill.h"

#include "lib/gc/collector.h"
#include "lib/heap/thread/thread.h"
#include "lib/os/vm/footprint.h"
#include "lib/os/vm/pointer_filter.h"
#include "lib/persist/commit/changes.h"
#include "lib/persist/heap/holes.h"
#include "lib/persist/heap/placement.h"
#include "lib/persist/heap/tables.h"
#include "lib/persist/pager/stream.h"
#include "lib/persist/pager/wal_index.h"
#include "policies/persist/checkpoints.h"

#include <string.h>

size_t ph_spill_budget(struct ph_persistent *heap) {
    if (!heap->writer.settings.budget)
        heap->writer.settings.budget = ph_default_budget(ph_memory_limit());
    return heap->writer.settings.budget;
}

static bool add_bytes(void *total, struct ph_range range, bool resident) {
    (void)resident;
    *(size_t *)total += range.to - range.from;
    return true;
}

/* Makes `private_bytes` exact. */
static void measure(struct ph_commit_pause *pause) {
    struct ph_writer_state *writer = &pause->heap->writer;
    writer->private_bytes = 0;
    ph_changes_visit(pause, ph_range_below(pause->heap, ph_slice_count(pause->heap->space)),
                     PH_PAGES_COPIED, add_bytes, &writer->private_bytes);
    writer->unspilled_bytes = ph_min(writer->unspilled_bytes, writer->private_bytes);
}

bool ph_spill_is_due(struct ph_commit_pause *pause, bool is_low_on_memory) {
    struct ph_persistent *heap = pause->heap;
    struct ph_writer_state *writer = &heap->writer;
    size_t budget = ph_spill_budget(heap);
    if (!ph_backs_malloc(heap) && ph_collector_is_started())
        budget = ph_budget_beside_collector(budget);
    const bool may_be_over = ph_excess(writer->private_bytes, writer->unspilled_bytes) > budget;
    if (may_be_over || is_low_on_memory)
        measure(pause);
    /* Spilling starts at half the budget, or every commit would measure a heap just under it. */
    return !writer->cannot_stop &&
           (is_low_on_memory ||
            (may_be_over && writer->private_bytes - writer->unspilled_bytes > budget / 2) ||
            ph_rescans_cost_more(writer->wasted_bytes, writer->private_bytes));
}

/* Keeps the whole of each system page that the range touches. */
static void keep(struct ph_persistent *heap, uintptr_t from, uintptr_t to) {
    ph_bitset_add(&heap->chosen, ph_page_index(heap, ph_round_down(from, ph_page_size())),
                  ph_page_index(heap, ph_round_up(to, ph_page_size())));
}

static bool equals_base(const struct ph_commit_pause *pause, size_t index) {
    char buffer[PH_PAGE], stored[PH_PAGE];
    struct ph_pager *pager = &pause->heap->pager;
    struct ph_page_version version;
    const void *bytes = ph_changes_read(pause, index, buffer);
    return bytes && ph_pager_locate_base(pager, ph_page_in(PH_STREAM_DATA, index), &version) &&
           version.checksum != PH_ABSENT && ph_stream_read(pager, version.location, 1, stored) &&
           memcmp(bytes, stored, PH_PAGE) == 0;
}

/* Chooses to keep the pages that have changed since the commit. */
static bool keep_changed(struct ph_commit_pause *pause) {
    struct ph_persistent *heap = pause->heap;
    size_t new_bytes;
    if (!ph_changes_find(pause, &new_bytes))
        return false;
    ph_bitset_clear(&heap->chosen);
    PH_FOR_EACH_MEMBER (index, &heap->pending) {
        const uintptr_t page = (uintptr_t)ph_page_address(heap, index);
        if (ph_page_is_in_use(heap, index) && !equals_base(pause, index)) {
            keep(heap, page, page + PH_PAGE);
            ph_bitset_insert(&heap->cow_pages, index);
        }
    }
    /* Without a tracker, the next search finds every private copy again. */
    if (!heap->writer.is_tracked)
        ph_bitset_clear(&heap->pending);
    return true;
}

/* Chooses to keep the pages whose base pages are out of date, or that a checkpoint will change. */
static void keep_logged(struct ph_persistent *heap) {
    const struct ph_pager *pager = &heap->pager;
    heap->writer.spill_kept_logged = false;
    PH_FOR_EACH_MEMBER (index, &pager->wal_index.pages[PH_STREAM_DATA]) {
        const ph_page_id page = ph_page_in(PH_STREAM_DATA, index);
        const struct ph_page_version version = ph_wal_index_latest(pager, page)->version;
        const uintptr_t address = (uintptr_t)ph_page_address(heap, index);
        if (index / PH_UNIT_PAGES < ph_slice_count(heap->space) &&
            (version.checksum == PH_ABSENT ? ph_page_is_in_use(heap, index)
                                           : version.location != page)) {
            keep(heap, address, address + PH_PAGE);
            heap->writer.spill_kept_logged = true;
        }
    }
}

struct pointer_search {
    struct ph_persistent *heap;
    struct ph_pointer_filter filter;
};

static void note_pointers(void *found, const size_t *offsets, size_t count) {
    (void)offsets;
    *(bool *)found |= count != 0;
}

static bool has_pointer(const struct pointer_search *search, const void *bytes, size_t size) {
    bool found = false;
    ph_filter_run(&search->filter, bytes, size, note_pointers, &found);
    return found;
}

/*
 * An unaligned pointer may cross two pages, of which one may hold only its zero bytes and be blank.
 */
static bool keep_pointing(void *context, struct ph_range range, bool resident) {
    (void)resident;
    enum { OVERLAP = sizeof(void *) - 1 };
    const struct pointer_search *search = context;
    for (uintptr_t page = range.from; page <= range.to; page += PH_PAGE) {
        const uintptr_t from = ph_max(page - OVERLAP, range.from),
                        to = ph_min(page + OVERLAP, range.to);
        char border[2 * OVERLAP] = {0};
        memcpy(border + OVERLAP - (page - from), (const void *)from, to - from);
        if (has_pointer(search, border, sizeof border))
            keep(search->heap, from, to);
        if (page < range.to && has_pointer(search, (const void *)page, PH_PAGE))
            keep(search->heap, page, page + PH_PAGE);
    }
    return true;
}

static void keep_for_collector(const struct ph_commit_pause *pause, struct ph_range range) {
    struct pointer_search search = {.heap = pause->heap};
    const size_t extent = ph_slice_bytes(ph_slice_count(&ph_primary_space));
    if (ph_backs_malloc(pause->heap) || !extent)
        return;
    ph_filter_init(&search.filter, ph_base(&ph_primary_space), extent);
    ph_changes_visit(pause, range, PH_PAGES_COPIED, keep_pointing, &search);
}

void ph_drop_copies(const struct ph_persistent *heap, size_t from, size_t to) {
    const struct ph_range range = {
        ph_round_up((uintptr_t)ph_page_address(heap, from), ph_page_size()),
        ph_round_down((uintptr_t)ph_page_address(heap, to), ph_page_size())};
    if (range.from >= range.to)
        return;
    /* A page released while protected leaves a marker, which counts as a private copy. */
    if (heap->writer.is_tracked)
        ph_write_tracker_unprotect(&heap->tracker, range);
    ph_release_pages((void *)range.from, range.to - range.from);
}

static void release_all_but_chosen(const struct ph_persistent *heap, size_t from, size_t to) {
    for (size_t end; from < to; from = end + 1) {
        end = ph_min(ph_bitset_next(&heap->chosen, from), to);
        ph_drop_copies(heap, from, end);
    }
}

/* Removes from a set the pages that are about to come from the file again. */
static void forget_all_but_chosen(const struct ph_persistent *heap, struct ph_bitset *pages,
                                  size_t from, size_t to) {
    for (size_t index = from; (index = ph_bitset_next_below(pages, index, to)) < to; index++)
        if (!ph_bitset_has(&heap->chosen, index))
            ph_bitset_remove(pages, index);
}

/* Maps the file over a range of pages, and copies the chosen ones back on top of it. */
static bool map_file_over(struct ph_persistent *heap, size_t from, size_t to) {
    ph_vector_clear(&heap->staged_pages);
    for (size_t index = from; (index = ph_bitset_next(&heap->chosen, index)) < to; index++)
        if (!ph_vector_append(&heap->staged_pages, (void *)ph_page_address(heap, index), 1))
            return false;
    size_t count = to - from;
    const int code = ph_placement_map(heap, ph_base(heap->space), from, &count, true);
    ph_holes_cover(heap, from, from + count);
    const struct ph_page_copy *saved = heap->staged_pages.items;
    for (size_t index = from; (index = ph_bitset_next(&heap->chosen, index)) < to; index++)
        memcpy(ph_page_address(heap, index), saved++, PH_PAGE);
    heap->writer.tracked_slices = 0;
    return !code;
}

/* Lists the mappings to spill. Pages that the program has protected or replaced are left out. */
static bool list_mappings(struct ph_persistent *heap, size_t slices) {
    ph_vector_clear(&heap->mappings);
    if (ph_find_private_mappings(&heap->mappings, ph_range_below(heap, slices)))
        return true;
    ph_vector_clear(&heap->mappings);
    const struct ph_range of_file = ph_range_below(heap, heap->backing.file_end);
    const struct ph_private_mapping expected[] = {
        {of_file, true}, {{of_file.to, ph_range_below(heap, slices).to}, false}};
    return !ph_backs_malloc(heap) && ph_vector_append(&heap->mappings, expected, 2);
}

bool ph_spill(struct ph_commit_pause *pause, void *unused) {
    (void)unused;
    struct ph_persistent *heap = pause->heap;
    const size_t slices = heap->pager.session.state.slices;
    if (!ph_threads_stayed_stopped(pause) || !keep_changed(pause) || !list_mappings(heap, slices))
        return true;
    keep_logged(heap);
    PH_FOR_EACH_ITEM (mapping, &heap->mappings)
        keep_for_collector(pause, mapping->range);
    if (heap->pager.session.unpunched_pages)
        ph_holes_punch(heap);
    bool is_mapped = true;
    PH_FOR_EACH_ITEM (mapping, &heap->mappings) {
        if (!(is_mapped &= ph_threads_stayed_stopped(pause)))
            break;
        const size_t from = ph_page_index(heap, mapping->range.from);
        const size_t to = ph_page_index(heap, mapping->range.to);
        forget_all_but_chosen(heap, &heap->cow_pages, from, to);
        forget_all_but_chosen(heap, &heap->base_verified, from, to);
        if (mapping->is_file_backed && !heap->avoids_holes)
            release_all_but_chosen(heap, from, to);
        else
            is_mapped = map_file_over(heap, from, to);
    }
    if (is_mapped)
        heap->backing.file_end = (ph_slice)ph_max(heap->backing.file_end, slices);
    ph_vector_free(&heap->staged_pages);
    measure(pause);
    heap->writer.unspilled_bytes = heap->writer.private_bytes;
    heap->writer.wasted_bytes = 0;
    heap->writer.spills++;
    return true;
}
