/* Reads the log into the journal, and tells a tail that a crash has torn from damage before it. */
#include "lib/persist/pager/checksum.h"
#include "lib/persist/pager/stream.h"
#include "lib/persist/pager/wal.h"
#include "lib/persist/pager/wal_index.h"
#include "policies/arithmetic.h"

enum outcome { WHOLE, TORN, FAILED };

/* How far past the last sign of a record to look for another: beyond two of the longest. */
enum { SEARCH_PAGES = 2 * (1 + PH_WAL_RECORD_ENTRIES) + 1 };

static uint64_t room_after(const struct ph_pager *pager, uint64_t position) {
    const uint64_t capacity = ph_stream_capacity(&pager->header, PH_STREAM_WAL);
    return ph_excess(ph_min(capacity, UINT32_MAX), position);
}

static bool is_head(const struct ph_pager *pager, const struct ph_wal_record *head,
                    uint64_t position) {
    return head->epoch == pager->header.epoch && ph_embedded_checksum_matches(head, position);
}

static bool has_contents(struct ph_wal_entry entry) {
    return entry.checksum != PH_ABSENT && !(entry.page & PH_WRITTEN_TO_BASE);
}

static bool is_sound(const struct ph_pager *pager, struct ph_wal_entry entry) {
    const unsigned stream = ph_stream_of(entry.page);
    return stream < 2 * PH_CONTENT_STREAMS &&
           (stream == PH_STREAM_DATA || !(entry.page & PH_WRITTEN_TO_BASE)) &&
           ph_index_of(entry.page & ~PH_WRITTEN_TO_BASE) <
               ph_stream_capacity(&pager->header, stream);
}

static enum outcome senseless(struct ph_pager *pager) {
    (void)PH_DAMAGED(pager, "a record in its log makes no sense");
    return FAILED;
}

/* For a head that has been read. Steps `position` past the record. */
static enum outcome read_record(struct ph_pager *pager, struct ph_wal_record *head,
                                uint64_t *position) {
    if (head->count > PH_WAL_RECORD_ENTRIES)
        return senseless(pager);
    size_t contents = 0;
    for (size_t index = 0; index < head->count; index++)
        contents += has_contents(head->entries[index]);
    if (contents > room_after(pager, ++*position))
        return senseless(pager);
    if (!ph_stream_read(pager, ph_page_in(PH_STREAM_WAL, *position), contents, head + 1))
        return FAILED;

    const struct ph_wal_record *bytes = head + 1;
    for (const struct ph_wal_entry *entry = head->entries; entry < head->entries + head->count;
         entry++) {
        if (!is_sound(pager, *entry))
            return senseless(pager);
        struct ph_wal_index_entry logged = {entry->page & ~PH_WRITTEN_TO_BASE, entry->checksum,
                                            head->state.transaction, 0, 0};
        if (has_contents(*entry)) {
            if (ph_page_checksum(bytes++, entry->page) != entry->checksum)
                return TORN;
            logged.location = (uint32_t)(*position)++;
        }
        if (!ph_wal_index_add(pager, logged))
            return FAILED;
    }
    return WHOLE;
}

static enum outcome read_records(struct ph_pager *pager, struct ph_wal_record *head,
                                 uint64_t *position) {
    const uint64_t start = *position;
    uint64_t attempt = 0;
    enum outcome outcome;
    do {
        if (!room_after(pager, *position))
            return TORN;
        if (!ph_stream_read(pager, ph_page_in(PH_STREAM_WAL, *position), 1, head))
            return FAILED;
        attempt = *position == start ? head->attempt : attempt;
        if (!is_head(pager, head, *position) || head->attempt != attempt ||
            head->state.transaction != pager->session.state.transaction + 1)
            return TORN;
        outcome = read_record(pager, head, position);
    } while (outcome == WHOLE && !head->is_last);
    return outcome;
}

static enum outcome read_transaction(struct ph_pager *pager, struct ph_wal_record *head) {
    const size_t first = ph_wal_index_count(pager);
    uint64_t position = pager->session.wal_end;
    const enum outcome outcome = read_records(pager, head, &position);
    if (outcome != WHOLE) {
        ph_wal_index_retract(pager, first);
        return outcome;
    }
    ph_wal_index_accept(pager, first);
    pager->session.state = head->state;
    pager->session.wal_end = position;
    return WHOLE;
}

/*
 * A transaction begins only when the one before is durable. So if one follows, this was no crash.
 */
static bool find_later(struct ph_pager *pager, struct ph_wal_record *pages, bool *found) {
    const uint64_t torn = pager->session.state.transaction + 1;
    *found = pager->header.durable_transaction >= torn;
    uint64_t position = pager->session.wal_end;
    for (uint64_t end = position + SEARCH_PAGES; !*found;) {
        const uint64_t left = ph_min(end - position, room_after(pager, position));
        if (!left)
            break;
        /*
         * The log of a heap that was closed is all hole, and reading it would be most of opening.
         */
        const ph_page_id first = ph_page_in(PH_STREAM_WAL, position);
        const uint64_t hole = ph_stream_hole_at(pager, first, left);
        const size_t count = hole ? 0 : ph_min(left, PH_UNIT_PAGES);
        position += hole;
        if (!ph_stream_read(pager, first, count, pages))
            return false;
        for (size_t index = 0; index < count; index++, position++) {
            if (is_head(pager, &pages[index], position)) {
                *found |= pages[index].state.transaction > torn;
                end = position + SEARCH_PAGES;
            }
        }
    }
    return true;
}

static bool has_sound_length(struct ph_pager *pager) {
    const uint64_t slices = pager->session.state.slices;
    return (slices <= PH_MAX_SLICES && slices % PH_GROUP_SLICES == 0 &&
            slices * PH_UNIT_PAGES <= ph_stream_capacity(&pager->header, PH_STREAM_DATA)) ||
           PH_DAMAGED(pager, "the heap is longer than the file");
}

bool ph_wal_recover(struct ph_pager *pager) {
    struct ph_wal_record *head = ph_wal_record_buffer(pager);
    if (!head)
        return false;
    pager->session.state = pager->header.state;
    enum outcome outcome;
    while ((outcome = read_transaction(pager, head)) == WHOLE) {
    }
    bool found = false;
    if (outcome == FAILED || !find_later(pager, head, &found))
        return false;
    /* For a reader, the writer may only just have finished it. */
    if (found && (outcome = read_transaction(pager, head)) == TORN)
        return PH_DAMAGED(pager, "transaction %lu in its log fails its checksum",
                          pager->session.state.transaction + 1);
    return outcome != FAILED && has_sound_length(pager);
}
