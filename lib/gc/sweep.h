/*
 * The sweep: frees what a marking left unreached, a little at a time and on bitmaps alone.
 *
 * The program cannot free garbage, so a run that has any stays as it was charted until it is swept.
 */
#pragma once

#include "lib/mark/mark_table.h"
#include "lib/os/vm/write_tracker.h"

/* Set the first group, and zero the rest. */
struct ph_sweep {
    struct ph_mark_table *table;
    /* If there is one, the chart is kept, and the marking has not looked for guard pages. */
    const struct ph_tracker *tracker;
    bool keeps_marks; /* and so wants the pages of marked blocks to stay clean */

    size_t slice, last_length, soiled_to;
    size_t freed_bytes, pointer_free_bytes; /* the second is part of the first */
};

/*
 * With the collector's lock. Goes on for about `slices`, or until it has freed about `bytes`. False
 * if the sweep is over.
 */
bool ph_sweep_step(struct ph_sweep *sweep, size_t slices, size_t bytes);
