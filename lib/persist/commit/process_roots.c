#include "lib/persist/commit/process_roots.h"

#include "lib/heap/thread/thread.h"
#include "lib/os/process/sandbox.h"
#include "lib/os/vm/pointer_filter.h"

struct search {
    struct ph_bitset *held;
    struct ph_pointer_filter filter;
    struct ph_page_reader pages;
};

static void hold(void *context, const size_t *offsets, size_t count) {
    const struct search *search = context;
    for (size_t index = 0; index < count; index++)
        ph_bitset_insert(search->held, offsets[index] / PH_MIN_ALIGNMENT);
}

static void search_bytes(void *context, const char *bytes, size_t size) {
    ph_filter_run(&((struct search *)context)->filter, bytes, size, hold, context);
}

static bool search_range(struct search *search, uintptr_t from, uintptr_t to,
                         enum ph_access access) {
    return from >= to ||
           ph_page_reader_visit(&search->pages, (struct ph_scan_range){from, to, access},
                                search_bytes, search);
}

/* Returns false if some memory could not be read. */
static bool search_memory(struct search *search) {
    /* The scan ranges include the heap's slices that have not been restored, which are no roots. */
    const uintptr_t base = search->filter.base, end = base + search->filter.extent - 1;
    PH_FOR_EACH_ITEM (range, &ph_paused_roots.scan_ranges)
        if (!search_range(search, range->from, ph_min(range->to, base), range->access) ||
            !search_range(search, ph_max(range->from, end), range->to, range->access))
            return false;

    /* Under PHALLOC_PERSIST the primary space has pages that are only in its file. */
    const struct ph_space *space = &ph_primary_space;
    for (struct ph_slice_range slices = {0};
         space->maps_file && ph_next_slice_range(space, ph_is_taken, &slices);) {
        const struct ph_range range = ph_addresses_of(space, slices);
        if (!search_range(search, range.from, range.to, PH_ACCESS_EVERY_PAGE))
            return false;
    }
    return true;
}

/* Returns NULL, or why a root may have been missed. */
static const char *search_all(struct search *search, const struct ph_commit_pause *pause) {
    const char *reason = ph_pause_find_roots(pause->heap->space, &search->pages, false);
    if (reason)
        return reason;
    ph_pause_visit_roots_outside_ranges(pause->heap->space, search_bytes, search);
    if (!search_memory(search))
        return PH_SKIP_UNREADABLE.reason;
    return ph_threads_stayed_stopped(pause) ? NULL : PH_SKIP_ESCAPED.reason;
}

bool ph_find_process_roots(struct ph_commit_pause *pause, struct ph_bitset *held) {
    struct ph_persistent *heap = pause->heap;
    const size_t extent = ph_slice_bytes(ph_slice_count(heap->space));
    if (!ph_bitset_reserve(held, extent / PH_MIN_ALIGNMENT + 1))
        return ph_error_no_memory(&heap->pager.error);
    const char *reason = ph_sandbox_is_self_imposed() ? ph_reason_confined : pause->refusal;
    if (!reason) {
        struct search search = {.held = held};
        /* A pointer just past the last block counts too. */
        ph_filter_init(&search.filter, ph_base(heap->space), extent + 1);
        ph_page_reader_open(&search.pages);
        reason = search_all(&search, pause);
        ph_page_reader_close(&search.pages);
    }
    return !reason || PH_FAIL(&heap->pager.error, EAGAIN,
                              "cannot be sure which blocks the program holds: %s", reason);
}
