#include "lib/persist/pager/stream.h"

#include "lib/base/options.h"
#include "lib/os/core/memory.h"
#include "policies/arithmetic.h"
#include "policies/heap/page_cost.h"

enum {
    /*
     * Long enough to make a call's cost vanish, and short enough to stay in the processor's cache.
     */
    BATCH_PAGES = 256,
    /* For a long run that goes round the kernel's cache, where each call waits for the disk. */
    WIDE_BATCH_PAGES = 1024,
    /*
     * A write of this many is seldom followed by one beside it that the disk could merge it with.
     */
    LONG_WRITE_PAGES = 128,
};

static bool has_room(struct ph_pager *pager, ph_page_id first, size_t count) {
    return ph_index_of(first) + count <= ph_stream_capacity(&pager->header, ph_stream_of(first)) ||
           PH_DAMAGED(pager, "it refers to a page that it does not have");
}

bool ph_stream_read(struct ph_pager *pager, ph_page_id first, size_t count, void *bytes) {
    if (!has_room(pager, first, count))
        return false;
    for (size_t done = 0; done < count;) {
        const struct ph_file_range piece =
            ph_stream_file_range(&pager->header, first + done, count - done);
        const int code = ph_file_read(&pager->disk, piece.offset, (char *)bytes + done * PH_PAGE,
                                      piece.pages * PH_PAGE);
        if (code == ENODATA)
            return PH_FAIL(&pager->error, EBADMSG, "the file has been truncated");
        if (code)
            return ph_pager_fail(pager, code, "read the file");
        done += piece.pages;
    }
    return true;
}

uint64_t ph_stream_hole_at(const struct ph_pager *pager, ph_page_id first, uint64_t count) {
    const struct ph_file_range piece = ph_stream_file_range(&pager->header, first, count);
    return ph_min(piece.pages, ph_file_hole_length(&pager->disk, piece.offset) / PH_PAGE);
}

static void let_readers_in(struct ph_pager *pager) {
    if (pager->lock)
        ph_unlock(pager->lock);
}

static void shut_readers_out(struct ph_pager *pager) {
    if (pager->lock)
        ph_lock(pager->lock);
}

static bool write_bytes(struct ph_pager *pager, uint64_t offset, const void *bytes, size_t size,
                        bool is_unmapped) {
    const bool is_long = size >= (size_t)LONG_WRITE_PAGES * PH_PAGE;
    let_readers_in(pager);
    const int code = is_long && is_unmapped
                         ? ph_file_write_direct(&pager->disk, offset, bytes, size)
                         : ph_file_write(&pager->disk, offset, bytes, size);
    if (!code && is_long && (!is_unmapped || pager->disk.lacks_direct_io))
        ph_file_start_writeback(&pager->disk, offset, size);
    shut_readers_out(pager);
    pager->session.written_bytes += size;
    ph_persist_totals.written_bytes += size;
    return !code || ph_pager_fail(pager, code, "write the file");
}

bool ph_pager_write(struct ph_pager *pager, uint64_t offset, const void *bytes, size_t size) {
    return write_bytes(pager, offset, bytes, size, false);
}

/* The program has these pages in memory, and filling the cache with them too costs most of all. */
static bool is_beyond_heap(const struct ph_pager *pager, ph_page_id page) {
    return ph_stream_of(page) == PH_STREAM_DATA &&
           ph_index_of(page) >= pager->session.state.slices * PH_UNIT_PAGES;
}

bool ph_pager_sync(struct ph_pager *pager, const char *what) {
    pager->syncing = what;
    let_readers_in(pager);
    const int code = ph_file_sync(&pager->disk);
    shut_readers_out(pager);
    if (!code)
        return true;
    pager->session.failure_code = code;
    ph_pager_fail(pager, code, "sync the file");
    ph_print(&pager->error.text, " (%s)", what);
    return false;
}

bool ph_pager_sync_directory(struct ph_pager *pager) {
    pager->syncing = "the directory";
    let_readers_in(pager);
    bool reached;
    const int code = ph_file_sync_directory(&pager->disk, &reached);
    shut_readers_out(pager);
    pager->session.failure_code = code;
    pager->session.name_is_durable = reached && !code;
    return !code || ph_pager_fail(pager, code, "sync the file's directory");
}

bool ph_stream_write(struct ph_pager *pager, ph_page_id first, size_t count, const void *bytes) {
    if (!has_room(pager, first, count))
        return false;
    for (size_t done = 0; done < count;) {
        const struct ph_file_range piece =
            ph_stream_file_range(&pager->header, first + done, count - done);
        if (!write_bytes(pager, piece.offset, (const char *)bytes + done * PH_PAGE,
                         piece.pages * PH_PAGE, is_beyond_heap(pager, first)))
            return false;
        done += piece.pages;
    }
    return true;
}

void ph_stream_punch(struct ph_pager *pager, ph_page_id first, uint64_t count) {
    const uint64_t capacity = ph_stream_capacity(&pager->header, ph_stream_of(first));
    count = ph_min(count, ph_excess(capacity, ph_index_of(first)));
    for (uint64_t done = 0; done < count;) {
        const struct ph_file_range piece =
            ph_stream_file_range(&pager->header, first + done, count - done);
        let_readers_in(pager);
        ph_file_punch_hole(&pager->disk, piece.offset, piece.pages * PH_PAGE);
        shut_readers_out(pager);
        done += piece.pages;
    }
}

bool ph_batch_flush(struct ph_pager *pager) {
    struct ph_write_batch *batch = &pager->batch;
    const size_t count = batch->count;
    batch->count = 0;
    return !count || ph_stream_write(pager, batch->first, count, batch->pages);
}

static bool start_batch(struct ph_write_batch *batch) {
    if (!ph_metadata_reserve(&batch->area, (size_t)BATCH_PAGES * PH_PAGE))
        return false;
    batch->pages = batch->area.data;
    batch->capacity = BATCH_PAGES;
    return true;
}

/*
 * The disk reads our memory piece by piece, and a huge page is one piece. The batch must be
 * empty, and is left without memory if there is not enough.
 */
static void widen_batch(struct ph_write_batch *batch) {
    ph_metadata_unmap(&batch->area);
    if (!ph_metadata_reserve(&batch->area, (size_t)WIDE_BATCH_PAGES * PH_PAGE + PH_CHUNK_SIZE))
        return;
    ph_allow_huge_pages(batch->area.data, batch->area.size,
                        ph_options.huge_pages != PH_HUGE_PAGES_NEVER);
    batch->pages = (char *)ph_round_up((uintptr_t)batch->area.data, PH_CHUNK_SIZE);
    batch->capacity = WIDE_BATCH_PAGES;
}

void *ph_batch_reserve(struct ph_pager *pager, ph_page_id page) {
    struct ph_write_batch *batch = &pager->batch;
    const bool is_full = batch->count && batch->count == batch->capacity;
    if ((is_full || page != batch->first + batch->count) && !ph_batch_flush(pager))
        return NULL;
    if (is_full && batch->capacity == BATCH_PAGES && is_beyond_heap(pager, page))
        widen_batch(batch);
    if (!batch->area.data && !start_batch(batch)) {
        ph_pager_fail_no_memory(pager);
        return NULL;
    }
    if (!batch->count)
        batch->first = page;
    return batch->pages + batch->count * PH_PAGE;
}
