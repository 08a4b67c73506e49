#include "lib/persist/pager/wal.h"

#include "lib/os/core/clock.h"
#include "lib/persist/pager/checksum.h"
#include "lib/persist/pager/header.h"
#include "lib/persist/pager/page_cache.h"
#include "lib/persist/pager/stream.h"
#include "lib/persist/pager/wal_index.h"

#include <string.h>

enum {
    /* Beyond this many new pages, writing them once is worth a second sync. */
    NEW_PAGES_TO_LOG = 64,
    /*
     * A sync of blocks that the file did not have before must also wait for the file system's own
     * journal. So short records are written over zeroes, which are laid down this far ahead.
     */
    MAX_RESERVED_PAGES = 256,
    SHORT_RECORD_PAGES = 16,
};

static ph_page_id log_page(uint64_t position) {
    return ph_page_in(PH_STREAM_WAL, position);
}

static bool write_zeroes(struct ph_pager *pager, uint64_t from, uint64_t to) {
    if (!ph_pager_reserve(pager, PH_STREAM_WAL, to))
        return false;
    for (uint64_t position = from; position < to; position++) {
        void *room = ph_batch_reserve(pager, log_page(position));
        if (!room)
            return false;
        memset(room, 0, PH_PAGE);
        ph_batch_add(pager);
    }
    return ph_batch_flush(pager);
}

/*
 * A transaction that failed, or was cut short, may have left its head at the log's end. If the next
 * one wrote the same contents after it and then crashed, the first would come to life.
 */
static bool clean_tail(struct ph_pager *pager) {
    struct ph_session *session = &pager->session;
    session->tail_is_clean = write_zeroes(pager, session->wal_end, session->wal_end + 1) &&
                             ph_pager_sync(pager, "the end of the log");
    return session->tail_is_clean;
}

/* Without a lock file in common, another writer can open the file once our descriptor is closed. */
static bool is_still_the_writer(struct ph_pager *pager) {
    const int code = ph_file_lock_renew(&pager->disk, &pager->session.writer);
    if (code == EAGAIN)
        return PH_FAIL(&pager->error, EBUSY,
                       "the file is locked: another process has opened it for writing since the "
                       "program closed its descriptors");
    return code ? ph_pager_fail_lock(pager, code) : ph_header_is_current(pager);
}

bool ph_wal_may_write(struct ph_pager *pager) {
    if (pager->session.failure_code) {
        if (pager->session.failure_code == EBADMSG)
            return PH_DAMAGED(pager, "a checkpoint has met a page that fails its checksum");
        ph_pager_fail(pager, pager->session.failure_code, "go on after an earlier failure");
        ph_print(&pager->error.text, "; close the heap and open it again");
        return false;
    }
    if (!ph_file_lock_is_held(&pager->session.writer))
        return PH_FAIL(&pager->error, EROFS, "the heap is read-only");
    return !pager->disk.keeps_lock_descriptors || is_still_the_writer(pager);
}

/* What the last writer left, even the file's name, may be in the kernel's cache only. */
static bool settle(struct ph_pager *pager) {
    return (pager->session.name_is_durable || ph_pager_sync_directory(pager)) &&
           (pager->session.header_is_ours || ph_header_rewrite(pager)) &&
           (pager->session.tail_is_clean || clean_tail(pager));
}

bool ph_wal_begin(struct ph_pager *pager) {
    pager->attempt = (struct ph_transaction){
        .number = ph_unique_number(),
        .position = pager->session.wal_end,
        .first_entry = ph_wal_index_count(pager),
    };
    pager->batch.count = 0;
    struct ph_wal_record *head = ph_wal_may_write(pager) ? ph_wal_record_buffer(pager) : NULL;
    if (head)
        memset(head, 0, sizeof *head);
    return head && settle(pager);
}

static bool write_record(struct ph_pager *pager, struct ph_file_state state, bool is_last) {
    struct ph_session *session = &pager->session;
    struct ph_transaction *attempt = &pager->attempt;
    struct ph_wal_record *head = pager->record.data;
    const size_t pages = 1 + attempt->contents;
    const uint64_t end = attempt->position + pages;
    if (end + PH_WAL_RECORD_ENTRIES > UINT32_MAX)
        return ph_pager_fail(pager, EFBIG, "lengthen the log");
    if (is_last && pages <= SHORT_RECORD_PAGES && end > session->wal_allocated) {
        const uint64_t ahead = end + ph_min(end, MAX_RESERVED_PAGES);
        /* On a disk that is nearly full, the record alone may still fit. */
        if (write_zeroes(pager, end, ahead))
            session->wal_allocated = ahead;
        else if (session->failure_code)
            return false;
    }
    head->epoch = pager->header.epoch;
    head->attempt = attempt->number;
    head->state = state;
    head->is_last = is_last;
    ph_embed_checksum(head, attempt->position);
    attempt->wrote_log = true;
    if (!ph_pager_reserve(pager, PH_STREAM_WAL, end) ||
        !ph_stream_write(pager, log_page(attempt->position), pages, head))
        return false;
    session->wal_allocated = ph_max(session->wal_allocated, end);
    attempt->position = end;
    attempt->contents = 0;
    memset(head, 0, sizeof *head);
    return true;
}

static struct ph_file_state next_state(const struct ph_pager *pager) {
    struct ph_file_state state = pager->session.state;
    state.transaction++;
    return state;
}

static bool add_entry(struct ph_pager *pager, ph_page_id page, uint64_t checksum, bool at_home) {
    struct ph_transaction *attempt = &pager->attempt;
    struct ph_wal_record *head = pager->record.data;
    struct ph_wal_index_entry logged = {page, checksum, next_state(pager).transaction, 0, 0};
    if (checksum != PH_ABSENT && !at_home)
        logged.location = (uint32_t)(attempt->position + ++attempt->contents);
    head->entries[head->count++] =
        (struct ph_wal_entry){page | (at_home ? PH_WRITTEN_TO_BASE : 0), checksum};
    attempt->changes_heap |= ph_stream_of(page) < PH_STREAM_CATALOG;
    return ph_wal_index_add(pager, logged) &&
           ph_pager_reserve(pager, ph_stream_of(page), ph_index_of(page) + 1) &&
           (head->count < PH_WAL_RECORD_ENTRIES || write_record(pager, next_state(pager), false));
}

/* Equal checksums only say where to look. A stored page that cannot be read is worth replacing. */
static bool is_stored(struct ph_pager *pager, struct ph_page_version old, uint64_t checksum,
                      const void *bytes) {
    return checksum == old.checksum && ph_metadata_reserve(&pager->scratch, PH_PAGE) &&
           ph_stream_read(pager, old.location, 1, pager->scratch.data) &&
           memcmp(pager->scratch.data, bytes, PH_PAGE) == 0;
}

/* No commit, snapshot or reader has any use for what is at the home of such a page. */
static bool goes_home(struct ph_pager *pager, ph_page_id page, struct ph_page_version old) {
    return ph_stream_of(page) == PH_STREAM_DATA && old.checksum == PH_ABSENT &&
           !ph_wal_index_latest(pager, page) && ++pager->attempt.new_pages > NEW_PAGES_TO_LOG;
}

bool ph_wal_put(struct ph_pager *pager, ph_page_id page, const void *bytes) {
    struct ph_page_version old = {PH_ABSENT, page};
    if (ph_stream_of(page) < PH_CONTENT_STREAMS && !ph_pager_locate(pager, page, PH_LATEST, &old))
        return false;
    if (!bytes)
        return old.checksum == PH_ABSENT || add_entry(pager, page, PH_ABSENT, false);

    const bool at_home = goes_home(pager, page, old);
    void *copy = at_home ? ph_batch_reserve(pager, page)
                         : (char *)pager->record.data + (1 + pager->attempt.contents) * PH_PAGE;
    if (!copy)
        return false;
    const uint64_t checksum = ph_page_copy_and_checksum(copy, bytes, page);
    if (is_stored(pager, old, checksum, copy))
        return true;
    if (at_home) {
        ph_batch_add(pager);
        pager->attempt.wrote_outside = true;
    }
    return add_entry(pager, page, checksum, at_home);
}

bool ph_wal_put_table(struct ph_pager *pager, ph_page_id page, const void *bytes) {
    return ph_wal_put(pager, page, ph_is_zero_page(bytes) ? NULL : bytes);
}

bool ph_wal_put_dirty(struct ph_pager *pager, const struct ph_page_cache *sheets) {
    PH_FOR_EACH_MEMBER (index, &sheets->changed)
        if (!ph_wal_put_table(pager, ph_page_in(sheets->stream, index),
                              ph_cached_page(sheets, index)))
            return false;
    return true;
}

static bool finish(struct ph_pager *pager, uint64_t slices) {
    struct ph_session *session = &pager->session;
    const struct ph_transaction *attempt = &pager->attempt;
    if (ph_wal_index_count(pager) == attempt->first_entry)
        return true;
    struct ph_file_state state = next_state(pager);
    if (attempt->changes_heap)
        state = (struct ph_file_state){state.transaction, state.transaction, slices,
                                       ph_calendar_time()};
    if (!ph_batch_flush(pager) ||
        !ph_pager_reserve(pager, PH_STREAM_DATA, state.slices * PH_UNIT_PAGES) ||
        (attempt->wrote_outside && !ph_pager_sync(pager, "pages outside the log")) ||
        !write_record(pager, state, true) || !ph_pager_sync(pager, "the log"))
        return false;
    ph_wal_index_accept(pager, attempt->first_entry);
    session->state = state;
    session->wal_end = attempt->position;
    return true;
}

bool ph_wal_end(struct ph_pager *pager, bool wanted, uint64_t slices) {
    if (wanted && finish(pager, slices))
        return true;
    ph_wal_index_retract(pager, pager->attempt.first_entry);
    pager->batch.count = 0;
    pager->session.tail_is_clean &= !pager->attempt.wrote_log;
    return false;
}
