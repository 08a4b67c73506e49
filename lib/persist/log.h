/*
 * Transactions. Begin, put each page at most once, and end; that must follow even a failed begin.
 * All of the pages then count, durably, or none does. Only when a sync fails is it unknown which.
 */
#pragma once

#include "lib/persist/store.h"

/* False if the store is read-only or broken, or has had another writer. */
bool ph_log_may_write(struct ph_store *store);

bool ph_log_begin(struct ph_store *store);

/* With NULL, the page becomes absent. Nothing is written for a page that is like that already. */
bool ph_log_put(struct ph_store *store, ph_page page, const void *bytes);

/* For a page of a table, where absent and zero are the same. */
bool ph_log_put_table(struct ph_store *store, ph_page page, const void *bytes);

/* Puts the changed pages. They stay marked as changed. */
bool ph_log_put_sheets(struct ph_store *store, const struct ph_sheets *sheets);

/* Has the transaction wait for what the store's batch has written outside the log. */
static inline void ph_log_depend_on_batch(struct ph_store *store) {
    store->attempt.wrote_outside = true;
}

/* Gives the transaction up unless `wanted`. `slots` is the heap's length. */
bool ph_log_end(struct ph_store *store, bool wanted, uint64_t slots);

/* Reads and checks the log of a header that was just read (replay.c). */
bool ph_log_replay(struct ph_store *store);

/* A record's head, then room for all of its contents. */
static inline struct ph_record_head *ph_log_record(struct ph_store *store) {
    if (ph_area_reserve(&store->record, (size_t)(1 + PH_RECORD_ENTRIES) * PH_PAGE))
        return store->record.data;
    ph_store_lacks_memory(store);
    return NULL;
}

static inline bool ph_is_blank(const void *bytes) {
    const char *page = bytes;
    return page[0] == 0 && __builtin_memcmp(page, page + 1, PH_PAGE - 1) == 0;
}
