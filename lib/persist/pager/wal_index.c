#include "lib/persist/pager/wal_index.h"

const struct ph_wal_index_entry *ph_wal_index_latest(const struct ph_pager *pager,
                                                     ph_page_id page) {
    const ph_link_vector *latest = &pager->wal_index.latest[ph_stream_of(page)];
    return ph_wal_index_entry(pager, ph_link_at(latest, ph_index_of(page)));
}

bool ph_wal_index_add(struct ph_pager *pager, struct ph_wal_index_entry entry) {
    const unsigned stream = ph_stream_of(entry.page);
    return (ph_wal_index_count(pager) < UINT32_MAX &&
            ph_vector_reserve(&pager->wal_index.latest[stream], ph_index_of(entry.page) + 1) &&
            ph_bitset_reserve(&pager->wal_index.pages[stream], ph_index_of(entry.page) + 1) &&
            ph_vector_append(&pager->wal_index.entries, &entry, 1)) ||
           ph_error_no_memory(&pager->error);
}

void ph_wal_index_end(struct ph_pager *pager, size_t first, bool accepts) {
    if (!accepts)
        ph_vector_set_count(&pager->wal_index.entries, first);
    for (size_t link = first + 1; link <= ph_wal_index_count(pager); link++) {
        struct ph_wal_index_entry *entry = ph_wal_index_entry(pager, link);
        const unsigned stream = ph_stream_of(entry->page);
        uint32_t *latest = &pager->wal_index.latest[stream].items[ph_index_of(entry->page)];
        entry->previous = *latest;
        *latest = (uint32_t)link;
        ph_bitset_insert(&pager->wal_index.pages[stream], ph_index_of(entry->page));
        pager->wal_index.discards += entry->checksum == PH_ABSENT;
    }
}

void ph_wal_reset(struct ph_pager *pager) {
    for (unsigned stream = 0; stream < PH_LOGGED_STREAMS; stream++) {
        ph_vector_free(&pager->wal_index.latest[stream]);
        ph_bitset_drop(&pager->wal_index.pages[stream]);
    }
    ph_vector_free(&pager->wal_index.entries);
    pager->wal_index.discards = pager->session.wal_end = 0;
}
