/* The WAL index: the WAL's entries in memory, chained so that a page leads to its versions. */
#pragma once

#include "lib/persist/pager/pager.h"

/* Returns a link, or 0 for one beyond those that the vector has reserved. */
static inline uint32_t ph_link_at(const ph_link_vector *links, uint64_t index) {
    return index < links->bytes.mapping.size / sizeof *links->items ? links->items[index] : 0;
}

static inline size_t ph_wal_index_count(const struct ph_pager *pager) {
    return ph_vector_count(&pager->wal_index.entries);
}

/* Returns the entry that a link leads to, or NULL. */
static inline struct ph_wal_index_entry *ph_wal_index_entry(const struct ph_pager *pager,
                                                            size_t link) {
    return link ? &pager->wal_index.entries.items[link - 1] : NULL;
}

/* Returns the page's newest entry, or NULL if the WAL has none. */
const struct ph_wal_index_entry *ph_wal_index_latest(const struct ph_pager *pager, ph_page_id page);

static inline struct ph_page_version ph_wal_entry_version(const struct ph_wal_index_entry *entry) {
    const ph_page_id in_wal = ph_page_in(PH_STREAM_WAL, entry->wal_position);
    return (struct ph_page_version){entry->checksum, entry->wal_position ? in_wal : entry->page};
}

/* Appends an entry, which lookups ignore until it is accepted. */
bool ph_wal_index_add(struct ph_pager *pager, struct ph_wal_index_entry entry);

/* Ends a transaction: accepts the entries from index `first` on, or drops them. It cannot fail. */
void ph_wal_index_end(struct ph_pager *pager, size_t first, bool accepts);

/* Empties the index, and sets the session's `wal_end` to 0. */
void ph_wal_reset(struct ph_pager *pager);
