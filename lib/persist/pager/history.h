/* The catalog's list of snapshots, and the relics: old versions of pages, kept for their sake. */
#pragma once

#include "lib/persist/pager/page_cache.h"
#include "lib/persist/pager/wal_index.h"

/* Reads and checks the list of snapshots. The next four need it. */
bool ph_snapshots_load(struct ph_pager *pager);

static inline const struct ph_catalog_totals *ph_catalog_totals(const struct ph_pager *pager) {
    return pager->catalog.pages.data;
}

static inline size_t ph_snapshot_count(const struct ph_pager *pager) {
    return ph_catalog_totals(pager)->snapshots;
}

/* The oldest is 0. */
static inline const struct ph_snapshot *ph_snapshot_at(const struct ph_pager *pager, size_t index) {
    return (const struct ph_snapshot *)(ph_catalog_totals(pager) + 1) + index;
}

static inline uint64_t ph_snapshot_number(const struct ph_pager *pager, size_t index) {
    return ph_snapshot_at(pager, index)->state.transaction;
}

/* Also reads the index of the relics. All that follows needs it. */
bool ph_history_load(struct ph_pager *pager);

/* False if no relic holds the page as it was after that transaction. */
bool ph_history_find(const struct ph_pager *pager, ph_page_id page, uint64_t as_of,
                     struct ph_page_version *version);

/* Whether any snapshot can have another version of the page than the one at home. */
static inline bool ph_history_differs(const struct ph_pager *pager, ph_page_id page) {
    return ph_link_at(&pager->first_relics[ph_stream_of(page)], ph_index_of(page)) ||
           ph_wal_index_latest(pager, page);
}

/* For each snapshot, the bytes that dropping it alone would free at the next checkpoint. */
bool ph_history_exclusive_bytes(struct ph_pager *pager, uint64_t *bytes, size_t stride,
                                size_t count);

/*
 * Within a checkpoint's transaction: forgets the relics that no snapshot needs, and makes new ones
 * of the versions that the checkpoint will destroy. The catalog's sheets then have changes to put.
 */
bool ph_history_update(struct ph_pager *pager);

/* Within a transaction, and with no reader: gives back the space of pages that hold no relic. */
void ph_history_punch(struct ph_pager *pager);

/* Forgets all that was read, and any changes. It needs nothing. */
void ph_history_unload(struct ph_pager *pager);
