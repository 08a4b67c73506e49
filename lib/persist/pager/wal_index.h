/* The journal: what the log says, in memory, and the way from a page to its versions there. */
#pragma once

#include "lib/persist/pager/pager.h"

static inline size_t ph_wal_index_count(const struct ph_pager *pager) {
    return pager->journal.length / sizeof(struct ph_wal_index_entry);
}

/* `link` is one more than an entry's index. NULL for 0. */
static inline struct ph_wal_index_entry *ph_wal_index_entry(const struct ph_pager *pager,
                                                            size_t link) {
    return link ? (struct ph_wal_index_entry *)pager->journal.area.data + (link - 1) : NULL;
}

/* For a row of links, one to a page, that is only as long as it has needed to be. */
static inline uint32_t ph_link_at(const struct ph_metadata_mapping *links, uint64_t index) {
    return index < links->size / sizeof(uint32_t) ? ((const uint32_t *)links->data)[index] : 0;
}

/* NULL if the log does not have the page. */
static inline const struct ph_wal_index_entry *ph_wal_index_latest(const struct ph_pager *pager,
                                                                   ph_page_id page) {
    return ph_wal_index_entry(
        pager, ph_link_at(&pager->notes[ph_stream_of(page)].latest, ph_index_of(page)));
}

static inline struct ph_page_version ph_wal_entry_version(const struct ph_wal_index_entry *logged) {
    return (struct ph_page_version){logged->checksum,
                                    logged->location ? ph_page_in(PH_STREAM_WAL, logged->location)
                                                     : logged->page};
}

/* An entry counts only once it has been accepted, which cannot fail, or until it is retracted. */
bool ph_wal_index_add(struct ph_pager *pager, struct ph_wal_index_entry logged);
void ph_wal_index_accept(struct ph_pager *pager, size_t first);
void ph_wal_index_retract(struct ph_pager *pager, size_t first);

void ph_wal_index_clear(struct ph_pager *pager);
