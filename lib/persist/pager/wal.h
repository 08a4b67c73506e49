/*
 * Transactions, through the write-ahead log (WAL).
 *
 * Call ph_wal_begin, put each page at most once, and call ph_wal_end even if the others failed.
 * Either all of the pages are then durable, or none has changed. Which of the two is unknown only
 * after a failed sync, and the pager then refuses all further writes.
 *
 * A transaction is a row of records. Each is a page that lists page ids and checksums, followed by
 * the contents: whole pages, or their differences from the last version. Recovery accepts a
 * transaction only if its last record is there and every checksum matches, so the writes may reach
 * the disk in any order, and in the steady state one sync is enough. Further syncs come before it:
 * for the directory, the header and the WAL's end in a writer's first transaction, for each stream
 * that grows, and for pages written outside the WAL.
 */
#pragma once

#include "lib/persist/pager/header.h"

/* Returns the length of both WALs together. */
static inline uint64_t ph_wal_bytes(const struct ph_pager *pager) {
    const uint64_t sealed = pager->session.phase % 2 ? pager->header.sealed.end : 0;
    return (sealed + pager->session.wal_end) * PH_PAGE;
}

/* Fails if the pager is read-only, has had a failed sync, or has lost the writer's lock. */
bool ph_wal_may_write(struct ph_pager *pager);

/* The same, and makes all that this pager has read durable. */
bool ph_wal_prepare_to_write(struct ph_pager *pager);

bool ph_wal_begin(struct ph_pager *pager);

/* Sets a page's contents, or with NULL makes it absent. An unchanged page costs no write. */
bool ph_wal_put(struct ph_pager *pager, ph_page_id page, const void *bytes);

/*
 * Like ph_wal_put, for contents that may have been made from an unchecked copy of the base page.
 * If that is damaged it fails with EBADMSG, unless they leave it as it is or repair it.
 */
bool ph_wal_put_derived(struct ph_pager *pager, ph_page_id page, const void *bytes);

/* Like ph_wal_put, but makes a page of zeroes absent. Unmapped pages read the same either way. */
bool ph_wal_put_table(struct ph_pager *pager, ph_page_id page, const void *bytes);

/* Puts the cache's dirty pages, which stay marked as dirty. */
bool ph_wal_put_dirty(struct ph_pager *pager, const struct ph_page_cache *cache);

/* Makes the transaction durable if `keeps`, or drops it. If it changes the heap, `slices` is the
 * heap's new length. */
bool ph_wal_end(struct ph_pager *pager, bool keeps, uint64_t slices);

/* Reads and checks the WALs of a header that was just read, and rebuilds the WAL index. */
bool ph_wal_recover(struct ph_pager *pager);

/* Indexes the transactions that have been appended since. The header may be one phase ahead. */
bool ph_wal_catch_up(struct ph_pager *pager);

/* Sets `is_newer` if one of those is a commit, and leaves the index as it is. */
bool ph_wal_peek(struct ph_pager *pager, bool *is_newer);

static inline bool ph_is_zero_page(const void *bytes) {
    const char *page = bytes;
    return page[0] == 0 && __builtin_memcmp(page, page + 1, PH_PAGE - 1) == 0;
}
