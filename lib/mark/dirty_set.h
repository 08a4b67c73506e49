/*
 * Dirt: the pages that must be scanned again because they have been written
 * (lib/os/vm/write_tracker.h).
 *
 * In the heap that is asked only of slices in which something has been scanned, so memory that
 * holds nothing but new blocks takes no fault and keeps its huge pages. Outside the heap, mappings
 * with much in them are TRACKED. The other roots are LOOSE, and are read whole in each pause.
 */
#pragma once

#include "lib/mark/mark_table.h"
#include "lib/mark/roots.h"
#include "lib/os/vm/write_tracker.h"

/* It starts zeroed and is never destroyed. */
struct ph_dirty_set {
    struct ph_buffer heap;        /* of struct ph_range: found, and yet to be turned grey */
    struct ph_buffer scan_ranges; /* of struct ph_scan_range: for the marker to read */
    size_t bytes;                 /* of all the dirty pages that have been found */
    size_t faulted_bytes;         /* of those, about how many had been clean */

    /* How far the taking has come. Zero it to start. */
    struct ph_dirty_cursor {
        size_t slice, root;
        uintptr_t address; /* in that root */
    } taking;

    /* As of the last pause. */
    struct ph_buffer tracked, last_tracked; /* of struct ph_range, tidy */
    struct ph_buffer untracked;             /* of struct ph_scan_range */
};

/*
 * Lists the next few dirty pages and makes them clean, in a fraction of a millisecond. With
 * `afresh` it lists none. Each page table that has any interrupts the process's other running
 * threads.
 */
enum ph_clear_result { PH_CLEARED_SOME, PH_CLEARED_ALL, PH_CLEAR_NO_MEMORY };
enum ph_clear_result ph_dirty_set_test_and_clear(struct ph_dirty_set *dirty_set,
                                                 const struct ph_mark_table *table,
                                                 const struct ph_pagemap *pagemap, bool afresh);

/* Lists the loose roots that a deputy can read, and with `afresh` all of the tracked ones. */
bool ph_dirty_set_list_roots(struct ph_dirty_set *dirty_set, bool afresh);

/* Comes before the next, which takes no lock. False if memory has run out. */
bool ph_dirty_set_reserve(struct ph_dirty_set *dirty_set);

/*
 * Once the chart has caught up with the list of the heap's pages: empties that, and has the marked
 * blocks on them scanned again. `breathe` is called every few dozen microseconds, unless NULL.
 */
void ph_dirty_set_turn_grey(struct ph_dirty_set *dirty_set, struct ph_mark_table *table,
                            void (*breathe)(void));

/* The rest is for a pause, and leaves the pages dirty. */

/* Divides the roots into tracked and loose, and lists what to read of the first. */
bool ph_dirty_set_partition_roots(struct ph_dirty_set *dirty_set, const struct ph_roots *roots,
                                  const struct ph_tracker *tracker,
                                  const struct ph_pagemap *pagemap);

/* Lists the heap's dirty pages. False, with none listed, if they pass `most` bytes or memory. */
bool ph_dirty_set_find(struct ph_dirty_set *dirty_set, const struct ph_mark_table *table,
                       const struct ph_tracker *tracker, const struct ph_pagemap *pagemap,
                       size_t most);
