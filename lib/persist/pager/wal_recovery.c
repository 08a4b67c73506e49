/*
 * Recovery reads the WALs into their index. The first transaction that is not intact ends the WAL.
 * A crash explains such a transaction, unless it is known to have been durable, which means damage.
 */
#include "lib/persist/pager/checksum.h"
#include "lib/persist/pager/difference.h"
#include "lib/persist/pager/header.h"
#include "lib/persist/pager/stream.h"
#include "lib/persist/pager/wal.h"
#include "lib/persist/pager/wal_index.h"

enum outcome { INTACT, TORN, FAILED };

/* How far past the last sign of a record to look for another: beyond two of the longest. */
enum { SEARCH_PAGES = 2 * (1 + PH_WAL_RECORD_ENTRIES) + 1 };

/* Whether the WAL that the session is reading has been sealed since its phase began. */
static bool reads_sealed(const struct ph_pager *pager) {
    return ph_is_sealed(&pager->header) && pager->session.phase != pager->header.phase;
}

static ph_page_id wal_page(const struct ph_pager *pager, uint64_t position) {
    const struct ph_file_header *header = &pager->header;
    return ph_page_in(reads_sealed(pager) ? ph_other_wal(header) : ph_open_wal(header), position);
}

static uint64_t capacity_after(const struct ph_pager *pager, uint64_t position) {
    return ph_excess(ph_stream_capacity(&pager->header, ph_stream_of(wal_page(pager, 0))),
                     position);
}

static bool is_record(const struct ph_pager *pager, const struct ph_wal_record *record,
                      uint64_t position) {
    const struct ph_file_header *header = &pager->header;
    return record->epoch == (reads_sealed(pager) ? header->sealed.epoch : header->epoch) &&
           ph_embedded_checksum_matches(record, position);
}

static ph_page_id page_of(struct ph_wal_entry entry) {
    return entry.page & ~(PH_WRITTEN_TO_BASE | PH_DIFFERENCE_MASK);
}

static size_t difference_size(struct ph_wal_entry entry) {
    return (entry.page & PH_DIFFERENCE_MASK) >> PH_DIFFERENCE_SHIFT;
}

static bool has_contents(struct ph_wal_entry entry) {
    return entry.checksum != PH_ABSENT && entry.page == page_of(entry);
}

static bool is_valid(const struct ph_pager *pager, struct ph_wal_entry entry) {
    const unsigned stream = ph_stream_of(entry.page);
    const bool is_in_base = entry.page & PH_WRITTEN_TO_BASE;
    return stream < PH_LOGGED_STREAMS && (stream == PH_STREAM_DATA || !is_in_base) &&
           ph_index_of(page_of(entry)) < ph_stream_capacity(&pager->header, stream) &&
           (!difference_size(entry) ||
            (difference_size(entry) <= PH_MAX_DIFFERENCE && !is_in_base &&
             stream < PH_CONTENT_STREAMS && entry.checksum != PH_ABSENT));
}

static enum outcome fail_invalid(struct ph_pager *pager) {
    (void)PH_DAMAGED(&pager->error, "a record in its log makes no sense");
    return FAILED;
}

/* Indexes the entries of a record that has been read whole from a position. */
static enum outcome index_entries(struct ph_pager *pager, const struct ph_wal_record *record,
                                  uint64_t position, const char *difference) {
    size_t contents = 0;
    for (const struct ph_wal_entry *entry = record->entries;
         entry < record->entries + record->count; entry++) {
        struct ph_page_version version = {entry->checksum, page_of(*entry)};
        const size_t size = difference_size(*entry);
        if (has_contents(*entry)) {
            if (ph_page_checksum(record + ++contents, entry->page) != entry->checksum)
                return TORN;
            version.location = wal_page(pager, position + contents);
        } else if (size) {
            if (!ph_difference_is_valid(difference, size))
                return fail_invalid(pager);
            if (!ph_wal_index_keep_difference(pager, difference, size, &version.location))
                return FAILED;
            difference += size;
        }
        if (!ph_wal_index_add(pager, page_of(*entry), record->state.transaction, version))
            return FAILED;
    }
    return INTACT;
}

/* Reads and indexes what follows a record's first page, and moves `position` past the record. */
static enum outcome read_record(struct ph_pager *pager, struct ph_wal_record *record,
                                uint64_t *position) {
    if (record->count > PH_WAL_RECORD_ENTRIES)
        return fail_invalid(pager);
    size_t contents = 0, size = 0;
    for (size_t index = 0; index < record->count; index++) {
        if (!is_valid(pager, record->entries[index]))
            return fail_invalid(pager);
        contents += has_contents(record->entries[index]);
        size += difference_size(record->entries[index]);
    }
    const struct ph_record_layout layout = ph_record_layout(record->count, contents, size);
    const uint64_t start = *position;
    if (layout.pages > capacity_after(pager, start))
        return fail_invalid(pager);
    if (!ph_stream_read(pager, wal_page(pager, start + 1), layout.pages - 1, record + 1))
        return FAILED;
    const char *differences = (const char *)record + layout.differences_at;
    if (size &&
        ph_bytes_checksum(differences, size, record->attempt) != record->differences_checksum)
        return TORN;
    *position += layout.pages;
    return index_entries(pager, record, start, differences);
}

/* A reader may have taken a transaction that then failed, and whose number was used again. */
static bool follows_last(const struct ph_pager *pager, const struct ph_wal_record *record) {
    const struct ph_session *session = &pager->session;
    return record->state.transaction == session->state.transaction + 1 &&
           (!record->previous_attempt || !session->last_attempt ||
            record->previous_attempt == session->last_attempt);
}

static enum outcome read_records(struct ph_pager *pager, struct ph_wal_record *record,
                                 uint64_t *position) {
    const uint64_t start = *position;
    uint64_t attempt = 0;
    enum outcome outcome;
    do {
        if (!capacity_after(pager, *position))
            return TORN;
        if (!ph_stream_read(pager, wal_page(pager, *position), 1, record))
            return FAILED;
        attempt = *position == start ? record->attempt : attempt;
        if (!is_record(pager, record, *position) || record->attempt != attempt ||
            !follows_last(pager, record))
            return TORN;
        outcome = read_record(pager, record, position);
    } while (outcome == INTACT && !record->is_last);
    return outcome;
}

static enum outcome fail_torn(struct ph_pager *pager) {
    (void)PH_DAMAGED(&pager->error, "transaction %lu in its log fails its checksum",
                     pager->session.state.transaction + 1);
    return FAILED;
}

/* Reads the session's next transaction, from whichever WAL has it. */
static enum outcome read_transaction(struct ph_pager *pager, bool is_indexed) {
    struct ph_session *session = &pager->session;
    struct ph_wal_record *record = pager->record.data;
    if (reads_sealed(pager) && session->wal_end == pager->header.sealed.end) {
        session->phase++;
        session->wal_end = 0;
    }
    const size_t first = ph_wal_index_count(pager);
    uint64_t position = session->wal_end;
    const enum outcome outcome = read_records(pager, record, &position);
    ph_wal_index_end(pager, first, is_indexed && outcome == INTACT);
    if (outcome == TORN &&
        (reads_sealed(pager) || session->state.transaction < pager->header.durable_transaction))
        return fail_torn(pager);
    if (outcome == INTACT) {
        session->state = record->state;
        session->last_attempt = record->attempt;
        session->wal_end = position;
    }
    return outcome;
}

/* Sets `found` if a transaction follows the torn one, which must then have been durable. */
static bool search_for_later_transaction(struct ph_pager *pager, bool *found) {
    struct ph_wal_record *pages = pager->record.data;
    const uint64_t torn = pager->session.state.transaction + 1;
    uint64_t position = pager->session.wal_end;
    for (uint64_t end = position + SEARCH_PAGES; !*found;) {
        const uint64_t left = ph_min(end - position, capacity_after(pager, position));
        if (!left)
            break;
        /* A closed file's WAL is one hole, and reading it would be most of the cost of opening. */
        const ph_page_id first = wal_page(pager, position);
        const struct ph_file_range range = ph_stream_file_range(&pager->header, first, left);
        const uint64_t hole =
            ph_min(range.pages, ph_file_hole_length(&pager->file, range.offset) / PH_PAGE);
        const size_t count = hole ? 0 : ph_min(left, PH_UNIT_PAGES);
        position += hole;
        if (!ph_stream_read(pager, first, count, pages))
            return false;
        for (size_t index = 0; index < count; index++, position++) {
            if (is_record(pager, &pages[index], position)) {
                *found |= pages[index].state.transaction > torn;
                end = position + SEARCH_PAGES;
            }
        }
    }
    return true;
}

static bool check_length(struct ph_pager *pager) {
    return ph_is_valid_length(&pager->header, pager->session.state.slices) ||
           PH_DAMAGED(&pager->error, "the heap is longer than the file");
}

bool ph_wal_catch_up(struct ph_pager *pager) {
    enum outcome outcome;
    while ((outcome = read_transaction(pager, true)) == INTACT) {
    }
    return outcome != FAILED && check_length(pager);
}

bool ph_wal_peek(struct ph_pager *pager, bool *is_newer) {
    const struct ph_session before = pager->session;
    enum outcome outcome = INTACT;
    while (outcome == INTACT && !(*is_newer = pager->session.state.commit != before.state.commit))
        outcome = read_transaction(pager, false);
    pager->session = before;
    return outcome != FAILED;
}

bool ph_wal_recover(struct ph_pager *pager) {
    struct ph_session *session = &pager->session;
    ph_wal_index_drop_through(pager, PH_LATEST);
    session->state = pager->header.state;
    session->phase = ph_round_down(pager->header.phase, 2);
    session->wal_end = session->last_attempt = 0;
    bool was_durable = false;
    if (!ph_wal_catch_up(pager) || !search_for_later_transaction(pager, &was_durable))
        return false;
    /* A reader tries once more, since the writer may only just have finished the transaction. */
    enum outcome outcome = was_durable ? read_transaction(pager, true) : INTACT;
    if (outcome == TORN)
        outcome = fail_torn(pager);
    return outcome != FAILED && check_length(pager);
}
