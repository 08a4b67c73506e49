/*
 * The sweep: frees what the last pause left unreached, a little at a time and on bitmaps alone.
 *
 * The program cannot free garbage, so a run that has any stays as it was charted until it is swept.
 */
#pragma once

#include "lib/trace/chart.h"

/*
 * With the collector's lock. Sweeps the runs that start from `*slot` on, for about `slots`, and
 * returns the bytes freed. It is over when `*slot` is chart->slots.
 */
size_t ph_sweep(const struct ph_chart *chart, size_t *slot, size_t slots);
