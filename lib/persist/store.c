#include "lib/persist/store.h"

#include "lib/persist/checksum.h"
#include "lib/persist/header.h"
#include "lib/persist/history.h"
#include "lib/persist/journal.h"
#include "lib/persist/log.h"
#include "lib/persist/sheets.h"
#include "lib/persist/stream.h"
#include "policies/arithmetic.h"

#include <string.h>

bool ph_trouble_no_memory(struct ph_trouble *trouble) {
    return PH_FAIL(trouble, ENOMEM, "there is no memory for the heap's tables");
}

bool ph_store_lacks_memory(struct ph_store *store) {
    return ph_trouble_no_memory(&store->trouble);
}

bool ph_store_cannot(struct ph_store *store, int error, const char *doing) {
    const char *cause = strerrordesc_np(error);
    return PH_FAIL(&store->trouble, error, "cannot %s: %s", doing, cause ? cause : "unknown error");
}

bool ph_store_cannot_lock(struct ph_store *store, int error) {
    ph_store_cannot(store, error, "lock the file");
    if (error == ENOLCK)
        ph_print(&store->trouble.text,
                 "; where a file system's own locks do not hold, /dev/shm "
                 "must be a tmpfs in which this user can make and open lock files");
    return false;
}

static void start_session(struct ph_store *store) {
    store->session = (struct ph_session){.as_of = PH_LATEST};
    store->catalog.stream = PH_STREAM_CATALOG;
    for (unsigned part = 0; part < PH_PARTS; part++)
        store->sums[part].stream = PH_STREAM_SUMS + part;
}

static bool publish(struct ph_store *store) {
    const int error = ph_disk_publish(&store->disk);
    return error ? ph_store_cannot(store, error, "create the file") : ph_store_sync_name(store);
}

bool ph_store_create(struct ph_store *store, const char *path, uintptr_t address) {
    start_session(store);
    const int error = ph_disk_draft(&store->disk, path);
    const bool created = error ? ph_store_cannot(store, error, "create the file")
                               : ph_header_create(store, address) &&
                                     ph_store_sync(store, "a new file") && publish(store);
    ph_store_close(store);
    return created;
}

static void forget(struct ph_store *store) {
    ph_journal_clear(store);
    ph_history_forget(store);
    for (unsigned part = 0; part < PH_PARTS; part++)
        ph_sheets_forget(&store->sums[part]);
}

/* A log that seems to overrun the file is not damaged if a writer has meanwhile lengthened it. */
bool ph_store_reload(struct ph_store *store) {
    store->session.header_is_ours = store->session.tail_is_clean = false;
    if (!ph_header_read(store))
        return false;
    for (;;) {
        const uint64_t sequence = store->header.sequence;
        forget(store);
        if (ph_log_replay(store))
            return true;
        if (!ph_header_read(store) || store->header.sequence == sequence)
            return false;
    }
}

static bool claim(struct ph_store *store) {
    struct ph_session *session = &store->session;
    int error = ph_disk_prepare_locks(&store->disk, PH_LOCK_READERS);
    if (!error)
        error =
            store->disk.writable
                ? ph_disk_claim(&store->disk, PH_LOCK_WRITER, PH_CLAIM_ALONE, &session->writer)
                : ph_disk_claim(&store->disk, PH_LOCK_READERS, PH_CLAIM_SHARED, &session->reader);
    if (error == EAGAIN)
        return PH_FAIL(&store->trouble, EBUSY,
                       "the file is locked: it is already open for writing");
    return !error || ph_store_cannot_lock(store, error);
}

/* A writer may have copied the file up since a reader opened it, and the log was read from there.
 */
static bool follow_copy_up(struct ph_store *store) {
    const int error = store->disk.keeps_lock_descriptors ? ph_disk_follow_copy_up(&store->disk) : 0;
    return !error || ph_store_cannot(store, error, "open the file");
}

bool ph_store_open(struct ph_store *store, const char *path, bool writable) {
    start_session(store);
    const int error = ph_disk_open(&store->disk, path, writable);
    if (error == EINVAL)
        return PH_FAIL(&store->trouble, error, "it is not a regular file");
    if (error)
        return ph_store_cannot(store, error, "open the file");
    if (!claim(store) || !ph_store_reload(store))
        return false;
    if (!writable)
        return follow_copy_up(store);
    return store->header.units * PH_UNIT <= ph_disk_longest() ||
           ph_store_cannot(store, EFBIG, "write the file under this process's limit");
}

/* A writer keeps the readers' lock file open, and may not be able to make another. */
static void unlock(struct ph_store *store) {
    struct ph_session *session = &store->session;
    const bool was_writer = ph_is_held(&session->writer);
    ph_disk_let_go(&session->pin);
    ph_disk_let_go(&session->reader);
    ph_disk_let_go(&session->writer);
    if (session->as_of != PH_LATEST)
        ph_disk_remove_lock_file(&store->disk, PH_LOCK_SNAPSHOTS + session->as_of);
    if (was_writer)
        ph_disk_remove_lock_file(&store->disk, PH_LOCK_WRITER);
    if (!ph_disk_has_lock_file(&store->disk, PH_LOCK_WRITER))
        ph_disk_remove_lock_file(&store->disk, PH_LOCK_READERS);
}

void ph_store_close(struct ph_store *store) {
    ph_disk_close(&store->disk);
    unlock(store);
    forget(store);
    ph_area_drop(&store->record);
    ph_area_drop(&store->batch.area);
    store->batch.count = 0;
    ph_area_drop(&store->scratch);
}

bool ph_store_regain(struct ph_store *store) {
    const int error = ph_disk_regain(&store->disk);
    return !error || ph_store_cannot(store, error, "open the file again, which the program closed");
}

bool ph_store_locate_at_home(struct ph_store *store, ph_page page, struct ph_version *version) {
    const uint64_t index = ph_index_of(page);
    *version = (struct ph_version){PH_ABSENT, page};
    if (index >= ph_stream_capacity(&store->header, ph_stream_of(page)))
        return true;
    const struct ph_sum_page *sums =
        ph_sheets_view(store, &store->sums[ph_stream_of(page)], index / PH_PAGE_SUMS * PH_PAGE);
    if (sums)
        version->sum = sums->sums[index % PH_PAGE_SUMS];
    return sums;
}

bool ph_store_locate(struct ph_store *store, ph_page page, uint64_t as_of,
                     struct ph_version *version) {
    if (as_of != PH_LATEST) {
        if (!ph_history_index(store))
            return false;
        if (ph_history_find(store, page, as_of, version))
            return true;
    }
    const struct ph_logged *logged = ph_journal_latest(store, page);
    while (logged && logged->transaction > as_of)
        logged = ph_journal_entry(store, logged->previous);
    if (!logged)
        return ph_store_locate_at_home(store, page, version);
    *version = ph_logged_version(logged);
    return true;
}

bool ph_store_check(struct ph_store *store, ph_page page, uint64_t sum, const void *bytes) {
    if (ph_page_sum(bytes, page) == sum)
        return true;
    if (ph_stream_of(page) == PH_STREAM_DATA)
        return PH_DAMAGED(store, "the page at %p fails its checksum",
                          (void *)(store->header.address + ph_index_of(page) * PH_PAGE));
    return PH_DAMAGED(store, "a page of its tables fails its checksum");
}

bool ph_store_fetch(struct ph_store *store, ph_page page, struct ph_version version, void *bytes) {
    if (version.sum == PH_ABSENT) {
        memset(bytes, 0, PH_PAGE);
        return true;
    }
    return ph_stream_read(store, version.place, 1, bytes) &&
           ph_store_check(store, page, version.sum, bytes);
}

bool ph_store_read(struct ph_store *store, ph_page page, uint64_t as_of, void *bytes) {
    struct ph_version version;
    return ph_store_locate(store, page, as_of, &version) &&
           ph_store_fetch(store, page, version, bytes);
}

static bool verify_version(struct ph_store *store, ph_page page, struct ph_version version) {
    return version.sum == PH_ABSENT || ph_store_fetch(store, page, version, store->scratch.data);
}

/* A snapshot's version is the latest, or a relic, or else still in the log or at home. */
bool ph_store_verify_page(struct ph_store *store, ph_page page) {
    struct ph_version latest;
    if (!ph_area_reserve(&store->scratch, PH_PAGE))
        return ph_store_lacks_memory(store);
    if (!ph_store_locate(store, page, PH_LATEST, &latest) || !verify_version(store, page, latest))
        return false;
    if (ph_stream_of(page) == PH_STREAM_CATALOG || !ph_history_differs(store, page))
        return true;
    ph_page checked = latest.place;
    for (size_t index = 0; index < ph_snapshot_count(store); index++) {
        struct ph_version kept;
        if (!ph_store_locate(store, page, ph_snapshot_number(store, index), &kept) ||
            (kept.place != checked && !verify_version(store, page, kept)))
            return false;
        checked = kept.place;
    }
    return true;
}

bool ph_store_verify(struct ph_store *store) {
    /* What is in memory says nothing of what the disk holds now. */
    ph_history_forget(store);
    for (unsigned part = 0; part < PH_PARTS; part++)
        ph_sheets_forget(&store->sums[part]);
    if (!ph_history_index(store))
        return false;
    for (unsigned part = 0; part < PH_PARTS; part++)
        for (uint64_t index = 0; index < ph_stream_capacity(&store->header, part); index++)
            if (!ph_store_verify_page(store, ph_page_in(part, index)))
                return false;
    return true;
}
