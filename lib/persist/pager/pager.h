/*
 * The pager: numbered pages in one file, changed by atomic and durable transactions. It knows
 * nothing of what the pages hold.
 *
 * Each page has a fixed place in the file, its base page. A transaction appends new versions, or
 * their differences from the last, to a write-ahead log (wal.h). A checkpoint seals that WAL, once
 * it has saved the old versions that snapshots need (history.h), and copies its pages to their base
 * pages (checkpoint.h) when the readers allow (readers.h). No page that holds the only copy of
 * anything is overwritten, so a crash may garble whatever was not synced.
 *
 * Every call needs `lock`, which guards the whole structure. The pager releases it during writes
 * and syncs, so that other threads can read pages of the latest commit meanwhile. For anything
 * else the caller must also exclude other writers, from the start of a transaction to its end.
 *
 * A function that returns false or NULL has left the cause in the pager's `error`.
 */
#pragma once

#include "lib/base/bitset.h"
#include "lib/base/counters.h"
#include "lib/os/core/output.h"
#include "lib/os/core/vector.h"
#include "lib/os/file/file_lock.h"
#include "lib/persist/pager/format.h"

#include <errno.h>

struct ph_error {
    int code;              /* an errno value */
    struct ph_output text; /* a clause, in a buffer that is never flushed */
};

/* These macros set an error, and evaluate to false. */
#define PH_FAIL(error, code, ...) (ph_print(ph_error_begin(error, code), __VA_ARGS__), false)
#define PH_DAMAGED(error, ...) PH_FAIL(error, EBADMSG, "the file is damaged: " __VA_ARGS__)

/* Sets the error's code, and returns its empty text for the caller to fill. */
struct ph_output *ph_error_begin(struct ph_error *error, int code);

/* One stream's pages in memory (page_cache.h). */
struct ph_page_cache {
    struct ph_pager *pager;
    unsigned stream;
    struct ph_metadata_mapping pages;
    struct ph_bitset loaded, dirty;
    struct ph_bitset absent; /* pages that ph_page_cache_is_absent did not find in the file */
};

/* A link is one more than an index into some array of entries, or 0 for no entry. */
typedef PH_VECTOR(uint32_t) ph_link_vector;

struct ph_page_version {
    uint64_t checksum; /* of the whole page; or PH_ABSENT */
    /* The base page itself, a page of a WAL or of the history, or a difference in the WAL index. */
    ph_page_id location;
};

/* Stands for a stream in the location of a difference. It is never written to the file. */
enum { PH_IN_DIFFERENCES = PH_STREAMS - 1 };

static inline bool ph_is_difference(struct ph_page_version version) {
    return ph_stream_of(version.location) == PH_IN_DIFFERENCES;
}

struct ph_wal_index_entry {
    ph_page_id page;
    uint64_t transaction;
    struct ph_page_version version; /* an absent one's location is the base page */
    uint32_t previous, next;        /* link to the same page's entries before and after this one */
};

/* Stands for the last transaction, whichever that is. */
#define PH_LATEST UINT64_MAX

/* A pager starts zeroed, is never destroyed, and can be opened again once it has been closed. */
struct ph_pager {
    struct ph_lock *lock; /* NULL while only one thread can reach the pager */
    struct ph_file file;
    struct ph_error error;
    const char *syncing; /* the purpose of the last sync; the crash tests omit each in turn */
    size_t double_write_entries; /* in a record, if not 0: the crash tests need many batches */
    struct ph_file_header header;

    /* The state that opening resets. */
    struct ph_session {
        struct ph_file_lock writer, reader, snapshot;
        uint64_t as_of;             /* the transaction that page caches show */
        struct ph_file_state state; /* after the last transaction */
        unsigned header_copy_read;  /* the copy that opening chose, which updates write last */
        bool header_is_durable;     /* known only once this process has written one */
        bool name_is_durable;       /* this process has synced the directory */
        bool wal_tail_is_clean;     /* nothing at the WAL's end could pass for a record */
        int failure_code;           /* of an error after which the disk's contents are unknown */
        uint64_t phase;             /* the header's; a reader's may be the one before */
        uint64_t last_attempt;      /* of the last transaction, or 0 if that is not known */
        uint64_t wal_end;           /* in pages, in that phase's open WAL */
        uint64_t wal_allocated[2];  /* how many pages of each WAL are known to have disk blocks */
        size_t unpunchable_below;   /* pages of data that are mapped where a hole would do harm */
        size_t unpunched_pages; /* absent ones among them, which checkpoints have only counted */
        uint64_t written_bytes, checkpoints;
    } session;

    /* The transaction in progress. */
    struct ph_transaction {
        uint64_t attempt;        /* for its records */
        uint64_t position;       /* in the WAL, of the record that is being filled */
        size_t content_pages;    /* in that record */
        size_t first_difference; /* of that record: an offset among the WAL index's */
        size_t first_entry;      /* in the WAL index */
        size_t new_pages;        /* that could be written straight to their base pages */
        bool wrote_wal, wrote_outside_wal;
        bool changes_heap; /* its data, tables or counts; only such a transaction is a commit */
    } transaction;

    /* Consecutive pages that are to be written with one call (stream.h). */
    struct ph_write_batch {
        struct ph_metadata_mapping memory;
        char *pages; /* within `memory` */
        ph_page_id first;
        size_t count, capacity;
    } batch;

    struct ph_wal_index {
        PH_VECTOR(struct ph_wal_index_entry) entries;
        PH_VECTOR(char) differences;
        size_t accepted_bytes; /* of those; the rest are of the transaction in progress */
        ph_link_vector latest[PH_LOGGED_STREAMS];  /* each page's newest entry */
        struct ph_bitset pages[PH_LOGGED_STREAMS]; /* that have an entry */
        size_t discards;                           /* entries that make a page absent */
        size_t logged_pages; /* about how many have a version that is not in the base page */
    } wal_index;

    /* A list of old versions for each page, whose entries are in the catalog. */
    struct {
        ph_link_vector first[PH_CONTENT_STREAMS], next;
        bool is_loaded;
    } history;

    struct ph_bitset damaged_data; /* pages that checkpoints have had to write as they found them */
    struct ph_page_cache checksums[PH_CONTENT_STREAMS], catalog;
    struct ph_metadata_mapping record;  /* room for the longest WAL record */
    struct ph_metadata_mapping scratch; /* two pages, for use between releases of the lock */
};

static inline void ph_pager_lock(struct ph_pager *pager) {
    if (pager->lock)
        ph_lock(pager->lock);
}

static inline void ph_pager_unlock(struct ph_pager *pager) {
    if (pager->lock)
        ph_unlock(pager->lock);
}

#define ph_pager_assert_locked(pager) PH_ASSERT(!(pager)->lock || ph_lock_is_held((pager)->lock))

/* Creates a file with no pages, and leaves the pager closed. EEXIST: the path has a file. */
bool ph_pager_create(struct ph_pager *pager, const char *path, uintptr_t address);

/* Locks the file as its writer or a reader, and checks the header and the WAL. Writes nothing. */
bool ph_pager_open(struct ph_pager *pager, const char *path, bool writable);

/* Closes the pager, also after a failed open. Writes nothing. */
void ph_pager_close(struct ph_pager *pager);

/* Reads the header and the WAL again, which another process may have changed. */
bool ph_pager_reload(struct ph_pager *pager);

/* Drops the cached catalog and checksums, with any changes to them. */
void ph_pager_clear_caches(struct ph_pager *pager);

/* Reopens the file if the program has closed its descriptor, as it may between any two uses. */
bool ph_pager_ensure_open(struct ph_pager *pager);

/* Finds a page's version as of PH_LATEST or of a snapshot's number. */
bool ph_pager_locate(struct ph_pager *pager, ph_page_id page, uint64_t as_of,
                     struct ph_page_version *version);

/* Finds the version in the base page, whatever the WAL says. */
bool ph_pager_locate_base(struct ph_pager *pager, ph_page_id page, struct ph_page_version *version);

/* Fails with EBADMSG unless the bytes have the checksum. */
bool ph_pager_check_page(struct ph_pager *pager, ph_page_id page, uint64_t checksum,
                         const void *bytes);

struct ph_rebuilt {
    bool is_intact;     /* the bytes have the version's checksum */
    bool is_from_base;  /* some of them are the base page's */
    size_t differences; /* that were applied */
};

/* Reads a version that is not absent, as well as it can be read. Damage is no failure. */
bool ph_pager_rebuild(struct ph_pager *pager, ph_page_id page, struct ph_page_version version,
                      void *bytes, struct ph_rebuilt *rebuilt);

/* Reports that a page fails its checksum, and returns false. */
bool ph_pager_fail_page(struct ph_pager *pager, ph_page_id page);

/* These two read a page and verify its checksum. An absent page reads as zero. */
bool ph_pager_read_version(struct ph_pager *pager, ph_page_id page, struct ph_page_version version,
                           void *bytes);
bool ph_pager_read(struct ph_pager *pager, ph_page_id page, uint64_t as_of, void *bytes);

/* Reads and checks every page of the latest commit and of every snapshot. */
bool ph_pager_verify(struct ph_pager *pager);

/* Reads and checks every version of one page. Needs ph_history_load. */
bool ph_pager_verify_page(struct ph_pager *pager, ph_page_id page);

/* These set an error and return false. `action` is a phrase like "write the file". */
bool ph_error_no_memory(struct ph_error *error);
bool ph_error_read_only(struct ph_error *error);
bool ph_pager_fail(struct ph_pager *pager, int code, const char *action);
bool ph_pager_fail_lock(struct ph_pager *pager, int code);

/* Returns whether `code` is 0. Any other is an errno value, and becomes the pager's error. */
static inline bool ph_pager_check(struct ph_pager *pager, int code, const char *action) {
    return !code || ph_pager_fail(pager, code, action);
}
