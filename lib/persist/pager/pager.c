#include "lib/persist/pager/pager.h"

#include "lib/persist/pager/checksum.h"
#include "lib/persist/pager/double_write.h"
#include "lib/persist/pager/header.h"
#include "lib/persist/pager/history.h"
#include "lib/persist/pager/readers.h"
#include "lib/persist/pager/stream.h"
#include "lib/persist/pager/wal.h"

#include <string.h>

struct ph_output *ph_error_begin(struct ph_error *error, int code) {
    *error = (struct ph_error){code, {.descriptor = -1}};
    return &error->text;
}

bool ph_error_read_only(struct ph_error *error) {
    return PH_FAIL(error, EROFS, "the heap is read-only");
}

bool ph_error_no_memory(struct ph_error *error) {
    return PH_FAIL(error, ENOMEM, "there is no memory for the heap's tables");
}

bool ph_pager_fail(struct ph_pager *pager, int code, const char *action) {
    const char *cause = strerrordesc_np(code);
    return PH_FAIL(&pager->error, code, "cannot %s: %s", action, cause ? cause : "unknown error");
}

bool ph_pager_fail_lock(struct ph_pager *pager, int code) {
    ph_pager_fail(pager, code, "lock the file");
    if (code == ENOLCK)
        ph_print(&pager->error.text,
                 "; where a file system's own locks do not hold, /dev/shm "
                 "must be a tmpfs in which this user can make and open lock files");
    return false;
}

static void start_session(struct ph_pager *pager) {
    pager->session = (struct ph_session){.as_of = PH_LATEST};
    ph_page_cache_init(&pager->catalog, pager, PH_STREAM_CATALOG);
    for (unsigned stream = 0; stream < PH_CONTENT_STREAMS; stream++)
        ph_page_cache_init(&pager->checksums[stream], pager, PH_STREAM_CHECKSUMS + stream);
}

bool ph_pager_create(struct ph_pager *pager, const char *path, uintptr_t address) {
    const char *action = "create the file";
    start_session(pager);
    const bool created =
        ph_pager_check(pager, ph_file_create_temporary(&pager->file, path), action) &&
        ph_header_create(pager, address) && ph_pager_sync(pager, "a new file") &&
        ph_pager_check(pager, ph_file_publish(&pager->file), action) &&
        ph_pager_sync_directory(pager);
    ph_pager_close(pager);
    return created;
}

void ph_pager_clear_caches(struct ph_pager *pager) {
    ph_history_unload(pager);
    for (unsigned stream = 0; stream < PH_CONTENT_STREAMS; stream++)
        ph_page_cache_clear(&pager->checksums[stream]);
}

/* Retries if the header changes: a WAL seems to overrun the file if a writer has just grown it. */
bool ph_pager_reload(struct ph_pager *pager) {
    pager->session.header_is_durable = pager->session.wal_tail_is_clean = false;
    if (!ph_header_read(pager))
        return false;
    for (;;) {
        const uint64_t sequence = pager->header.sequence;
        ph_pager_clear_caches(pager);
        if (ph_wal_recover(pager))
            return true;
        if (!ph_header_read(pager) || pager->header.sequence == sequence)
            return false;
    }
}

static bool lock_file(struct ph_pager *pager) {
    const struct ph_file *file = &pager->file;
    int code = ph_file_prepare_locks(&pager->file, PH_LOCK_READERS);
    if (!code && file->writable)
        code = ph_file_lock_acquire(file, PH_LOCK_WRITER, PH_FILE_LOCK_EXCLUSIVE,
                                    &pager->session.writer);
    else if (!code)
        return ph_readers_join(pager);
    if (code == EAGAIN)
        return PH_FAIL(&pager->error, EBUSY, "the file is locked: it is already open for writing");
    return !code || ph_pager_fail_lock(pager, code);
}

bool ph_pager_open(struct ph_pager *pager, const char *path, bool writable) {
    start_session(pager);
    const int code = ph_file_open(&pager->file, path, writable);
    if (code == EINVAL)
        return PH_FAIL(&pager->error, code, "it is not a regular file");
    if (!ph_pager_check(pager, code, "open the file"))
        return false;
    if (!ph_metadata_grow(&pager->scratch, (size_t)2 * PH_PAGE) ||
        !ph_metadata_grow(&pager->record, (size_t)(1 + PH_WAL_RECORD_ENTRIES) * PH_PAGE))
        return ph_error_no_memory(&pager->error);
    if (!lock_file(pager))
        return false;
    if (writable)
        ph_file_clear_old_error(&pager->file);
    if (!ph_pager_reload(pager))
        return false;
    /* On overlayfs, a writer may have copied the file up since this reader opened it. */
    if (!writable)
        return !pager->file.keeps_lock_descriptors ||
               ph_pager_check(pager, ph_file_follow_copy_up(&pager->file), "open the file");
    return pager->header.units * PH_UNIT <= ph_file_size_limit() ||
           ph_pager_fail(pager, EFBIG, "write the file under this process's limit");
}

static void unlock_file(struct ph_pager *pager) {
    struct ph_session *session = &pager->session;
    const bool was_writer = ph_file_lock_is_held(&session->writer);
    ph_file_lock_release(&session->snapshot);
    ph_file_lock_release(&session->reader);
    ph_file_lock_release(&session->writer);
    if (session->as_of != PH_LATEST)
        ph_file_remove_lock_file(&pager->file, PH_LOCK_SNAPSHOTS + session->as_of);
    if (was_writer)
        ph_file_remove_lock_file(&pager->file, PH_LOCK_WRITER);
    /* A writer keeps the readers' lock files open, and may not be able to make others. */
    if (!ph_file_has_lock_file(&pager->file, PH_LOCK_WRITER)) {
        ph_file_remove_lock_file(&pager->file, ph_readers_lock(0));
        ph_file_remove_lock_file(&pager->file, ph_readers_lock(1));
    }
}

void ph_pager_close(struct ph_pager *pager) {
    ph_file_close(&pager->file);
    unlock_file(pager);
    ph_wal_index_drop_through(pager, PH_LATEST);
    ph_pager_clear_caches(pager);
    ph_bitset_drop(&pager->damaged_data);
    ph_metadata_unmap(&pager->record);
    ph_metadata_unmap(&pager->batch.memory);
    pager->batch.count = 0;
    ph_metadata_unmap(&pager->scratch);
}

bool ph_pager_ensure_open(struct ph_pager *pager) {
    return ph_pager_check(pager, ph_file_ensure_open(&pager->file),
                          "open the file again, which the program closed");
}

bool ph_pager_locate_base(struct ph_pager *pager, ph_page_id page,
                          struct ph_page_version *version) {
    const uint64_t index = ph_index_of(page);
    *version = (struct ph_page_version){PH_ABSENT, page};
    if (index >= ph_stream_capacity(&pager->header, ph_stream_of(page)))
        return true;
    const struct ph_checksum_page *checksums = ph_page_cache_read(
        &pager->checksums[ph_stream_of(page)], index / PH_CHECKSUMS_PER_PAGE * PH_PAGE);
    if (checksums)
        version->checksum = checksums->checksums[index % PH_CHECKSUMS_PER_PAGE];
    return checksums;
}

bool ph_pager_locate(struct ph_pager *pager, ph_page_id page, uint64_t as_of,
                     struct ph_page_version *version) {
    ph_pager_assert_locked(pager);
    if (as_of != PH_LATEST) {
        if (!ph_history_load(pager))
            return false;
        if (ph_history_find(pager, page, as_of, version))
            return true;
    }
    const struct ph_wal_index_entry *entry = ph_wal_index_find(pager, page, as_of);
    if (!entry)
        return ph_pager_locate_base(pager, page, version);
    *version = entry->version;
    return true;
}

bool ph_pager_fail_page(struct ph_pager *pager, ph_page_id page) {
    if (ph_stream_of(page) == PH_STREAM_DATA)
        return PH_DAMAGED(&pager->error, "the page at %p fails its checksum",
                          (void *)(pager->header.address + ph_index_of(page) * PH_PAGE));
    return PH_DAMAGED(&pager->error, "a page of its tables fails its checksum");
}

bool ph_pager_check_page(struct ph_pager *pager, ph_page_id page, uint64_t checksum,
                         const void *bytes) {
    return ph_page_checksum(bytes, page) == checksum || ph_pager_fail_page(pager, page);
}

/*
 * A base page that a crash has garbled or made unreadable is in the double-write area. If it is
 * not, another process may have repaired it from there in the meantime, and so it is read once
 * more.
 */
bool ph_pager_rebuild(struct ph_pager *pager, ph_page_id page, struct ph_page_version version,
                      void *bytes, struct ph_rebuilt *rebuilt) {
    const struct ph_difference_chain chain = ph_wal_index_chain(pager, page, version);
    *rebuilt = (struct ph_rebuilt){false, chain.start == page, chain.count};
    const bool may_be_garbled = rebuilt->is_from_base && chain.count;
    for (bool is_last_try = !may_be_garbled, is_read = false;; is_last_try = true) {
        if (may_be_garbled && is_last_try && !ph_double_write_find(pager, page, bytes, &is_read))
            return false;
        if (is_read || ph_stream_read(pager, chain.start, 1, bytes)) {
            ph_wal_index_apply(pager, chain, bytes);
            rebuilt->is_intact = ph_page_checksum(bytes, page) == version.checksum;
            if (rebuilt->is_intact || is_last_try)
                return true;
        } else if (is_last_try) {
            return false;
        }
    }
}

bool ph_pager_read_version(struct ph_pager *pager, ph_page_id page, struct ph_page_version version,
                           void *bytes) {
    if (version.checksum == PH_ABSENT) {
        memset(bytes, 0, PH_PAGE);
        return true;
    }
    struct ph_rebuilt rebuilt;
    return ph_pager_rebuild(pager, page, version, bytes, &rebuilt) &&
           (rebuilt.is_intact || ph_pager_fail_page(pager, page));
}

bool ph_pager_read(struct ph_pager *pager, ph_page_id page, uint64_t as_of, void *bytes) {
    struct ph_page_version version;
    return ph_pager_locate(pager, page, as_of, &version) &&
           ph_pager_read_version(pager, page, version, bytes);
}

static bool verify_version(struct ph_pager *pager, ph_page_id page,
                           struct ph_page_version version) {
    return version.checksum == PH_ABSENT ||
           ph_pager_read_version(pager, page, version, pager->scratch.data);
}

bool ph_pager_verify_page(struct ph_pager *pager, ph_page_id page) {
    struct ph_page_version latest;
    if (!ph_pager_locate(pager, page, PH_LATEST, &latest) || !verify_version(pager, page, latest))
        return false;
    if (ph_stream_of(page) == PH_STREAM_CATALOG || !ph_history_differs(pager, page))
        return true;
    ph_page_id checked = latest.location;
    for (size_t index = 0; index < ph_snapshot_count(pager); index++) {
        struct ph_page_version old;
        if (!ph_pager_locate(pager, page, ph_snapshot_number(pager, index), &old) ||
            (old.location != checked && !verify_version(pager, page, old)))
            return false;
        checked = old.location;
    }
    return true;
}

bool ph_pager_verify(struct ph_pager *pager) {
    ph_pager_clear_caches(pager); /* they say nothing of what the disk holds now */
    if (!ph_history_load(pager))
        return false;
    PH_FOR_EACH_PAGE (page, &pager->header, PH_CONTENT_STREAMS)
        if (!ph_pager_verify_page(pager, page))
            return false;
    return true;
}
