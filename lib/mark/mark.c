#include "lib/mark/mark.h"

#include "lib/mark/scan.h"
#include "lib/mark/try_mark.h"
#include "lib/os/core/clock.h"
#include "lib/os/process/marker_process.h"

bool ph_mark_start(struct ph_marker *marker, struct ph_mark_table *table) {
    memset(marker, 0, offsetof(struct ph_marker, pool));
    marker->table = table;
    marker->work = ph_scan_work;
    return ph_workers_start(marker);
}

void ph_mark_prepare(struct ph_marker *marker, const struct ph_page_reader *pages) {
    marker->pages = pages;
    marker->worker_limit = NULL; /* a marker process may have died in the middle of a run */
    ph_filter_init(&marker->filter, ph_base(marker->table->space),
                   ph_slice_bytes(marker->table->slices));
}

void ph_mark_pointer(struct ph_marker *marker, const void *pointer) {
    const size_t offset = ph_filter_offset(&marker->filter, (const char *)&pointer);
    ph_try_mark_offsets(&marker->first, &offset, offset < marker->filter.extent);
}

void ph_mark_bytes(struct ph_marker *marker, const void *bytes, size_t size) {
    ph_scan_bytes(&marker->first, bytes, size);
}

bool ph_mark_range(struct ph_marker *marker, const struct ph_page_reader *pages,
                   struct ph_scan_range range) {
    return ph_scan_root(&marker->first, pages, range) != 0;
}

void ph_mark_contents(struct ph_marker *marker, const void *block) {
    const size_t offset = (uintptr_t)block - marker->filter.base;
    const struct ph_mark_entry *entry = ph_mark_entry(marker->table, offset >> PH_SLICE_SHIFT);
    if (entry->scanned)
        ph_scan_block(&marker->first, offset, ph_mark_entry_size(marker->table, entry));
}

void ph_mark_add_ranges(struct ph_marker *marker, const ph_scan_range_vector *ranges) {
    marker->scan_ranges = ranges;
}

static bool run_within(struct ph_marker *marker, ph_worker_limit *limit) {
    marker->worker_limit = limit;
    const bool finished = ph_workers_run(marker);
    marker->worker_limit = NULL;
    return finished;
}

static size_t limit_by_deadline(const struct ph_marker *marker) {
    return ph_now() < marker->deadline ? SIZE_MAX : 0;
}

bool ph_mark_until(struct ph_marker *marker, uint64_t deadline) {
    marker->deadline = deadline;
    return run_within(marker, deadline == UINT64_MAX ? NULL : limit_by_deadline);
}

static size_t limit_by_budget(const struct ph_marker *marker) {
    (void)marker;
    return ph_marker_process_worker_limit();
}

void ph_mark_in_marker_process(struct ph_marker *marker) {
    while (!run_within(marker, limit_by_budget))
        ph_marker_process_yield();
}

bool ph_mark_finish(struct ph_marker *marker) {
    ph_workers_run(marker);
    return !atomic_load_explicit(&marker->failed, memory_order_relaxed);
}
