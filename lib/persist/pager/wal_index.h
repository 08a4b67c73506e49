/*
 * The WAL index: the entries of both WALs in memory, oldest first, and chained so that a page leads
 * to its versions. It also holds the differences themselves, so that a page takes one read.
 */
#pragma once

#include "lib/persist/pager/pager.h"

/* Returns a link, or 0 for one beyond those that the vector has reserved. */
static inline uint32_t ph_link_at(const ph_link_vector *links, uint64_t index) {
    return index < links->bytes.mapping.size / sizeof *links->items ? links->items[index] : 0;
}

static inline size_t ph_wal_index_count(const struct ph_pager *pager) {
    return ph_vector_count(&pager->wal_index.entries);
}

static inline size_t ph_wal_index_bytes(const struct ph_pager *pager) {
    return pager->wal_index.entries.bytes.length + pager->wal_index.differences.bytes.length;
}

/* Returns the entry that a link leads to, or NULL. */
static inline struct ph_wal_index_entry *ph_wal_index_entry(const struct ph_pager *pager,
                                                            size_t link) {
    return link ? &pager->wal_index.entries.items[link - 1] : NULL;
}

/* Returns the page's newest entry up to a transaction, or NULL if it has none. */
const struct ph_wal_index_entry *ph_wal_index_find(const struct ph_pager *pager, ph_page_id page,
                                                   uint64_t as_of);

static inline const struct ph_wal_index_entry *ph_wal_index_latest(const struct ph_pager *pager,
                                                                   ph_page_id page) {
    return ph_wal_index_find(pager, page, PH_LATEST);
}

/* The differences that make a version, and what they apply to. */
struct ph_difference_chain {
    ph_page_id start; /* the location of the whole page */
    const struct ph_wal_index_entry *first;
    size_t count;
};

struct ph_difference_chain ph_wal_index_chain(const struct ph_pager *pager, ph_page_id page,
                                              struct ph_page_version version);
void ph_wal_index_apply(const struct ph_pager *pager, struct ph_difference_chain chain,
                        void *bytes);

/* Adds an entry of the transaction in progress. Nothing finds it until that is accepted. */
bool ph_wal_index_add(struct ph_pager *pager, ph_page_id page, uint64_t transaction,
                      struct ph_page_version version);

/* Keeps a difference for such an entry, and sets the location that stands for it. */
bool ph_wal_index_keep_difference(struct ph_pager *pager, const char *difference, size_t size,
                                  ph_page_id *location);

/* Ends a transaction: accepts the entries from index `first` on, or drops them. It cannot fail. */
void ph_wal_index_end(struct ph_pager *pager, size_t first, bool accepts);

/* Drops the entries up to a transaction, whose versions are now in the base pages. */
void ph_wal_index_drop_through(struct ph_pager *pager, uint64_t transaction);
