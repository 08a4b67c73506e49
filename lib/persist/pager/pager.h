/*
 * The store: numbered pages in one file, changed by atomic and durable transactions.
 *
 * A transaction appends its pages to a LOG and syncs once (log.c). A CHECKPOINT copies them from
 * there to their HOMES, which the program has mapped, and empties the log (checkpoint.c). Old
 * versions that a snapshot needs become RELICS in the history first (history.c). No page that holds
 * the only copy of anything is ever overwritten, so a crash may garble whatever was not synced.
 *
 * The store knows nothing of blocks. Its user holds `lock` round every call; that is let go during
 * writes and syncs, when other threads may read the latest tables and nothing else.
 *
 * A function that returns false or NULL has said why in `error`.
 */
#pragma once

#include "lib/base/bitset.h"
#include "lib/base/counters.h"
#include "lib/os/core/output.h"
#include "lib/os/file/file_lock.h"
#include "lib/persist/pager/format.h"

#include <errno.h>

struct ph_error {
    int code;              /* an errno value */
    struct ph_output text; /* a clause, in a buffer that is never flushed */
};

/* Is false. */
#define PH_FAIL(error, code, ...) (ph_print(ph_error_begin(error, code), __VA_ARGS__), false)
#define PH_DAMAGED(pager, ...) \
    PH_FAIL(&(pager)->error, EBADMSG, "the file is damaged: " __VA_ARGS__)

static inline struct ph_output *ph_error_begin(struct ph_error *error, int code) {
    *error = (struct ph_error){code, {.descriptor = -1}};
    return &error->text;
}

/* A stream's pages in memory, each read and checked when it is first used (sheets.h). */
struct ph_page_cache {
    unsigned stream;
    struct ph_metadata_mapping pages;
    struct ph_bitset loaded, changed;
    struct ph_bitset absent; /* some that the file does not have, unless they are loaded */
};

/* A log entry in memory. */
struct ph_wal_index_entry {
    ph_page_id page;
    uint64_t checksum, transaction;
    uint32_t location; /* in the log; 0 if it is absent or at home */
    uint32_t previous; /* for the same page: one more than its index, or 0 */
};

/* Consecutive pages that are to be written with one call (stream.h). */
struct ph_write_batch {
    struct ph_metadata_mapping area;
    char *pages; /* within that, if it has memory */
    ph_page_id first;
    size_t count, capacity;
};

/* Stands for the last transaction, whichever that is. */
#define PH_LATEST UINT64_MAX

/* It starts zeroed, is never destroyed, and can be opened again once it has been closed. */
struct ph_pager {
    struct ph_lock *lock; /* may be NULL */
    struct ph_file disk;
    struct ph_error error;
    const char *syncing; /* what the last sync was for */

    /* Opening zeroes this group. */
    struct ph_session {
        struct ph_file_lock writer, reader, pin;
        uint64_t as_of;             /* the transaction that the tables are read at */
        struct ph_file_state state; /* the latest */
        unsigned best_header;
        bool header_is_ours;  /* this process has written it, and so knows that it is durable */
        bool tail_is_clean;   /* nothing at the log's end could pass for a record */
        bool name_is_durable; /* this process has synced the directory, if it could */
        bool history_is_indexed;
        int failure_code; /* the error after which nobody knows what the disk holds */
        uint64_t wal_end, wal_allocated; /* in pages */
        size_t discards;                 /* in the log */
        /* A checkpoint punches none of the first `mapped_pages` of data, but counts (holes.h). */
        bool avoids_holes;
        size_t mapped_pages, unpunched_pages;
        uint64_t written_bytes, checkpoints;
    } session;
    struct ph_file_header header;

    /* The transaction in progress. */
    struct ph_transaction {
        uint64_t number, position;
        size_t first_entry, contents, new_pages;
        bool wrote_log, wrote_outside, changes_heap;
    } attempt;
    struct ph_metadata_mapping record;
    struct ph_write_batch batch;

    struct ph_buffer journal; /* of struct ph_wal_index_entry */
    struct ph_notes {
        struct ph_metadata_mapping
            latest; /* a uint32_t for each page, like ph_wal_index_entry.previous */
        struct ph_bitset logged;
    } notes[2 * PH_CONTENT_STREAMS];
    struct ph_page_cache checksums[PH_CONTENT_STREAMS], catalog;

    /* For each page its first relic, and for each relic the page's next; like `latest`. */
    struct ph_metadata_mapping first_relics[PH_CONTENT_STREAMS], next_relics;
    struct ph_metadata_mapping scratch;
};

/* Makes a file with an empty heap in it, and leaves the store closed. EEXIST: there is a file. */
bool ph_pager_create(struct ph_pager *pager, const char *path, uintptr_t address);

/* Takes the lock of a writer or a reader, and checks the header and the log. Writes nothing. */
bool ph_pager_open(struct ph_pager *pager, const char *path, bool writable);
/* Also after a failed open. Writes nothing. */
void ph_pager_close(struct ph_pager *pager);

/* Reads the header and the log again, which another process may have changed. */
bool ph_pager_reload(struct ph_pager *pager);

/* Comes before other calls whenever the program has run since the last. */
bool ph_pager_ensure_open(struct ph_pager *pager);

/* One version of a page. */
struct ph_page_version {
    uint64_t checksum; /* or PH_ABSENT */
    ph_page_id location;
};

/* `as_of` is PH_LATEST or the number of a snapshot. */
bool ph_pager_locate(struct ph_pager *pager, ph_page_id page, uint64_t as_of,
                     struct ph_page_version *version);
/* The version at home, whatever the log says. */
bool ph_pager_locate_base(struct ph_pager *pager, ph_page_id page, struct ph_page_version *version);

/* EBADMSG unless the bytes have that checksum. */
bool ph_pager_check_page(struct ph_pager *pager, ph_page_id page, uint64_t checksum,
                         const void *bytes);

/* These check what they read. An absent page reads as zero. */
bool ph_pager_read_version(struct ph_pager *pager, ph_page_id page, struct ph_page_version version,
                           void *bytes);
bool ph_pager_read(struct ph_pager *pager, ph_page_id page, uint64_t as_of, void *bytes);

/* Reads and checks every page of the latest commit and of every snapshot. */
bool ph_pager_verify(struct ph_pager *pager);
/* Every version of one page. It needs ph_history_load. */
bool ph_pager_verify_page(struct ph_pager *pager, ph_page_id page);

/* These are false. */
bool ph_error_no_memory(struct ph_error *error);
bool ph_pager_fail_no_memory(struct ph_pager *pager);
/* `doing` is like "write the file". */
bool ph_pager_fail(struct ph_pager *pager, int code, const char *doing);
bool ph_pager_fail_lock(struct ph_pager *pager, int code);
