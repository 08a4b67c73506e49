#include "lib/persist/journal.h"

bool ph_journal_add(struct ph_store *store, struct ph_logged logged) {
    struct ph_notes *notes = &store->notes[ph_stream_of(logged.page)];
    const uint64_t end = ph_index_of(logged.page) + 1;
    return (ph_journal_count(store) < UINT32_MAX &&
            ph_area_reserve(&notes->latest, end * sizeof(uint32_t)) &&
            ph_bits_reserve(&notes->logged, end) &&
            ph_buffer_append(&store->journal, &logged, sizeof logged)) ||
           ph_store_lacks_memory(store);
}

void ph_journal_accept(struct ph_store *store, size_t first) {
    for (size_t link = first + 1; link <= ph_journal_count(store); link++) {
        struct ph_logged *logged = ph_journal_entry(store, link);
        struct ph_notes *notes = &store->notes[ph_stream_of(logged->page)];
        const uint64_t index = ph_index_of(logged->page);
        uint32_t *latest = (uint32_t *)notes->latest.data + index;
        logged->previous = *latest;
        *latest = (uint32_t)link;
        ph_bits_add(&notes->logged, index, index + 1);
        store->session.discards += logged->sum == PH_ABSENT;
    }
}

void ph_journal_retract(struct ph_store *store, size_t first) {
    store->journal.length = first * sizeof(struct ph_logged);
}

void ph_journal_clear(struct ph_store *store) {
    for (unsigned stream = 0; stream < 2 * PH_PARTS; stream++) {
        ph_area_drop(&store->notes[stream].latest);
        ph_bits_drop(&store->notes[stream].logged);
    }
    ph_area_drop(&store->journal.area);
    store->journal.length = store->session.discards = store->session.log_end = 0;
}
