/*
 * Recovery reads the WAL into its index. The first transaction that is not intact ends the WAL. A
 * crash explains such a transaction, unless it is known to have been durable, which means damage.
 */
#include "lib/persist/pager/checksum.h"
#include "lib/persist/pager/stream.h"
#include "lib/persist/pager/wal.h"
#include "lib/persist/pager/wal_index.h"

enum outcome { INTACT, TORN, FAILED };

/* How far past the last sign of a record to look for another: beyond two of the longest. */
enum { SEARCH_PAGES = 2 * (1 + PH_WAL_RECORD_ENTRIES) + 1 };

static uint64_t capacity_after(const struct ph_pager *pager, uint64_t position) {
    const uint64_t capacity = ph_stream_capacity(&pager->header, PH_STREAM_WAL);
    return ph_excess(ph_min(capacity, UINT32_MAX), position);
}

static bool is_record(const struct ph_pager *pager, const struct ph_wal_record *record,
                      uint64_t position) {
    return record->epoch == pager->header.epoch && ph_embedded_checksum_matches(record, position);
}

static bool has_contents(struct ph_wal_entry entry) {
    return entry.checksum != PH_ABSENT && !(entry.page & PH_WRITTEN_TO_BASE);
}

static bool is_valid(const struct ph_pager *pager, struct ph_wal_entry entry) {
    const unsigned stream = ph_stream_of(entry.page);
    return stream < PH_LOGGED_STREAMS &&
           (stream == PH_STREAM_DATA || !(entry.page & PH_WRITTEN_TO_BASE)) &&
           ph_index_of(entry.page & ~PH_WRITTEN_TO_BASE) <
               ph_stream_capacity(&pager->header, stream);
}

static enum outcome fail_invalid(struct ph_pager *pager) {
    (void)PH_DAMAGED(&pager->error, "a record in its log makes no sense");
    return FAILED;
}

/* Reads and indexes the contents after a record's first page, and moves `position` past them. */
static enum outcome read_record(struct ph_pager *pager, struct ph_wal_record *record,
                                uint64_t *position) {
    if (record->count > PH_WAL_RECORD_ENTRIES)
        return fail_invalid(pager);
    size_t contents = 0;
    for (size_t index = 0; index < record->count; index++)
        contents += has_contents(record->entries[index]);
    if (contents > capacity_after(pager, ++*position))
        return fail_invalid(pager);
    if (!ph_stream_read(pager, ph_page_in(PH_STREAM_WAL, *position), contents, record + 1))
        return FAILED;

    const struct ph_wal_record *bytes = record + 1;
    for (const struct ph_wal_entry *entry = record->entries;
         entry < record->entries + record->count; entry++) {
        if (!is_valid(pager, *entry))
            return fail_invalid(pager);
        struct ph_wal_index_entry indexed = {entry->page & ~PH_WRITTEN_TO_BASE, entry->checksum,
                                             record->state.transaction, 0, 0};
        if (has_contents(*entry)) {
            if (ph_page_checksum(bytes++, entry->page) != entry->checksum)
                return TORN;
            indexed.wal_position = (uint32_t)(*position)++;
        }
        if (!ph_wal_index_add(pager, indexed))
            return FAILED;
    }
    return INTACT;
}

static enum outcome read_records(struct ph_pager *pager, struct ph_wal_record *record,
                                 uint64_t *position) {
    const uint64_t start = *position;
    uint64_t attempt = 0;
    enum outcome outcome;
    do {
        if (!capacity_after(pager, *position))
            return TORN;
        if (!ph_stream_read(pager, ph_page_in(PH_STREAM_WAL, *position), 1, record))
            return FAILED;
        attempt = *position == start ? record->attempt : attempt;
        if (!is_record(pager, record, *position) || record->attempt != attempt ||
            record->state.transaction != pager->session.state.transaction + 1)
            return TORN;
        outcome = read_record(pager, record, position);
    } while (outcome == INTACT && !record->is_last);
    return outcome;
}

static enum outcome read_transaction(struct ph_pager *pager, struct ph_wal_record *record,
                                     bool is_indexed) {
    const size_t first = ph_wal_index_count(pager);
    uint64_t position = pager->session.wal_end;
    const enum outcome outcome = read_records(pager, record, &position);
    ph_wal_index_end(pager, first, is_indexed && outcome == INTACT);
    if (outcome != INTACT)
        return outcome;
    pager->session.state = record->state;
    pager->session.wal_end = position;
    return INTACT;
}

/* Sets `found` if a transaction follows the torn one, which must then have been durable. */
static bool search_for_later_transaction(struct ph_pager *pager, struct ph_wal_record *pages,
                                         bool *found) {
    const uint64_t torn = pager->session.state.transaction + 1;
    uint64_t position = pager->session.wal_end;
    for (uint64_t end = position + SEARCH_PAGES; !*found;) {
        const uint64_t left = ph_min(end - position, capacity_after(pager, position));
        if (!left)
            break;
        /* A closed file's WAL is one hole, and reading it would be most of the cost of opening. */
        const ph_page_id first = ph_page_in(PH_STREAM_WAL, position);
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

bool ph_wal_recover(struct ph_pager *pager) {
    struct ph_wal_record *record = pager->record.data;
    ph_wal_reset(pager);
    pager->session.state = pager->header.state;
    enum outcome outcome;
    while ((outcome = read_transaction(pager, record, true)) == INTACT) {
    }
    bool was_durable = pager->header.durable_transaction > pager->session.state.transaction;
    if (outcome == FAILED || !search_for_later_transaction(pager, record, &was_durable))
        return false;
    /* A reader tries once more, since the writer may only just have finished the transaction. */
    if (was_durable && (outcome = read_transaction(pager, record, true)) == TORN)
        return PH_DAMAGED(&pager->error, "transaction %lu in its log fails its checksum",
                          pager->session.state.transaction + 1);
    return outcome != FAILED && (ph_is_valid_length(&pager->header, pager->session.state.slices) ||
                                 PH_DAMAGED(&pager->error, "the heap is longer than the file"));
}

bool ph_wal_catch_up(struct ph_pager *pager) {
    enum outcome outcome;
    while ((outcome = read_transaction(pager, pager->record.data, true)) == INTACT) {
    }
    return outcome != FAILED && (ph_is_valid_length(&pager->header, pager->session.state.slices) ||
                                 PH_DAMAGED(&pager->error, "the heap is longer than the file"));
}

bool ph_wal_peek(struct ph_pager *pager, bool *is_newer) {
    const struct ph_session before = pager->session;
    enum outcome outcome = INTACT;
    while (outcome == INTACT && !(*is_newer = pager->session.state.commit != before.state.commit))
        outcome = read_transaction(pager, pager->record.data, false);
    pager->session = before;
    return outcome != FAILED;
}
