#include "lib/persist/pager/wal.h"

#include "lib/os/core/clock.h"
#include "lib/persist/pager/checksum.h"
#include "lib/persist/pager/difference.h"
#include "lib/persist/pager/page_cache.h"
#include "lib/persist/pager/stream.h"
#include "lib/persist/pager/wal_index.h"
#include "policies/persist/checkpoints.h"

#include <string.h>

enum {
    /* Beyond this many new pages, writing them only once is worth a second sync. */
    MAX_LOGGED_NEW_PAGES = 64,
    /*
     * A sync of blocks that the file did not have before must also wait for the file system's own
     * journal. So short records are written over zeroes, which are laid down this far ahead.
     */
    MAX_ZEROED_PAGES = 256,
    SHORT_TRANSACTION_PAGES = 16,
};

static ph_page_id wal_page(const struct ph_pager *pager, uint64_t position) {
    return ph_page_in(ph_open_wal(&pager->header), position);
}

static bool write_zeroes(struct ph_pager *pager, uint64_t from, uint64_t to) {
    if (!ph_pager_grow_durably(pager, ph_open_wal(&pager->header), to))
        return false;
    for (uint64_t position = from; position < to; position++) {
        void *room = ph_batch_reserve(pager, wal_page(pager, position));
        if (!room)
            return false;
        memset(room, 0, PH_PAGE);
        ph_batch_add(pager);
    }
    return ph_batch_flush(pager);
}

/*
 * Erases the record page that a failed or interrupted transaction may have left at the WAL's end.
 * Identical contents from the next attempt could complete that record, and after a crash recovery
 * would then accept the failed transaction.
 */
static bool clean_tail(struct ph_pager *pager) {
    struct ph_session *session = &pager->session;
    session->wal_tail_is_clean = write_zeroes(pager, session->wal_end, session->wal_end + 1) &&
                                 ph_pager_sync(pager, "the end of the log");
    return session->wal_tail_is_clean;
}

/* Where only a descriptor holds the lock, another writer can get in if the program closes that. */
static bool is_still_the_writer(struct ph_pager *pager) {
    const int code = ph_file_lock_renew(&pager->file, &pager->session.writer);
    if (code == EAGAIN)
        return PH_FAIL(&pager->error, EBUSY,
                       "the file is locked: another process has opened it for writing since the "
                       "program closed its descriptors");
    return code ? ph_pager_fail_lock(pager, code) : ph_header_is_current(pager);
}

bool ph_wal_may_write(struct ph_pager *pager) {
    ph_pager_assert_locked(pager);
    if (pager->session.failure_code == EBADMSG)
        return PH_DAMAGED(&pager->error, "a checkpoint has met a page that fails its checksum");
    if (pager->session.failure_code) {
        ph_pager_fail(pager, pager->session.failure_code, "go on after an earlier failure");
        ph_print(&pager->error.text, "; close the heap and open it again");
        return false;
    }
    if (!ph_file_lock_is_held(&pager->session.writer))
        return ph_error_read_only(&pager->error);
    return !pager->file.keeps_lock_descriptors || is_still_the_writer(pager);
}

/* What the previous writer left, even the file's name, may be in the kernel's cache only. */
bool ph_wal_prepare_to_write(struct ph_pager *pager) {
    const struct ph_session *session = &pager->session;
    return ph_wal_may_write(pager) &&
           (session->name_is_durable || ph_pager_sync_directory(pager)) &&
           (session->header_is_durable || ph_header_rewrite(pager));
}

bool ph_wal_begin(struct ph_pager *pager) {
    const struct ph_session *session = &pager->session;
    pager->transaction =
        (struct ph_transaction){.attempt = ph_unique_number(),
                                .position = session->wal_end,
                                .first_difference = pager->wal_index.accepted_bytes,
                                .first_entry = ph_wal_index_count(pager)};
    pager->batch.count = 0;
    memset(pager->record.data, 0, sizeof(struct ph_wal_record));
    return ph_wal_prepare_to_write(pager) && (session->wal_tail_is_clean || clean_tail(pager));
}

/* Copies the differences of the record that is being filled into it, and returns its length. */
static size_t place_differences(struct ph_pager *pager) {
    struct ph_transaction *transaction = &pager->transaction;
    struct ph_wal_record *record = pager->record.data;
    const size_t end = ph_vector_count(&pager->wal_index.differences);
    const size_t size = end - transaction->first_difference;
    const struct ph_record_layout layout =
        ph_record_layout(record->count, transaction->content_pages, size);
    if (size) {
        char *place = (char *)record + layout.differences_at;
        if (layout.differences_at >= PH_PAGE)
            memset(record + layout.pages - 1, 0, PH_PAGE);
        memcpy(place, pager->wal_index.differences.items + transaction->first_difference, size);
        record->differences_checksum = ph_bytes_checksum(place, size, transaction->attempt);
    }
    transaction->first_difference = end;
    return layout.pages;
}

static bool write_record(struct ph_pager *pager, struct ph_file_state state, bool is_last) {
    struct ph_session *session = &pager->session;
    struct ph_transaction *transaction = &pager->transaction;
    struct ph_wal_record *record = pager->record.data;
    uint64_t *allocated = &session->wal_allocated[pager->header.uses_second_wal != 0];
    const size_t pages = place_differences(pager);
    const uint64_t end = transaction->position + pages;
    if (is_last && end - session->wal_end <= SHORT_TRANSACTION_PAGES && end > *allocated) {
        const uint64_t ahead = end + ph_min(end, MAX_ZEROED_PAGES);
        /* On a disk that is nearly full, the record alone may still fit. */
        if (write_zeroes(pager, end, ahead))
            *allocated = ahead;
        else if (session->failure_code)
            return false;
    }
    record->epoch = pager->header.epoch;
    record->attempt = transaction->attempt;
    record->previous_attempt = session->last_attempt;
    record->state = state;
    record->is_last = is_last;
    ph_embed_checksum(record, transaction->position);
    transaction->wrote_wal = true;
    if (!ph_pager_grow_durably(pager, ph_open_wal(&pager->header), end) ||
        !ph_stream_write(pager, wal_page(pager, transaction->position), pages, record))
        return false;
    *allocated = ph_max(*allocated, end);
    transaction->position = end;
    transaction->content_pages = 0;
    memset(record, 0, sizeof *record);
    return true;
}

static struct ph_file_state next_state(const struct ph_pager *pager) {
    struct ph_file_state state = pager->session.state;
    state.transaction++;
    return state;
}

/* `flags` are the bits that the record adds to the page's id. */
static bool add_entry(struct ph_pager *pager, ph_page_id page, uint64_t flags,
                      struct ph_page_version version) {
    struct ph_wal_record *record = pager->record.data;
    record->entries[record->count++] = (struct ph_wal_entry){page | flags, version.checksum};
    pager->transaction.changes_heap |= ph_stream_of(page) < PH_STREAM_CATALOG;
    return ph_wal_index_add(pager, page, next_state(pager).transaction, version) &&
           ph_pager_grow_durably(pager, ph_stream_of(page), ph_index_of(page) + 1) &&
           (record->count < PH_WAL_RECORD_ENTRIES || write_record(pager, next_state(pager), false));
}

/* Returns where in the record the next whole page goes. */
static void *next_contents(const struct ph_pager *pager) {
    return (char *)pager->record.data + (1 + pager->transaction.content_pages) * PH_PAGE;
}

static bool add_contents(struct ph_pager *pager, ph_page_id page, uint64_t checksum) {
    const uint64_t position = pager->transaction.position + ++pager->transaction.content_pages;
    return add_entry(pager, page, 0, (struct ph_page_version){checksum, wal_page(pager, position)});
}

/*
 * Puts a page that was absent. It may bypass the WAL if no commit, snapshot or reader needs that.
 */
static bool put_new(struct ph_pager *pager, ph_page_id page, const void *bytes) {
    if (ph_stream_of(page) != PH_STREAM_DATA || ph_wal_index_latest(pager, page) ||
        ++pager->transaction.new_pages <= MAX_LOGGED_NEW_PAGES)
        return add_contents(pager, page,
                            ph_page_copy_and_checksum(next_contents(pager), bytes, page));
    void *copy = ph_batch_reserve(pager, page);
    if (!copy)
        return false;
    const struct ph_page_version version = {ph_page_copy_and_checksum(copy, bytes, page), page};
    ph_batch_add(pager);
    pager->transaction.wrote_outside_wal = true;
    return add_entry(pager, page, PH_WRITTEN_TO_BASE, version);
}

/* Puts a page that has an old version. One that cannot be read is replaced whole. */
static bool put_over(struct ph_pager *pager, ph_page_id page, struct ph_page_version old,
                     const void *bytes, bool is_derived) {
    void *const before = pager->scratch.data, *const after = next_contents(pager);
    char *const difference = (char *)before + PH_PAGE;
    struct ph_page_version version = {ph_page_copy_and_checksum(after, bytes, page), page};
    struct ph_rebuilt rebuilt;
    const bool is_read = ph_pager_rebuild(pager, page, old, before, &rebuilt);
    if (!rebuilt.is_intact) {
        if (!is_derived || !rebuilt.is_from_base || (is_read && version.checksum == old.checksum))
            return add_contents(pager, page, version.checksum);
        return is_read && (memcmp(before, after, PH_PAGE) == 0 || ph_pager_fail_page(pager, page));
    }
    const size_t size = ph_difference_encode(before, after, difference);
    if (!size)
        return true;
    if (size > PH_MAX_DIFFERENCE ||
        !ph_may_log_difference(rebuilt.differences, ph_wal_index_bytes(pager)))
        return add_contents(pager, page, version.checksum);
    return ph_wal_index_keep_difference(pager, difference, size, &version.location) &&
           add_entry(pager, page, size << PH_DIFFERENCE_SHIFT, version);
}

static bool put(struct ph_pager *pager, ph_page_id page, const void *bytes, bool is_derived) {
    const struct ph_page_version absent = {PH_ABSENT, page};
    struct ph_page_version old = absent;
    if (ph_stream_of(page) < PH_CONTENT_STREAMS && !ph_pager_locate(pager, page, PH_LATEST, &old))
        return false;
    if (old.checksum == PH_ABSENT)
        return !bytes || put_new(pager, page, bytes);
    return bytes ? put_over(pager, page, old, bytes, is_derived)
                 : add_entry(pager, page, 0, absent);
}

bool ph_wal_put(struct ph_pager *pager, ph_page_id page, const void *bytes) {
    return put(pager, page, bytes, false);
}

bool ph_wal_put_derived(struct ph_pager *pager, ph_page_id page, const void *bytes) {
    return put(pager, page, bytes, true);
}

bool ph_wal_put_table(struct ph_pager *pager, ph_page_id page, const void *bytes) {
    return ph_wal_put(pager, page, ph_is_zero_page(bytes) ? NULL : bytes);
}

bool ph_wal_put_dirty(struct ph_pager *pager, const struct ph_page_cache *cache) {
    PH_FOR_EACH_MEMBER (index, &cache->dirty)
        if (!ph_wal_put_table(pager, ph_page_in(cache->stream, index),
                              ph_cached_page(cache, index)))
            return false;
    return true;
}

static bool make_durable(struct ph_pager *pager, uint64_t slices) {
    struct ph_session *session = &pager->session;
    const struct ph_transaction *transaction = &pager->transaction;
    if (ph_wal_index_count(pager) == transaction->first_entry)
        return true;
    struct ph_file_state state = next_state(pager);
    if (transaction->changes_heap)
        state = (struct ph_file_state){state.transaction, state.transaction, slices,
                                       ph_calendar_time()};
    /* Recovery does not check pages outside the WAL, so they must be durable before the record. */
    if (!ph_batch_flush(pager) ||
        !ph_pager_grow_durably(pager, PH_STREAM_DATA, state.slices * PH_UNIT_PAGES) ||
        (transaction->wrote_outside_wal && !ph_pager_sync(pager, "pages outside the log")) ||
        !write_record(pager, state, true) || !ph_pager_sync(pager, "the log"))
        return false;
    ph_wal_index_end(pager, transaction->first_entry, true);
    session->state = state;
    session->last_attempt = transaction->attempt;
    session->wal_end = transaction->position;
    return true;
}

bool ph_wal_end(struct ph_pager *pager, bool keeps, uint64_t slices) {
    if (keeps && make_durable(pager, slices))
        return true;
    ph_wal_index_end(pager, pager->transaction.first_entry, false);
    pager->batch.count = 0;
    pager->session.wal_tail_is_clean &= !pager->transaction.wrote_wal;
    return false;
}
