/*
 * The crew: the workers that mark, and how they share the work.
 *
 * The thread that pauses is the first worker. It starts helpers one by one, and only while it has
 * more than it can do, so a small heap or one long list costs none. Each worker has a stack of
 * blocks of a fixed size. What does not fit turns grey on the chart, so no shape of graph needs
 * more memory.
 *
 * A crew with an worker_limit stops within some dozens of microseconds of losing it. Its work is
 * then on the first worker's stack and on the chart, for the next run, which may be another task's.
 */
#pragma once

#include "lib/mark/mark_table.h"
#include "lib/os/vm/pointer_filter.h"

/*
 * The program can protect only whole pages, so a shorter block than this is loaded from even if the
 * pages are `racing`.
 */
enum { PH_MIN_PROTECTED_SIZE = 4096 };

/*
 * A marked block that is yet to be scanned: its offset, above its size or 0 if it is large. Short
 * neighbours whose bits are in one word may be one item.
 */
typedef uint64_t ph_mark_item;
enum { PH_ITEM_SHIFT = 20 };
_Static_assert(PH_CLASS_MAX_SIZE < 1 << PH_ITEM_SHIFT, "a class's size must fit");

PH_INLINE ph_mark_item ph_mark_item_of(const struct ph_mark_entry *entry, size_t index) {
    return ph_mark_entry_offset(entry, index) << PH_ITEM_SHIFT | entry->size;
}

PH_INLINE size_t ph_mark_item_size(ph_mark_item item) {
    return item % (1 << PH_ITEM_SHIFT);
}

enum {
    PH_STACK_ITEMS = 32768,
    /* A worker may push this many between two looks at its stack's depth. */
    PH_STACK_SLACK = 1024,
    PH_POOL_ITEMS = 1024,
    /* Enough for a batch of chains to finish with a word before another takes its place. */
    PH_PENDING_WORDS = 1024,
    /* To scan such a block twice would cost far more than an atomic operation. */
    PH_MIN_SIZE_TO_MARK_ATOMICALLY = 1024,
    PH_RECENT_OFFSETS = 256,
};

/*
 * An atomic operation costs as much as all the rest of marking a block. So a worker with company
 * notes its marks here, and publishes a word of them at a time. Until then another may mark and
 * scan the same small block too, which does no harm.
 */
struct ph_pending_marks {
    _Atomic uint64_t *word; /* of the chart's `unreached`, or NULL */
    uint64_t bits;
};

struct ph_worker {
    struct ph_marker *marker;
    size_t rank;       /* 0 for the first */
    bool read_nothing; /* in its last piece */
    ph_mark_item *bottom, *top;
    size_t effort; /* roughly, the bytes that it has scanned since the crew was last idle */
    size_t allowed, allowed_until;    /* the worker_limit, and the effort at which to ask again */
    struct ph_pending_marks *pending; /* PH_PENDING_WORDS of them; all published between runs */
    size_t published_at;              /* its effort then */
    size_t recent[PH_RECENT_OFFSETS]; /* some that it has marked in this run, by a hash */
};

/* Returns how many workers may work at this moment. */
typedef size_t ph_worker_limit(const struct ph_marker *marker);

/* Keep it in an area, such as the stack of ph_call_on_pause_stack: it holds addresses of blocks. */
struct ph_marker {
    /* Constant while there are helpers. */
    struct ph_mark_table *table;
    const struct ph_page_reader *pages;
    struct ph_pointer_filter filter;
    void (*work)(struct ph_worker *worker); /* takes work until there is none */
    ph_worker_limit *worker_limit;          /* NULL for no limit */
    uint64_t deadline;                      /* for one such limit */
    atomic_bool done;                       /* set under the lock, and read anywhere, relaxed */
    atomic_bool has_helpers;                /* relaxed: starting and joining them orders it */
    atomic_bool failed;                     /* some region could not be read; likewise */

    alignas(PH_CACHE_LINE) struct ph_worker first;
    alignas(PH_CACHE_LINE) _Atomic size_t root_bytes; /* read outside the space; relaxed */
    _Atomic size_t untouched_bytes; /* of large blocks, and so not read; relaxed */

    alignas(PH_CACHE_LINE) atomic_uint lock; /* guards the rest */
    atomic_uint news;                        /* changes when idle workers should look again */
    _Atomic size_t idle;                     /* read anywhere, relaxed */
    size_t helpers, max_helpers;
    const ph_scan_range_vector *scan_ranges; /* or NULL */
    size_t ranges_done;
    struct ph_scan_range rest; /* of the region that is being handed out */
    size_t piece_size;
    size_t pool_count;
    ph_mark_item pool[PH_POOL_ITEMS];
};

/* Set the constant fields first, and zero the rest. False if memory has run out. */
bool ph_workers_start(struct ph_marker *marker);

/* Gets the helpers' memory beforehand, for a first worker that may take no lock. */
void ph_workers_reserve(struct ph_marker *marker);

/* Returns when the helpers are gone. False if there is work left. */
bool ph_workers_run(struct ph_marker *marker);

static inline bool ph_workers_are_done(const struct ph_marker *marker) {
    return atomic_load_explicit(&marker->done, memory_order_relaxed);
}

/*
 * For a worker whose stack is empty. Waits, then fills the stack or `*piece`, which is otherwise
 * left empty. False if the run is over.
 */
bool ph_worker_take_work(struct ph_worker *worker, struct ph_scan_range *piece);

/* Every few dozen microseconds: heeds the worker_limit, and gives idle workers some work. */
void ph_worker_share_work(struct ph_worker *worker);

/* Turns items grey. */
void ph_workers_defer(struct ph_marker *marker, const ph_mark_item *items, size_t count);

/* Puts off the older half of the stack. */
void ph_worker_overflow(struct ph_worker *worker);
