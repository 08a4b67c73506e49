/*
 * The workers of a marker, and how they share its work. mark.c has what each worker does.
 *
 * The thread that runs the marker is the first worker. It starts helper threads one by one, and
 * only while there is work to share, so a small heap or one long list needs none. Each worker has a
 * mark stack of a fixed size. Blocks that do not fit turn grey in the mark table, so no shape of
 * graph needs more memory. A worker with an empty stack takes, in this order: items that another
 * has put in the pool, a piece of a scan range or large block, or the grey blocks of a few spans.
 *
 * A PASS lasts until the work runs out, or its deadline or budget allows too few workers. What is
 * left is on the first worker's stack and in the table, for a pass that may be in another task.
 */
#pragma once

#include "lib/mark/mark_table.h"
#include "lib/os/vm/pointer_filter.h"

/*
 * The program can protect only whole pages, so a block below this size is read directly, even while
 * the program runs.
 */
enum { PH_MIN_MPROTECT_SIZE = 4096 };

/*
 * A marked block that is yet to be scanned. The high bits have its offset, and the low bits its
 * size, or 0 for a large block. Short neighbours whose bits are in one word may be one item.
 */
typedef uint64_t ph_mark_item;
enum { PH_ITEM_SHIFT = 20 };
_Static_assert(2 * PH_ITEM_IS_TYPED == 1 << PH_ITEM_SHIFT, "the flag is the highest of those");

PH_INLINE ph_mark_item ph_mark_item_of(const struct ph_mark_entry *entry, size_t index) {
    return ph_mark_entry_offset(entry, index) << PH_ITEM_SHIFT | entry->item_bits;
}

PH_INLINE size_t ph_mark_item_size(ph_mark_item item) {
    return item % PH_ITEM_IS_TYPED;
}

enum {
    PH_STACK_ITEMS = 32768,
    /* A worker may push this many items between two checks of its stack's depth. */
    PH_STACK_SLACK = 1024,
    PH_POOL_ITEMS = 1024,
    /* Enough for a batch of chains to finish with a word before another word displaces it. */
    PH_PENDING_WORDS = 1024,
    /* Scanning a block of this size twice would cost far more than an atomic operation. */
    PH_MIN_SIZE_TO_MARK_ATOMICALLY = 1024,
    PH_RECENT_OFFSETS = 256,
};

/*
 * Marks that a worker has not yet published. An atomic operation costs as much as all the rest of
 * marking a block, so when there are helpers, marks go to the table a word at a time. Until then
 * another worker may mark and scan the same small block too, which does no harm.
 */
struct ph_pending_marks {
    _Atomic uint64_t *word; /* in the table's `unreached`, or NULL */
    uint64_t bits;
};

struct ph_worker {
    struct ph_marker *marker;
    size_t rank;       /* 0 for the first worker */
    bool read_nothing; /* its last piece had no written page */
    ph_mark_item *bottom, *top;
    size_t effort; /* its measure of time: roughly the bytes scanned since the work last ran out */
    size_t limit, limit_expiry;       /* the worker limit, and the effort at which to ask again */
    struct ph_pending_marks *pending; /* PH_PENDING_WORDS of them; all published between passes */
    size_t published_at;              /* the effort when all were last published */
    size_t recent[PH_RECENT_OFFSETS]; /* a hash table of offsets that it has marked in this pass */
};

/* A pass's deadline is a time on ph_now's clock, or else one of these. */
enum {
    PH_NO_DEADLINE,
    PH_WITHIN_BUDGET, /* the pass ends when the marker process's budget allows too few workers */
};

/*
 * A watcher learns of each block as it is marked, which ephemerons need. A marker that has one
 * starts no helpers, but sets `has_helpers`: only that variant of its loops looks for a watcher.
 */
struct ph_mark_watcher {
    void (*marked)(size_t bit); /* the block's, counted from the start of a bitmap */
    /* May mark, when the worker's stack is empty. False if it had nothing to do. */
    bool (*find_work)(struct ph_marker *marker);
};

/* A marker holds addresses of blocks, so it must lie in a metadata mapping or the pause stack. */
struct ph_marker {
    /* Constant while there are helpers. */
    struct ph_mark_table *table;
    const struct ph_page_reader *pages;
    struct ph_pointer_filter filter;
    void (*work)(struct ph_worker *worker); /* takes work until there is none */
    uint64_t deadline;                      /* of the current pass */
    const struct ph_mark_watcher *watcher;  /* or NULL */

    /* Read anywhere, relaxed. Starting and joining the helpers orders the last two. */
    atomic_bool done; /* the pass is over; set under the lock */
    atomic_bool has_helpers;
    atomic_bool read_failed; /* some range could not be read */

    alignas(PH_CACHE_LINE) struct ph_worker first;
    alignas(PH_CACHE_LINE) _Atomic size_t root_bytes; /* read outside the space; relaxed */
    _Atomic size_t untouched_bytes; /* in large blocks, never written and so not read; relaxed */

    alignas(PH_CACHE_LINE) atomic_uint lock; /* guards the rest, and the table's queue */
    atomic_uint wake_word;                   /* changes when idle workers should look again */
    _Atomic size_t idle;                     /* read anywhere, relaxed */
    size_t helpers, max_helpers;
    const ph_scan_range_vector *scan_ranges; /* or NULL */
    size_t ranges_done;
    struct ph_scan_range unread; /* what is left of the open range, which is handed out in pieces */
    size_t piece_size;
    size_t pool_count;
    ph_mark_item pool[PH_POOL_ITEMS];
};

/* Sets up the first worker of a marker that is otherwise zeroed. False if memory has run out. */
bool ph_workers_start(struct ph_marker *marker);

/* Maps the helpers' memory in advance, for a first worker that may take no lock. */
void ph_workers_reserve(struct ph_marker *marker);

/* Makes one pass, and joins its helpers. False if work is left. */
bool ph_workers_make_pass(struct ph_marker *marker, uint64_t deadline);

static inline bool ph_workers_are_done(const struct ph_marker *marker) {
    return atomic_load_explicit(&marker->done, memory_order_relaxed);
}

/*
 * Waits for work for a worker whose stack is empty. Fills either its stack or `*piece`, which is
 * otherwise left empty. False if the pass is over.
 */
bool ph_worker_take_work(struct ph_worker *worker, struct ph_scan_range *piece);

/* Checks the worker limit, and shares work with others. Call it every few dozen microseconds. */
void ph_worker_share_work(struct ph_worker *worker);

/* Turns items grey in the table, for any worker to take later. */
void ph_workers_defer(struct ph_marker *marker, const ph_mark_item *items, size_t count);

/* Defers the older half of a full stack. */
void ph_worker_overflow(struct ph_worker *worker);
