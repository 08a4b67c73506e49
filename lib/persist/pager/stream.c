#include "lib/persist/pager/stream.h"

#include "lib/base/options.h"
#include "lib/os/core/memory.h"
#include "policies/heap/page_cost.h"

enum {
    /* Enough to hide the cost of a system call, and few enough to stay in the CPU's cache. */
    BATCH_PAGES = 256,
    /* For long runs of direct I/O, where each call waits for the disk. */
    WIDE_BATCH_PAGES = 1024,
    /* A write of this many gains nothing by waiting to be merged, so it starts at once. */
    LONG_WRITE_PAGES = 128,
};

/* The first extent is one unit, and each later one is as long as all before it. */
static uint64_t extent_start(size_t extent) {
    return extent ? (uint64_t)PH_UNIT_PAGES / 2 << ph_min(extent, PH_MAX_EXTENTS) : 0;
}

static uint64_t extent_units(size_t extent) {
    return (extent_start(extent + 1) - extent_start(extent)) / PH_UNIT_PAGES;
}

static size_t extent_count(const struct ph_file_header *header, unsigned stream) {
    size_t count = 0;
    while (count < PH_MAX_EXTENTS && header->extents[stream][count])
        count++;
    return count;
}

uint64_t ph_stream_capacity(const struct ph_file_header *header, unsigned stream) {
    return extent_start(extent_count(header, stream));
}

struct ph_file_range ph_stream_file_range(const struct ph_file_header *header, ph_page_id first,
                                          uint64_t count) {
    const uint32_t *units = header->extents[ph_stream_of(first)];
    const uint64_t index = ph_index_of(first);
    size_t extent = index < PH_UNIT_PAGES ? 0 : ph_log2(index / PH_UNIT_PAGES) + 1;
    const uint64_t page = (uint64_t)units[extent] * PH_UNIT_PAGES + index - extent_start(extent);
    while (extent + 1 < PH_MAX_EXTENTS && units[extent + 1] == units[extent] + extent_units(extent))
        extent++;
    count = ph_min(count, extent_start(extent + 1) - index);
    return (struct ph_file_range){.offset = page * PH_PAGE, .pages = count};
}

bool ph_next_file_range(const struct ph_file_header *header, ph_page_id first, uint64_t count,
                        struct ph_file_range *range) {
    const uint64_t done = range->skipped + range->pages;
    if (done < count)
        *range = ph_stream_file_range(header, first + done, count - done);
    range->skipped = done;
    return done < count;
}

bool ph_stream_extend(struct ph_file_header *header, unsigned stream, uint64_t pages) {
    for (size_t extent = extent_count(header, stream); extent_start(extent) < pages; extent++) {
        if (extent == PH_MAX_EXTENTS || header->units + extent_units(extent) > UINT32_MAX)
            return false;
        header->extents[stream][extent] = (uint32_t)header->units;
        header->units += extent_units(extent);
    }
    return true;
}

bool ph_streams_are_valid(const struct ph_file_header *header) {
    const uint32_t *starts = (const uint32_t *)header->extents;
    for (size_t one = 0; one < (size_t)PH_STREAMS * PH_MAX_EXTENTS; one++) {
        if (!starts[one])
            continue;
        const uint64_t end = starts[one] + extent_units(one % PH_MAX_EXTENTS);
        if (end > header->units || (one % PH_MAX_EXTENTS && !starts[one - 1]))
            return false;
        for (size_t other = 0; other < (size_t)PH_STREAMS * PH_MAX_EXTENTS; other++)
            if (other != one && starts[other] >= starts[one] && starts[other] < end)
                return false;
    }
    return true;
}

bool ph_is_valid_length(const struct ph_file_header *header, uint64_t slices) {
    return slices <= PH_MAX_SLICES && slices % PH_GROUP_SLICES == 0 &&
           slices * PH_UNIT_PAGES <= ph_stream_capacity(header, PH_STREAM_DATA);
}

static bool check_capacity(struct ph_pager *pager, ph_page_id first, size_t count) {
    return ph_index_of(first) + count <= ph_stream_capacity(&pager->header, ph_stream_of(first)) ||
           PH_DAMAGED(&pager->error, "it refers to a page that it does not have");
}

bool ph_stream_read(struct ph_pager *pager, ph_page_id first, size_t count, void *bytes) {
    if (!check_capacity(pager, first, count))
        return false;
    PH_FOR_EACH_FILE_RANGE (range, &pager->header, first, count) {
        const int code =
            ph_file_read(&pager->file, range.offset, (char *)bytes + range.skipped * PH_PAGE,
                         range.pages * PH_PAGE);
        if (code == ENODATA)
            return PH_FAIL(&pager->error, EBADMSG, "the file has been truncated");
        if (code)
            return ph_pager_fail(pager, code, "read the file");
    }
    return true;
}

/* Long writes that nobody has mapped use direct I/O: filling the kernel's cache costs the most. */
static bool write_bytes(struct ph_pager *pager, uint64_t offset, const void *bytes, size_t size,
                        bool is_unmapped) {
    const bool is_long = size >= (size_t)LONG_WRITE_PAGES * PH_PAGE;
    ph_pager_unlock(pager);
    const int code = is_long && is_unmapped
                         ? ph_file_write_direct(&pager->file, offset, bytes, size)
                         : ph_file_write(&pager->file, offset, bytes, size);
    if (!code && is_long && (!is_unmapped || pager->file.lacks_direct_io))
        ph_file_start_writeback(&pager->file, offset, size);
    ph_pager_lock(pager);
    pager->session.written_bytes += size;
    ph_persist_totals.written_bytes += size;
    return ph_pager_check(pager, code, "write the file");
}

bool ph_write_header_page(struct ph_pager *pager, unsigned copy, const void *bytes) {
    return write_bytes(pager, (uint64_t)copy * PH_PAGE, bytes, PH_PAGE, false);
}

/* Returns whether the page is data beyond the committed length, which nobody can have mapped. */
static bool is_beyond_end(const struct ph_pager *pager, ph_page_id page) {
    return ph_stream_of(page) == PH_STREAM_DATA &&
           ph_index_of(page) >= pager->session.state.slices * PH_UNIT_PAGES;
}

bool ph_pager_sync(struct ph_pager *pager, const char *purpose) {
    pager->syncing = purpose;
    ph_pager_unlock(pager);
    const int code = ph_file_sync(&pager->file);
    ph_pager_lock(pager);
    if (!code)
        return true;
    pager->session.failure_code = code;
    ph_pager_fail(pager, code, "sync the file");
    ph_print(&pager->error.text, " (%s)", purpose);
    return false;
}

bool ph_pager_sync_directory(struct ph_pager *pager) {
    pager->syncing = "the directory";
    ph_pager_unlock(pager);
    bool reached;
    const int code = ph_file_sync_directory(&pager->file, &reached);
    ph_pager_lock(pager);
    pager->session.failure_code = code;
    pager->session.name_is_durable = reached && !code;
    return ph_pager_check(pager, code, "sync the file's directory");
}

bool ph_stream_write(struct ph_pager *pager, ph_page_id first, size_t count, const void *bytes) {
    if (!check_capacity(pager, first, count))
        return false;
    PH_FOR_EACH_FILE_RANGE (range, &pager->header, first, count)
        if (!write_bytes(pager, range.offset, (const char *)bytes + range.skipped * PH_PAGE,
                         range.pages * PH_PAGE, is_beyond_end(pager, first)))
            return false;
    return true;
}

void ph_stream_punch(struct ph_pager *pager, ph_page_id first, uint64_t count) {
    const uint64_t capacity = ph_stream_capacity(&pager->header, ph_stream_of(first));
    count = ph_min(count, ph_excess(capacity, ph_index_of(first)));
    PH_FOR_EACH_FILE_RANGE (range, &pager->header, first, count) {
        ph_pager_unlock(pager);
        ph_file_punch_hole(&pager->file, range.offset, range.pages * PH_PAGE);
        ph_pager_lock(pager);
    }
}

bool ph_batch_flush(struct ph_pager *pager) {
    struct ph_write_batch *batch = &pager->batch;
    const size_t count = batch->count;
    batch->count = 0;
    return !count || ph_stream_write(pager, batch->first, count, batch->pages);
}

/* Gives an empty batch memory. A wide one gets huge pages, which direct I/O transfers faster. */
static bool allocate_batch(struct ph_write_batch *batch, size_t capacity) {
    const size_t slack = capacity == WIDE_BATCH_PAGES ? PH_CHUNK_SIZE : 0;
    ph_metadata_unmap(&batch->memory);
    if (!ph_metadata_grow(&batch->memory, capacity * PH_PAGE + slack))
        return false;
    if (slack)
        ph_allow_huge_pages(batch->memory.data, batch->memory.size,
                            ph_options.huge_pages != PH_HUGE_PAGES_NEVER);
    batch->pages = (char *)ph_round_up((uintptr_t)batch->memory.data, slack ? slack : PH_PAGE);
    batch->capacity = capacity;
    return true;
}

void *ph_batch_reserve(struct ph_pager *pager, ph_page_id page) {
    struct ph_write_batch *batch = &pager->batch;
    const bool is_full = batch->count && batch->count == batch->capacity;
    if ((is_full || page != batch->first + batch->count) && !ph_batch_flush(pager))
        return NULL;
    if (is_full && batch->capacity == BATCH_PAGES && is_beyond_end(pager, page))
        allocate_batch(batch, WIDE_BATCH_PAGES);
    if (!batch->memory.data && !allocate_batch(batch, BATCH_PAGES)) {
        ph_error_no_memory(&pager->error);
        return NULL;
    }
    if (!batch->count)
        batch->first = page;
    return batch->pages + batch->count * PH_PAGE;
}
