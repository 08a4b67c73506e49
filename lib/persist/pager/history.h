/*
 * The history: old page versions, kept for snapshots. Creating a snapshot copies nothing. The
 * versions that it needs are copied here by the checkpoint that would destroy them.
 */
#pragma once

#include "lib/persist/pager/page_cache.h"
#include "lib/persist/pager/wal_index.h"

/* Reads and checks the catalog's list of snapshots. The next four functions need it. */
bool ph_snapshots_load(struct ph_pager *pager);

static inline const struct ph_catalog_totals *ph_catalog_totals(const struct ph_pager *pager) {
    return pager->catalog.pages.data;
}

static inline size_t ph_snapshot_count(const struct ph_pager *pager) {
    return ph_catalog_totals(pager)->snapshots;
}

/* The oldest snapshot has index 0. */
static inline const struct ph_snapshot *ph_snapshot_at(const struct ph_pager *pager, size_t index) {
    return (const struct ph_snapshot *)(ph_catalog_totals(pager) + 1) + index;
}

static inline uint64_t ph_snapshot_number(const struct ph_pager *pager, size_t index) {
    return ph_snapshot_at(pager, index)->state.transaction;
}

/* Drops all that was read of the catalog, and any changes to it. */
void ph_history_unload(struct ph_pager *pager);

/* Reads and checks the whole catalog. All functions below need it. */
bool ph_history_load(struct ph_pager *pager);

/* Finds the page as it was after a transaction. False, with no error, if the history lacks it. */
bool ph_history_find(const struct ph_pager *pager, ph_page_id page, uint64_t as_of,
                     struct ph_page_version *version);

/* Returns whether any commit or snapshot can have another version than the base page's. */
bool ph_history_differs(const struct ph_pager *pager, ph_page_id page);

/* Returns the bytes that only each snapshot needs, valid until the pager's next call; or NULL. */
const uint64_t *ph_history_exclusive_bytes(struct ph_pager *pager);

/*
 * Within a checkpoint's transaction, drops the old versions that no snapshot needs, and saves those
 * that the checkpoint will destroy. The caller then puts the catalog's dirty pages.
 */
bool ph_history_update(struct ph_pager *pager, bool has_readers);

/* Frees the disk blocks of the history's unused pages. No reader may think them used. */
void ph_history_punch(struct ph_pager *pager);
