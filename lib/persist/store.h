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
 * A function that returns false or NULL has said why in `trouble`.
 */
#pragma once

#include "lib/base/counters.h"
#include "lib/os/file_lock.h"
#include "lib/os/output.h"
#include "lib/persist/bits.h"
#include "lib/persist/format.h"

#include <errno.h>

struct ph_trouble {
    int error;             /* an errno value */
    struct ph_output text; /* a clause, in a buffer that is never flushed */
};

/* Is false. */
#define PH_FAIL(trouble, error, ...) \
    (ph_print(ph_trouble_begin(trouble, error), __VA_ARGS__), false)
#define PH_DAMAGED(store, ...) \
    PH_FAIL(&(store)->trouble, EBADMSG, "the file is damaged: " __VA_ARGS__)

static inline struct ph_output *ph_trouble_begin(struct ph_trouble *trouble, int error) {
    *trouble = (struct ph_trouble){error, {.descriptor = -1}};
    return &trouble->text;
}

/* A stream's pages in memory, each read and checked when it is first used (sheets.h). */
struct ph_sheets {
    unsigned stream;
    struct ph_area pages;
    struct ph_bits loaded, changed;
    struct ph_bits absent; /* some that the file does not have, unless they are loaded */
};

/* A log entry in memory. */
struct ph_logged {
    ph_page page;
    uint64_t sum, transaction;
    uint32_t place;    /* in the log; 0 if it is absent or at home */
    uint32_t previous; /* for the same page: one more than its index, or 0 */
};

/* Consecutive pages that are to be written with one call (stream.h). */
struct ph_batch {
    struct ph_area area;
    char *pages; /* within that, if it has memory */
    ph_page first;
    size_t count, capacity;
};

/* Stands for the last transaction, whichever that is. */
#define PH_LATEST UINT64_MAX

/* It starts zeroed, is never destroyed, and can be opened again once it has been closed. */
struct ph_store {
    struct ph_lock *lock; /* may be NULL */
    struct ph_disk disk;
    struct ph_trouble trouble;
    const char *syncing; /* what the last sync was for */

    /* Opening zeroes this group. */
    struct ph_session {
        struct ph_token writer, reader, pin;
        uint64_t as_of;        /* the transaction that the tables are read at */
        struct ph_state state; /* the latest */
        unsigned best_header;
        bool header_is_ours;  /* this process has written it, and so knows that it is durable */
        bool tail_is_clean;   /* nothing at the log's end could pass for a record */
        bool name_is_durable; /* this process has synced the directory, if it could */
        bool history_is_indexed;
        int broken;                     /* the error after which nobody knows what the disk holds */
        uint64_t log_end, log_reserved; /* in pages */
        size_t discards;                /* in the log */
        /* A checkpoint punches none of the first `mapped_pages` of data, but counts (holes.h). */
        bool avoids_holes;
        size_t mapped_pages, unpunched_pages;
        uint64_t written_bytes, checkpoints;
    } session;
    struct ph_header header;

    /* The transaction in progress. */
    struct ph_attempt {
        uint64_t number, position;
        size_t first_entry, contents, new_pages;
        bool wrote_log, wrote_outside, changes_heap;
    } attempt;
    struct ph_area record;
    struct ph_batch batch;

    struct ph_buffer journal; /* of struct ph_logged */
    struct ph_notes {
        struct ph_area latest; /* a uint32_t for each page, like ph_logged.previous */
        struct ph_bits logged;
    } notes[2 * PH_PARTS];
    struct ph_sheets sums[PH_PARTS], catalog;

    /* For each page its first relic, and for each relic the page's next; like `latest`. */
    struct ph_area first_relics[PH_PARTS], next_relics;
    struct ph_area scratch;
};

/* Makes a file with an empty heap in it, and leaves the store closed. EEXIST: there is a file. */
bool ph_store_create(struct ph_store *store, const char *path, uintptr_t address);

/* Takes the lock of a writer or a reader, and checks the header and the log. Writes nothing. */
bool ph_store_open(struct ph_store *store, const char *path, bool writable);
/* Also after a failed open. Writes nothing. */
void ph_store_close(struct ph_store *store);

/* Reads the header and the log again, which another process may have changed. */
bool ph_store_reload(struct ph_store *store);

/* Comes before other calls whenever the program has run since the last. */
bool ph_store_regain(struct ph_store *store);

/* One version of a page. */
struct ph_version {
    uint64_t sum; /* or PH_ABSENT */
    ph_page place;
};

/* `as_of` is PH_LATEST or the number of a snapshot. */
bool ph_store_locate(struct ph_store *store, ph_page page, uint64_t as_of,
                     struct ph_version *version);
/* The version at home, whatever the log says. */
bool ph_store_locate_at_home(struct ph_store *store, ph_page page, struct ph_version *version);

/* EBADMSG unless the bytes have that checksum. */
bool ph_store_check(struct ph_store *store, ph_page page, uint64_t sum, const void *bytes);

/* These check what they read. An absent page reads as zero. */
bool ph_store_fetch(struct ph_store *store, ph_page page, struct ph_version version, void *bytes);
bool ph_store_read(struct ph_store *store, ph_page page, uint64_t as_of, void *bytes);

/* Reads and checks every page of the latest commit and of every snapshot. */
bool ph_store_verify(struct ph_store *store);
/* Every version of one page. It needs ph_history_index. */
bool ph_store_verify_page(struct ph_store *store, ph_page page);

/* These are false. */
bool ph_trouble_no_memory(struct ph_trouble *trouble);
bool ph_store_lacks_memory(struct ph_store *store);
/* `doing` is like "write the file". */
bool ph_store_cannot(struct ph_store *store, int error, const char *doing);
bool ph_store_cannot_lock(struct ph_store *store, int error);
