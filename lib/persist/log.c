#include "lib/persist/log.h"

#include "lib/os/clock.h"
#include "lib/persist/checksum.h"
#include "lib/persist/header.h"
#include "lib/persist/journal.h"
#include "lib/persist/sheets.h"
#include "lib/persist/stream.h"

#include <string.h>

enum {
    /* Beyond this many new pages, writing them once is worth a second sync. */
    NEW_PAGES_TO_LOG = 64,
    /*
     * A sync of blocks that the file did not have before must also wait for the file system's own
     * journal. So short records are written over zeroes, which are laid down this far ahead.
     */
    MOST_RESERVED_PAGES = 256,
    SHORT_RECORD_PAGES = 16,
};

static ph_page log_page(uint64_t position) {
    return ph_page_in(PH_STREAM_LOG, position);
}

static bool write_zeroes(struct ph_store *store, uint64_t from, uint64_t to) {
    if (!ph_header_reserve(store, PH_STREAM_LOG, to))
        return false;
    for (uint64_t position = from; position < to; position++) {
        void *room = ph_batch_room(store, log_page(position));
        if (!room)
            return false;
        memset(room, 0, PH_PAGE);
        ph_batch_add(store);
    }
    return ph_batch_flush(store);
}

/*
 * A transaction that failed, or was cut short, may have left its head at the log's end. If the next
 * one wrote the same contents after it and then crashed, the first would come to life.
 */
static bool clean_tail(struct ph_store *store) {
    struct ph_session *session = &store->session;
    session->tail_is_clean = write_zeroes(store, session->log_end, session->log_end + 1) &&
                             ph_store_sync(store, "the end of the log");
    return session->tail_is_clean;
}

/* Without a lock file in common, another writer can open the file once our descriptor is closed. */
static bool is_still_the_writer(struct ph_store *store) {
    const int error = ph_disk_renew(&store->disk, &store->session.writer);
    if (error == EAGAIN)
        return PH_FAIL(&store->trouble, EBUSY,
                       "the file is locked: another process has opened it for writing since the "
                       "program closed its descriptors");
    return error ? ph_store_cannot_lock(store, error) : ph_header_is_current(store);
}

bool ph_log_may_write(struct ph_store *store) {
    if (store->session.broken) {
        if (store->session.broken == EBADMSG)
            return PH_DAMAGED(store, "a checkpoint has met a page that fails its checksum");
        ph_store_cannot(store, store->session.broken, "go on after an earlier failure");
        ph_print(&store->trouble.text, "; close the heap and open it again");
        return false;
    }
    if (!ph_is_held(&store->session.writer))
        return PH_FAIL(&store->trouble, EROFS, "the heap is read-only");
    return !store->disk.keeps_lock_descriptors || is_still_the_writer(store);
}

/* What the last writer left, even the file's name, may be in the kernel's cache only. */
static bool settle(struct ph_store *store) {
    return (store->session.name_is_durable || ph_store_sync_name(store)) &&
           (store->session.header_is_ours || ph_header_renew(store)) &&
           (store->session.tail_is_clean || clean_tail(store));
}

bool ph_log_begin(struct ph_store *store) {
    store->attempt = (struct ph_attempt){
        .number = ph_unique_number(),
        .position = store->session.log_end,
        .first_entry = ph_journal_count(store),
    };
    store->batch.count = 0;
    struct ph_record_head *head = ph_log_may_write(store) ? ph_log_record(store) : NULL;
    if (head)
        memset(head, 0, sizeof *head);
    return head && settle(store);
}

static bool write_record(struct ph_store *store, struct ph_state state, bool is_last) {
    struct ph_session *session = &store->session;
    struct ph_attempt *attempt = &store->attempt;
    struct ph_record_head *head = store->record.data;
    const size_t pages = 1 + attempt->contents;
    const uint64_t end = attempt->position + pages;
    if (end + PH_RECORD_ENTRIES > UINT32_MAX)
        return ph_store_cannot(store, EFBIG, "lengthen the log");
    if (is_last && pages <= SHORT_RECORD_PAGES && end > session->log_reserved) {
        const uint64_t ahead = end + ph_min(end, MOST_RESERVED_PAGES);
        /* On a disk that is nearly full, the record alone may still fit. */
        if (write_zeroes(store, end, ahead))
            session->log_reserved = ahead;
        else if (session->broken)
            return false;
    }
    head->epoch = store->header.epoch;
    head->attempt = attempt->number;
    head->state = state;
    head->is_last = is_last;
    ph_seal(head, attempt->position);
    attempt->wrote_log = true;
    if (!ph_header_reserve(store, PH_STREAM_LOG, end) ||
        !ph_stream_write(store, log_page(attempt->position), pages, head))
        return false;
    session->log_reserved = ph_max(session->log_reserved, end);
    attempt->position = end;
    attempt->contents = 0;
    memset(head, 0, sizeof *head);
    return true;
}

static struct ph_state next_state(const struct ph_store *store) {
    struct ph_state state = store->session.state;
    state.transaction++;
    return state;
}

static bool add_entry(struct ph_store *store, ph_page page, uint64_t sum, bool at_home) {
    struct ph_attempt *attempt = &store->attempt;
    struct ph_record_head *head = store->record.data;
    struct ph_logged logged = {page, sum, next_state(store).transaction, 0, 0};
    if (sum != PH_ABSENT && !at_home)
        logged.place = (uint32_t)(attempt->position + ++attempt->contents);
    head->entries[head->count++] = (struct ph_log_entry){page | (at_home ? PH_AT_HOME : 0), sum};
    attempt->changes_heap |= ph_stream_of(page) < PH_STREAM_CATALOG;
    return ph_journal_add(store, logged) &&
           ph_header_reserve(store, ph_stream_of(page), ph_index_of(page) + 1) &&
           (head->count < PH_RECORD_ENTRIES || write_record(store, next_state(store), false));
}

/* Equal checksums only say where to look. A stored page that cannot be read is worth replacing. */
static bool is_stored(struct ph_store *store, struct ph_version old, uint64_t sum,
                      const void *bytes) {
    return sum == old.sum && ph_area_reserve(&store->scratch, PH_PAGE) &&
           ph_stream_read(store, old.place, 1, store->scratch.data) &&
           memcmp(store->scratch.data, bytes, PH_PAGE) == 0;
}

/* No commit, snapshot or reader has any use for what is at the home of such a page. */
static bool goes_home(struct ph_store *store, ph_page page, struct ph_version old) {
    return ph_stream_of(page) == PH_STREAM_DATA && old.sum == PH_ABSENT &&
           !ph_journal_latest(store, page) && ++store->attempt.new_pages > NEW_PAGES_TO_LOG;
}

bool ph_log_put(struct ph_store *store, ph_page page, const void *bytes) {
    struct ph_version old = {PH_ABSENT, page};
    if (ph_stream_of(page) < PH_PARTS && !ph_store_locate(store, page, PH_LATEST, &old))
        return false;
    if (!bytes)
        return old.sum == PH_ABSENT || add_entry(store, page, PH_ABSENT, false);

    const bool at_home = goes_home(store, page, old);
    void *copy = at_home ? ph_batch_room(store, page)
                         : (char *)store->record.data + (1 + store->attempt.contents) * PH_PAGE;
    if (!copy)
        return false;
    const uint64_t sum = ph_page_copy_and_sum(copy, bytes, page);
    if (is_stored(store, old, sum, copy))
        return true;
    if (at_home) {
        ph_batch_add(store);
        store->attempt.wrote_outside = true;
    }
    return add_entry(store, page, sum, at_home);
}

bool ph_log_put_table(struct ph_store *store, ph_page page, const void *bytes) {
    return ph_log_put(store, page, ph_is_blank(bytes) ? NULL : bytes);
}

bool ph_log_put_sheets(struct ph_store *store, const struct ph_sheets *sheets) {
    PH_FOR_EACH_MEMBER (index, &sheets->changed)
        if (!ph_log_put_table(store, ph_page_in(sheets->stream, index), ph_sheet(sheets, index)))
            return false;
    return true;
}

static bool finish(struct ph_store *store, uint64_t slots) {
    struct ph_session *session = &store->session;
    const struct ph_attempt *attempt = &store->attempt;
    if (ph_journal_count(store) == attempt->first_entry)
        return true;
    struct ph_state state = next_state(store);
    if (attempt->changes_heap)
        state = (struct ph_state){state.transaction, state.transaction, slots, ph_calendar_time()};
    if (!ph_batch_flush(store) ||
        !ph_header_reserve(store, PH_STREAM_DATA, state.slots * PH_UNIT_PAGES) ||
        (attempt->wrote_outside && !ph_store_sync(store, "pages outside the log")) ||
        !write_record(store, state, true) || !ph_store_sync(store, "the log"))
        return false;
    ph_journal_accept(store, attempt->first_entry);
    session->state = state;
    session->log_end = attempt->position;
    return true;
}

bool ph_log_end(struct ph_store *store, bool wanted, uint64_t slots) {
    if (wanted && finish(store, slots))
        return true;
    ph_journal_retract(store, store->attempt.first_entry);
    store->batch.count = 0;
    store->session.tail_is_clean &= !store->attempt.wrote_log;
    return false;
}
