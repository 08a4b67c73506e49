/* Reads the log into the journal, and tells a tail that a crash has torn from damage before it. */
#include "lib/persist/checksum.h"
#include "lib/persist/journal.h"
#include "lib/persist/log.h"
#include "lib/persist/stream.h"
#include "policies/arithmetic.h"

enum outcome { WHOLE, TORN, FAILED };

/* How far past the last sign of a record to look for another: beyond two of the longest. */
enum { SEARCH_PAGES = 2 * (1 + PH_RECORD_ENTRIES) + 1 };

static uint64_t room_after(const struct ph_store *store, uint64_t position) {
    const uint64_t capacity = ph_stream_capacity(&store->header, PH_STREAM_LOG);
    return ph_excess(ph_min(capacity, UINT32_MAX), position);
}

static bool is_head(const struct ph_store *store, const struct ph_record_head *head,
                    uint64_t position) {
    return head->epoch == store->header.epoch && ph_is_sealed(head, position);
}

static bool has_contents(struct ph_log_entry entry) {
    return entry.sum != PH_ABSENT && !(entry.page & PH_AT_HOME);
}

static bool is_sound(const struct ph_store *store, struct ph_log_entry entry) {
    const unsigned stream = ph_stream_of(entry.page);
    return stream < 2 * PH_PARTS && (stream == PH_STREAM_DATA || !(entry.page & PH_AT_HOME)) &&
           ph_index_of(entry.page & ~PH_AT_HOME) < ph_stream_capacity(&store->header, stream);
}

static enum outcome senseless(struct ph_store *store) {
    (void)PH_DAMAGED(store, "a record in its log makes no sense");
    return FAILED;
}

/* For a head that has been read. Steps `position` past the record. */
static enum outcome read_record(struct ph_store *store, struct ph_record_head *head,
                                uint64_t *position) {
    if (head->count > PH_RECORD_ENTRIES)
        return senseless(store);
    size_t contents = 0;
    for (size_t index = 0; index < head->count; index++)
        contents += has_contents(head->entries[index]);
    if (contents > room_after(store, ++*position))
        return senseless(store);
    if (!ph_stream_read(store, ph_page_in(PH_STREAM_LOG, *position), contents, head + 1))
        return FAILED;

    const struct ph_record_head *bytes = head + 1;
    for (const struct ph_log_entry *entry = head->entries; entry < head->entries + head->count;
         entry++) {
        if (!is_sound(store, *entry))
            return senseless(store);
        struct ph_logged logged = {entry->page & ~PH_AT_HOME, entry->sum, head->state.transaction,
                                   0, 0};
        if (has_contents(*entry)) {
            if (ph_page_sum(bytes++, entry->page) != entry->sum)
                return TORN;
            logged.place = (uint32_t)(*position)++;
        }
        if (!ph_journal_add(store, logged))
            return FAILED;
    }
    return WHOLE;
}

static enum outcome read_records(struct ph_store *store, struct ph_record_head *head,
                                 uint64_t *position) {
    const uint64_t start = *position;
    uint64_t attempt = 0;
    enum outcome outcome;
    do {
        if (!room_after(store, *position))
            return TORN;
        if (!ph_stream_read(store, ph_page_in(PH_STREAM_LOG, *position), 1, head))
            return FAILED;
        attempt = *position == start ? head->attempt : attempt;
        if (!is_head(store, head, *position) || head->attempt != attempt ||
            head->state.transaction != store->session.state.transaction + 1)
            return TORN;
        outcome = read_record(store, head, position);
    } while (outcome == WHOLE && !head->is_last);
    return outcome;
}

static enum outcome read_transaction(struct ph_store *store, struct ph_record_head *head) {
    const size_t first = ph_journal_count(store);
    uint64_t position = store->session.log_end;
    const enum outcome outcome = read_records(store, head, &position);
    if (outcome != WHOLE) {
        ph_journal_retract(store, first);
        return outcome;
    }
    ph_journal_accept(store, first);
    store->session.state = head->state;
    store->session.log_end = position;
    return WHOLE;
}

/*
 * A transaction begins only when the one before is durable. So if one follows, this was no crash.
 */
static bool find_later(struct ph_store *store, struct ph_record_head *pages, bool *found) {
    const uint64_t torn = store->session.state.transaction + 1;
    *found = store->header.vouched >= torn;
    uint64_t position = store->session.log_end;
    for (uint64_t end = position + SEARCH_PAGES; !*found;) {
        const uint64_t left = ph_min(end - position, room_after(store, position));
        if (!left)
            break;
        /*
         * The log of a heap that was closed is all hole, and reading it would be most of opening.
         */
        const ph_page first = ph_page_in(PH_STREAM_LOG, position);
        const uint64_t hole = ph_stream_hole_at(store, first, left);
        const size_t count = hole ? 0 : ph_min(left, PH_UNIT_PAGES);
        position += hole;
        if (!ph_stream_read(store, first, count, pages))
            return false;
        for (size_t index = 0; index < count; index++, position++) {
            if (is_head(store, &pages[index], position)) {
                *found |= pages[index].state.transaction > torn;
                end = position + SEARCH_PAGES;
            }
        }
    }
    return true;
}

static bool has_sound_length(struct ph_store *store) {
    const uint64_t slots = store->session.state.slots;
    return (slots <= PH_MOST_SLOTS && slots % PH_GROUP_SLOTS == 0 &&
            slots * PH_UNIT_PAGES <= ph_stream_capacity(&store->header, PH_STREAM_DATA)) ||
           PH_DAMAGED(store, "the heap is longer than the file");
}

bool ph_log_replay(struct ph_store *store) {
    struct ph_record_head *head = ph_log_record(store);
    if (!head)
        return false;
    store->session.state = store->header.state;
    enum outcome outcome;
    while ((outcome = read_transaction(store, head)) == WHOLE) {
    }
    bool found = false;
    if (outcome == FAILED || !find_later(store, head, &found))
        return false;
    /* For a reader, the writer may only just have finished it. */
    if (found && (outcome = read_transaction(store, head)) == TORN)
        return PH_DAMAGED(store, "transaction %lu in its log fails its checksum",
                          store->session.state.transaction + 1);
    return outcome != FAILED && has_sound_length(store);
}
