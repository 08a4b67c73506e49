#include "lib/mark/mark.h"

#include "lib/mark/scan.h"
#include "lib/mark/try_mark.h"
#include "lib/os/process/marker_process.h"

bool ph_mark_start(struct ph_marker *marker, struct ph_mark_table *table) {
    memset(marker, 0, offsetof(struct ph_marker, pool));
    marker->table = table;
    marker->work = ph_scan_work;
    return ph_workers_start(marker);
}

void ph_mark_prepare(struct ph_marker *marker, const struct ph_page_reader *pages) {
    marker->pages = pages;
    marker->allowance = NULL;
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

struct tally {
    struct ph_worker *worker;
    size_t bytes;
};

static void mark_region_bytes(void *context, const char *bytes, size_t size) {
    struct tally *tally = context;
    tally->bytes += size;
    ph_scan_bytes(tally->worker, bytes, size);
}

size_t ph_mark_range(struct ph_marker *marker, const struct ph_page_reader *pages,
                     struct ph_scan_range region) {
    struct tally tally = {&marker->first, 0};
    if (!ph_page_reader_visit(pages, region, mark_region_bytes, &tally))
        atomic_store_explicit(&marker->failed, true, memory_order_relaxed);
    return tally.bytes;
}

void ph_mark_contents(struct ph_marker *marker, const void *block) {
    const size_t offset = (uintptr_t)block - marker->filter.base;
    const struct ph_mark_entry *entry = ph_mark_entry(marker->table, offset >> PH_SLICE_SHIFT);
    if (entry->scanned)
        ph_scan_block(&marker->first, offset, ph_mark_entry_size(marker->table, entry));
}

void ph_mark_add_ranges(struct ph_marker *marker, const struct ph_buffer *scan_ranges) {
    marker->scan_ranges = scan_ranges;
}

bool ph_mark_while_allowed(struct ph_marker *marker, size_t (*allowance)(void)) {
    marker->allowance = allowance;
    const bool finished = ph_workers_run(marker);
    marker->allowance = NULL;
    return finished;
}

void ph_mark_in_marker_process(struct ph_marker *marker) {
    while (!ph_mark_while_allowed(marker, ph_marker_process_worker_limit))
        ph_marker_process_yield();
}

bool ph_mark_finish(struct ph_marker *marker) {
    ph_workers_run(marker);
    return !atomic_load_explicit(&marker->failed, memory_order_relaxed);
}
