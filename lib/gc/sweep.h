/*
 * The sweep frees the blocks that a marking left unreached, a little at a time and on bitmaps
 * alone. The program cannot free garbage, so a run that holds any stays as the mark table describes
 * it until it is swept.
 *
 * The sweep of a survey frees nothing, and has the blocks judged (probation/probation.h).
 *
 * After `dirty-pages` the sweep also lifts write protection in bulk from slices that the program
 * is likely to write to, which spares it a fault on each page.
 */
#pragma once

#include "lib/mark/mark_table.h"
#include "lib/mark/ranges.h"
#include "lib/os/vm/write_tracker.h"

/* The caller sets the first group of fields, and zeroes the rest. */
struct ph_sweep {
    struct ph_mark_table *table;
    const struct ph_write_tracker *tracker; /* NULL unless the barrier was `dirty-pages` */
    bool keeps_marks;          /* for a minor cycle, which needs marked blocks to stay protected */
    size_t pointer_free_bytes; /* in the table; the sweep subtracts what it frees */

    size_t slice;                /* the next one to sweep */
    struct ph_slice_range batch; /* adjacent slices that wait to be unprotected */
    size_t freed_bytes;
    size_t visited_blocks; /* whose sites have been read */
    bool is_cancelled;     /* it frees nothing more */
};

/* If set at start-up, it is called for each block from malloc that is about to be reclaimed. */
extern PH_HIDDEN void (*ph_sweep_on_malloc_block)(const void *block);

/*
 * Sweeps about `slices`, or until about `bytes` are freed, with the collector's lock. Returns
 * whether there is more to do.
 */
bool ph_sweep_step(struct ph_sweep *sweep, size_t slices, size_t bytes);
