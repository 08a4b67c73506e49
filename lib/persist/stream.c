#include "lib/persist/stream.h"

#include "lib/base/options.h"
#include "lib/os/memory.h"
#include "policies/arithmetic.h"
#include "policies/page_cost.h"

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

static bool has_room(struct ph_store *store, ph_page first, size_t count) {
    return ph_index_of(first) + count <= ph_stream_capacity(&store->header, ph_stream_of(first)) ||
           PH_DAMAGED(store, "it refers to a page that it does not have");
}

bool ph_stream_read(struct ph_store *store, ph_page first, size_t count, void *bytes) {
    if (!has_room(store, first, count))
        return false;
    for (size_t done = 0; done < count;) {
        const struct ph_piece piece = ph_stream_piece(&store->header, first + done, count - done);
        const int error = ph_disk_read(&store->disk, piece.offset, (char *)bytes + done * PH_PAGE,
                                       piece.pages * PH_PAGE);
        if (error == ENODATA)
            return PH_FAIL(&store->trouble, EBADMSG, "the file has been truncated");
        if (error)
            return ph_store_cannot(store, error, "read the file");
        done += piece.pages;
    }
    return true;
}

uint64_t ph_stream_hole_at(const struct ph_store *store, ph_page first, uint64_t count) {
    const struct ph_piece piece = ph_stream_piece(&store->header, first, count);
    return ph_min(piece.pages, ph_disk_hole_at(&store->disk, piece.offset) / PH_PAGE);
}

static void let_readers_in(struct ph_store *store) {
    if (store->lock)
        ph_unlock(store->lock);
}

static void shut_readers_out(struct ph_store *store) {
    if (store->lock)
        ph_lock(store->lock);
}

static bool write_bytes(struct ph_store *store, uint64_t offset, const void *bytes, size_t size,
                        bool is_unmapped) {
    const bool is_long = size >= (size_t)LONG_WRITE_PAGES * PH_PAGE;
    let_readers_in(store);
    const int error = is_long && is_unmapped
                          ? ph_disk_write_uncached(&store->disk, offset, bytes, size)
                          : ph_disk_write(&store->disk, offset, bytes, size);
    if (!error && is_long && (!is_unmapped || store->disk.must_cache))
        ph_disk_hurry(&store->disk, offset, size);
    shut_readers_out(store);
    store->session.written_bytes += size;
    ph_persist_totals.written_bytes += size;
    return !error || ph_store_cannot(store, error, "write the file");
}

bool ph_store_write(struct ph_store *store, uint64_t offset, const void *bytes, size_t size) {
    return write_bytes(store, offset, bytes, size, false);
}

/* The program has these pages in memory, and filling the cache with them too costs most of all. */
static bool is_beyond_heap(const struct ph_store *store, ph_page page) {
    return ph_stream_of(page) == PH_STREAM_DATA &&
           ph_index_of(page) >= store->session.state.slots * PH_UNIT_PAGES;
}

bool ph_store_sync(struct ph_store *store, const char *what) {
    store->syncing = what;
    let_readers_in(store);
    const int error = ph_disk_sync(&store->disk);
    shut_readers_out(store);
    if (!error)
        return true;
    store->session.broken = error;
    ph_store_cannot(store, error, "sync the file");
    ph_print(&store->trouble.text, " (%s)", what);
    return false;
}

bool ph_store_sync_name(struct ph_store *store) {
    store->syncing = "the directory";
    let_readers_in(store);
    bool reached;
    const int error = ph_disk_sync_directory(&store->disk, &reached);
    shut_readers_out(store);
    store->session.broken = error;
    store->session.name_is_durable = reached && !error;
    return !error || ph_store_cannot(store, error, "sync the file's directory");
}

bool ph_stream_write(struct ph_store *store, ph_page first, size_t count, const void *bytes) {
    if (!has_room(store, first, count))
        return false;
    for (size_t done = 0; done < count;) {
        const struct ph_piece piece = ph_stream_piece(&store->header, first + done, count - done);
        if (!write_bytes(store, piece.offset, (const char *)bytes + done * PH_PAGE,
                         piece.pages * PH_PAGE, is_beyond_heap(store, first)))
            return false;
        done += piece.pages;
    }
    return true;
}

void ph_stream_punch(struct ph_store *store, ph_page first, uint64_t count) {
    const uint64_t capacity = ph_stream_capacity(&store->header, ph_stream_of(first));
    count = ph_min(count, ph_excess(capacity, ph_index_of(first)));
    for (uint64_t done = 0; done < count;) {
        const struct ph_piece piece = ph_stream_piece(&store->header, first + done, count - done);
        let_readers_in(store);
        ph_disk_punch(&store->disk, piece.offset, piece.pages * PH_PAGE);
        shut_readers_out(store);
        done += piece.pages;
    }
}

bool ph_batch_flush(struct ph_store *store) {
    struct ph_batch *batch = &store->batch;
    const size_t count = batch->count;
    batch->count = 0;
    return !count || ph_stream_write(store, batch->first, count, batch->pages);
}

static bool start_batch(struct ph_batch *batch) {
    if (!ph_area_reserve(&batch->area, (size_t)BATCH_PAGES * PH_PAGE))
        return false;
    batch->pages = batch->area.data;
    batch->capacity = BATCH_PAGES;
    return true;
}

/*
 * The disk reads our memory piece by piece, and a huge page is one piece. The batch must be
 * empty, and is left without memory if there is not enough.
 */
static void widen_batch(struct ph_batch *batch) {
    ph_area_drop(&batch->area);
    if (!ph_area_reserve(&batch->area, (size_t)WIDE_BATCH_PAGES * PH_PAGE + PH_CHUNK_SIZE))
        return;
    ph_allow_huge_pages(batch->area.data, batch->area.size,
                        ph_options.huge_pages != PH_HUGE_PAGES_NEVER);
    batch->pages = (char *)ph_round_up((uintptr_t)batch->area.data, PH_CHUNK_SIZE);
    batch->capacity = WIDE_BATCH_PAGES;
}

void *ph_batch_room(struct ph_store *store, ph_page page) {
    struct ph_batch *batch = &store->batch;
    const bool is_full = batch->count && batch->count == batch->capacity;
    if ((is_full || page != batch->first + batch->count) && !ph_batch_flush(store))
        return NULL;
    if (is_full && batch->capacity == BATCH_PAGES && is_beyond_heap(store, page))
        widen_batch(batch);
    if (!batch->area.data && !start_batch(batch)) {
        ph_store_lacks_memory(store);
        return NULL;
    }
    if (!batch->count)
        batch->first = page;
    return batch->pages + batch->count * PH_PAGE;
}
