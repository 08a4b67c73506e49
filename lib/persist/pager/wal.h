/*
 * Transactions. Begin, put each page at most once, and end; that must follow even a failed begin.
 * All of the pages then count, durably, or none does. Only when a sync fails is it unknown which.
 */
#pragma once

#include "lib/persist/pager/pager.h"

/* False if the store is read-only or broken, or has had another writer. */
bool ph_wal_may_write(struct ph_pager *pager);

bool ph_wal_begin(struct ph_pager *pager);

/* With NULL, the page becomes absent. Nothing is written for a page that is like that already. */
bool ph_wal_put(struct ph_pager *pager, ph_page_id page, const void *bytes);

/* For a page of a table, where absent and zero are the same. */
bool ph_wal_put_table(struct ph_pager *pager, ph_page_id page, const void *bytes);

/* Puts the changed pages. They stay marked as changed. */
bool ph_wal_put_dirty(struct ph_pager *pager, const struct ph_page_cache *sheets);

/* Has the transaction wait for what the store's batch has written outside the log. */
static inline void ph_wal_depend_on_batch(struct ph_pager *pager) {
    pager->attempt.wrote_outside = true;
}

/* Gives the transaction up unless `wanted`. `slices` is the heap's length. */
bool ph_wal_end(struct ph_pager *pager, bool wanted, uint64_t slices);

/* Reads and checks the log of a header that was just read (replay.c). */
bool ph_wal_recover(struct ph_pager *pager);

/* A record's head, then room for all of its contents. */
static inline struct ph_wal_record *ph_wal_record_buffer(struct ph_pager *pager) {
    if (ph_metadata_reserve(&pager->record, (size_t)(1 + PH_WAL_RECORD_ENTRIES) * PH_PAGE))
        return pager->record.data;
    ph_pager_fail_no_memory(pager);
    return NULL;
}

static inline bool ph_is_zero_page(const void *bytes) {
    const char *page = bytes;
    return page[0] == 0 && __builtin_memcmp(page, page + 1, PH_PAGE - 1) == 0;
}
