/*
 * The sweep: frees what the last pause left unreached, a little at a time and on bitmaps alone.
 *
 * The program cannot free garbage, so a run that has any stays as it was charted until it is swept.
 */
#pragma once

#include "lib/trace/chart.h"

/* It starts zeroed. */
struct ph_sweep {
    size_t slot;
    size_t freed_bytes, pointer_free_bytes; /* the second is part of the first */
};

/* With the collector's lock. Goes on for about `slots`. False if the sweep is over. */
bool ph_sweep_on(struct ph_sweep *sweep, const struct ph_chart *chart, size_t slots);
