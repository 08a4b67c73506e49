/* The catalog's list of snapshots, and the relics: old versions of pages, kept for their sake. */
#pragma once

#include "lib/persist/journal.h"
#include "lib/persist/sheets.h"

/* Reads and checks the list of snapshots. The next four need it. */
bool ph_snapshots_load(struct ph_store *store);

static inline const struct ph_catalog_totals *ph_catalog_totals(const struct ph_store *store) {
    return store->catalog.pages.data;
}

static inline size_t ph_snapshot_count(const struct ph_store *store) {
    return ph_catalog_totals(store)->snapshots;
}

/* The oldest is 0. */
static inline const struct ph_snapshot *ph_snapshot_at(const struct ph_store *store, size_t index) {
    return (const struct ph_snapshot *)(ph_catalog_totals(store) + 1) + index;
}

static inline uint64_t ph_snapshot_number(const struct ph_store *store, size_t index) {
    return ph_snapshot_at(store, index)->state.transaction;
}

/* Also reads the index of the relics. All that follows needs it. */
bool ph_history_index(struct ph_store *store);

/* False if no relic holds the page as it was after that transaction. */
bool ph_history_find(const struct ph_store *store, ph_page page, uint64_t as_of,
                     struct ph_version *version);

/* Whether any snapshot can have another version of the page than the one at home. */
static inline bool ph_history_differs(const struct ph_store *store, ph_page page) {
    return ph_link_at(&store->first_relics[ph_stream_of(page)], ph_index_of(page)) ||
           ph_journal_latest(store, page);
}

/* For each snapshot, the bytes that dropping it alone would free at the next checkpoint. */
bool ph_history_weigh(struct ph_store *store, uint64_t *bytes, size_t stride, size_t count);

/*
 * Within a checkpoint's transaction: forgets the relics that no snapshot needs, and makes new ones
 * of the versions that the checkpoint will destroy. The catalog's sheets then have changes to put.
 */
bool ph_history_update(struct ph_store *store);

/* Within a transaction, and with no reader: gives back the space of pages that hold no relic. */
void ph_history_punch(struct ph_store *store);

/* Forgets all that was read, and any changes. It needs nothing. */
void ph_history_forget(struct ph_store *store);
