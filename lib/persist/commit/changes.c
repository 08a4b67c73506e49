#include "lib/persist/commit/changes.h"

#include "lib/os/process/sandbox.h"
#include "lib/persist/heap/tables.h"

/* Including a gap of up to this size in the slow query costs less than another system call. */
#define MAX_GAP (16 * PH_KIB)

struct search {
    struct ph_persistent *heap;
    const struct ph_pagemap *pagemap;
    struct ph_range candidates; /* pages that the quick query found, which await the slow one */
    bool from_tracker;          /* the pages found were written since the last search */
    size_t new_bytes;           /* of such pages; otherwise, of those that were not yet pending */
    size_t lost_bytes;          /* of private copies that may be gone */
};

static bool add_pending(void *context, struct ph_range range, bool resident) {
    (void)resident;
    struct search *search = context;
    struct ph_persistent *heap = search->heap;
    const size_t from = ph_page_index(heap, range.from);
    const size_t to = ph_page_index(heap, range.to);
    for (size_t index = from; index < to; index++)
        search->new_bytes +=
            search->from_tracker || !ph_bitset_has(&heap->pending, index) ? PH_PAGE : 0;
    ph_bitset_add(&heap->pending, from, to);
    ph_bitset_add(&heap->cow_pages, from, to);
    return true;
}

/* Makes a page pending that may have changed by losing its private copy, as to MADV_DONTNEED. */
static void note_lost_copy(struct search *search, size_t index) {
    ph_bitset_remove(&search->heap->cow_pages, index);
    ph_bitset_insert(&search->heap->pending, index);
    search->lost_bytes += PH_PAGE;
}

static void note_lost_copies(struct search *search, struct ph_range range) {
    const size_t to = ph_page_index(search->heap, range.to);
    for (size_t index = ph_page_index(search->heap, range.from);
         (index = ph_bitset_next_below(&search->heap->cow_pages, index, to)) < to; index++)
        note_lost_copy(search, index);
}

bool ph_changes_visit(const struct ph_commit_pause *pause, struct ph_range range,
                      enum ph_page_query query, ph_pages_visitor *visit, void *context) {
    const struct ph_pagemap *pagemap = &pause->pages.pagemap;
    return (pagemap->descriptor >= 0 && ph_pagemap_find(pagemap, range, query, visit, context)) ||
           visit(context, range, false);
}

static bool check_candidates(struct search *search) {
    return ph_pagemap_write_protect(search->pagemap, search->candidates,
                                    PH_PAGES_DIRTY_COPIED_OR_ZERO, add_pending, search);
}

static bool add_candidates(void *context, struct ph_range range, bool resident) {
    (void)resident;
    struct search *search = context;
    note_lost_copies(search, range);
    if (range.from - search->candidates.to > MAX_GAP) {
        if (!check_candidates(search))
            return false;
        search->candidates.from = range.from;
    }
    search->candidates.to = range.to;
    return true;
}

static bool end_search(void *context, struct ph_range range, bool resident) {
    (void)context, (void)range, (void)resident;
    return false;
}

/* Finds page tables that have gone, which some kernels do not report. One page tells for each. */
static void find_lost_page_tables(struct search *search) {
    struct ph_persistent *heap = search->heap;
    const size_t table_bytes = ph_page_table_reach();
    for (size_t index = 0; (index = ph_bitset_next(&heap->cow_pages, index)) != PH_NO_BIT;) {
        const uintptr_t page =
            ph_round_down((uintptr_t)ph_page_address(heap, index), ph_page_size());
        const uintptr_t end = ph_round_down(page, table_bytes) + table_bytes;
        if (ph_pagemap_find(search->pagemap, (struct ph_range){page, page + ph_page_size()},
                            PH_PAGES_COPIED_OR_ZERO, end_search, NULL))
            note_lost_copies(search, (struct ph_range){page, end});
        index = ph_page_index(heap, end);
    }
}

/* Asks the write tracker. False if it may have missed writes; it then starts anew, if it can. */
static bool find_dirty(struct search *search) {
    struct ph_persistent *heap = search->heap;
    struct ph_writer_state *writer = &heap->writer;
    const struct ph_pagemap *pagemap = search->pagemap;
    if (writer->settings.untracked || pagemap->descriptor < 0 || ph_sandbox_is_self_imposed())
        return writer->is_tracked = false;
    bool is_complete = writer->is_tracked;
    if (!ph_write_tracker_is_open(&heap->tracker)) {
        is_complete = false;
        if (ph_write_tracker_open(&heap->tracker, pagemap)) {
            writer->settings.untracked = true;
            return writer->is_tracked = false;
        }
        writer->tracker_sees_missing_tables =
            ph_write_tracker_sees_missing_tables(&heap->tracker, pagemap);
    }
    if (!is_complete)
        writer->tracked_slices = 0;
    /* Registering makes pages dirty, so a heap that has grown registers only its new slices. */
    const size_t slices = ph_slice_count(heap->space);
    const struct ph_range range = ph_range_below(heap, slices);
    const struct ph_range added = {ph_range_below(heap, writer->tracked_slices).to, range.to};
    /* The kernel's quick query takes untouched pages for written, so a slow one follows it. */
    search->candidates = (struct ph_range){range.from, range.from};
    writer->is_tracked =
        (added.from == added.to || ph_write_tracker_register(&heap->tracker, added)) &&
        ph_pagemap_find(pagemap, range, PH_PAGES_DIRTY, add_candidates, search) &&
        check_candidates(search);
    if (writer->is_tracked && !writer->tracker_sees_missing_tables)
        find_lost_page_tables(search);
    writer->tracked_slices = writer->is_tracked ? slices : 0;
    return is_complete && writer->is_tracked;
}

bool ph_changes_find(struct ph_commit_pause *pause, size_t *new_bytes) {
    struct ph_persistent *heap = pause->heap;
    const size_t slices = ph_slice_count(heap->space);
    struct search search = {heap, &pause->pages.pagemap, .from_tracker = true};
    if (!ph_bitset_reserve(&heap->pending, slices * PH_UNIT_PAGES) ||
        !ph_bitset_reserve(&heap->cow_pages, slices * PH_UNIT_PAGES) ||
        !ph_bitset_reserve(&heap->base_verified, slices * PH_UNIT_PAGES) ||
        !ph_bitset_reserve(&heap->changed_slices, slices) ||
        !ph_bitset_reserve(&heap->chosen, slices * PH_UNIT_PAGES))
        return ph_error_no_memory(&heap->pager.error);
    /* Memory may have the only sound copy of such a page, which the next commit then logs whole. */
    PH_FOR_EACH_MEMBER (index, &heap->pager.damaged_data)
        if (index < slices * PH_UNIT_PAGES)
            ph_bitset_insert(&heap->pending, index);
    ph_bitset_clear(&heap->pager.damaged_data);
    if (slices && !find_dirty(&search)) {
        /* Without a pagemap every page is pending, so the free ones must be known. */
        if (pause->pages.pagemap.descriptor < 0 && !ph_tables_restore_all(heap))
            return false;
        search.from_tracker = false;
        ph_changes_visit(pause, ph_range_below(heap, slices), PH_PAGES_COPIED_OR_ZERO, add_pending,
                         &search);
        PH_FOR_EACH_MEMBER (index, &heap->cow_pages)
            if (!ph_bitset_has(&heap->pending, index))
                note_lost_copy(&search, index);
    }
    /* A copy that was written, and not lost, is in both counts, so their sum would be too high. */
    *new_bytes = ph_max(search.new_bytes, search.lost_bytes);
    return true;
}

void ph_changes_find_released(struct ph_commit_pause *pause) {
    struct ph_persistent *heap = pause->heap;
    PH_FOR_EACH_MEMBER (slice, &heap->changed_slices) {
        const uintptr_t start = (uintptr_t)ph_slice_address(heap->space, slice);
        struct ph_page_states states;
        if (!ph_page_states_read(pause->pages.pagemap.descriptor,
                                 (struct ph_range){start, start + PH_UNIT}, &states))
            states = (struct ph_page_states){0};
        for (size_t page = 0, index = slice * PH_UNIT_PAGES; page < PH_UNIT_PAGES; page++, index++)
            if (ph_bitset_has(&heap->cow_pages, index) &&
                !(states.own & ph_bit(page * PH_PAGE / ph_page_size())))
                ph_bitset_insert(&heap->pending, index);
    }
}

void ph_changes_clear(struct ph_persistent *heap) {
    ph_bitset_clear(&heap->pending);
    ph_bitset_clear(&heap->changed_slices);
}

const void *ph_changes_read(const struct ph_commit_pause *pause, size_t index, void *buffer) {
    const char *page = ph_page_address(pause->heap, index);
    if (!pause->may_meet_mprotect)
        return page;
    if (ph_page_reader_copy(&pause->pages, buffer, (uintptr_t)page, PH_PAGE) == PH_PAGE)
        return buffer;
    (void)PH_FAIL(&pause->heap->pager.error, EFAULT, "the page at %p cannot be read",
                  (const void *)page);
    return NULL;
}
