/*
 * The dirty set: the pages that must be scanned again because the program has written to them. The
 * kernel reports the writes (lib/os/vm/write_tracker.h). To CLEAR a page's dirty bit is to
 * write-protect the page, which is then CLEAN until the program writes to it.
 *
 * In the heap, only slices in which a block has been scanned are write-protected, so memory that
 * holds nothing but new blocks takes no fault and keeps its huge pages. Outside the heap, mappings
 * with many written pages are tracked too. The other roots are untracked: each pause reads them.
 */
#pragma once

#include "lib/mark/mark_table.h"
#include "lib/mark/roots.h"
#include "lib/os/vm/write_tracker.h"

/* The set starts zeroed and is never destroyed. */
struct ph_dirty_set {
    struct ph_mark_table *table;
    const struct ph_write_tracker *tracker;
    const struct ph_pagemap *pagemap;

    ph_range_vector heap;             /* dirty pages whose blocks are yet to be turned grey */
    ph_scan_range_vector scan_ranges; /* for the marker to read */
    size_t bytes;                     /* in all the dirty pages that have been found */
    size_t faulted_bytes;             /* about how many of those bytes cost the program a fault */

    /* How far ph_dirty_set_test_and_clear has come. */
    struct ph_dirty_cursor {
        size_t slice, root;
        uintptr_t address; /* within that root */
    } cursor;

    /* The roots as of the last pause. The ranges are normalized. */
    ph_range_vector tracked, last_tracked;
    ph_scan_range_vector untracked;
};

/* Empties the set for a new cycle. It keeps its division of the roots. */
void ph_dirty_set_reset(struct ph_dirty_set *set, struct ph_mark_table *table,
                        const struct ph_write_tracker *tracker, const struct ph_pagemap *pagemap);

enum ph_clear_result { PH_CLEARED_SOME, PH_CLEARED_ALL, PH_CLEAR_NO_MEMORY };

/*
 * Lists the next few dirty pages and clears them, in a fraction of a millisecond. After
 * PH_CLEARED_ALL it starts over. `is_initial` says that everything will be scanned anyway, so that
 * no page need be listed. Each page table that changes interrupts the process's running threads.
 */
enum ph_clear_result ph_dirty_set_test_and_clear(struct ph_dirty_set *set, bool is_initial);

/* Lists the untracked roots that the marker process can read, and if `is_initial` the tracked. */
bool ph_dirty_set_list_roots(struct ph_dirty_set *set, bool is_initial);

/* Makes room for ph_dirty_set_turn_grey, which may take no lock. False if memory has run out. */
bool ph_dirty_set_reserve(struct ph_dirty_set *set);

/*
 * Has the marked blocks on the listed heap pages scanned again, and empties that list. The table
 * must have been synced since the listing. Calls `yield`, if any, every few dozen microseconds.
 */
void ph_dirty_set_turn_grey(struct ph_dirty_set *set, void (*yield)(void));

/* The rest is for a pause, and leaves the pages dirty. */

/* Divides the roots into tracked and untracked, and lists what must be read of the tracked ones. */
bool ph_dirty_set_partition_roots(struct ph_dirty_set *set, const struct ph_roots *roots);

/* Lists the heap's dirty pages. False, with none listed, past `max_bytes` or for want of memory. */
bool ph_dirty_set_find(struct ph_dirty_set *set, size_t max_bytes);
