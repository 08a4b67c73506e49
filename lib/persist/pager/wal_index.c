#include "lib/persist/pager/wal_index.h"

bool ph_wal_index_add(struct ph_pager *pager, struct ph_wal_index_entry logged) {
    struct ph_notes *notes = &pager->notes[ph_stream_of(logged.page)];
    const uint64_t end = ph_index_of(logged.page) + 1;
    return (ph_wal_index_count(pager) < UINT32_MAX &&
            ph_metadata_reserve(&notes->latest, end * sizeof(uint32_t)) &&
            ph_bitset_reserve(&notes->logged, end) &&
            ph_buffer_append(&pager->journal, &logged, sizeof logged)) ||
           ph_pager_fail_no_memory(pager);
}

void ph_wal_index_accept(struct ph_pager *pager, size_t first) {
    for (size_t link = first + 1; link <= ph_wal_index_count(pager); link++) {
        struct ph_wal_index_entry *logged = ph_wal_index_entry(pager, link);
        struct ph_notes *notes = &pager->notes[ph_stream_of(logged->page)];
        const uint64_t index = ph_index_of(logged->page);
        uint32_t *latest = (uint32_t *)notes->latest.data + index;
        logged->previous = *latest;
        *latest = (uint32_t)link;
        ph_bitset_add(&notes->logged, index, index + 1);
        pager->session.discards += logged->checksum == PH_ABSENT;
    }
}

void ph_wal_index_retract(struct ph_pager *pager, size_t first) {
    pager->journal.length = first * sizeof(struct ph_wal_index_entry);
}

void ph_wal_index_clear(struct ph_pager *pager) {
    for (unsigned stream = 0; stream < 2 * PH_CONTENT_STREAMS; stream++) {
        ph_metadata_unmap(&pager->notes[stream].latest);
        ph_bitset_drop(&pager->notes[stream].logged);
    }
    ph_metadata_unmap(&pager->journal.area);
    pager->journal.length = pager->session.discards = pager->session.wal_end = 0;
}
