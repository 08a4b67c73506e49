/*
 * The one conservative marker. It clears from a chart every block that its inputs lead to, and
 * writes to no block.
 *
 * A value counts as a pointer to a block if it lies anywhere from the block's lead to its end
 * (policies/padding.h), whatever its top bits and wherever it is aligned (lib/os/sieve.h).
 *
 * All of this runs inside ph_call_aside, with every lock held and the other threads stopped.
 */
#pragma once

#include "lib/trace/crew.h"

/* Prepares the crew and draws the chart (ph_chart_draw). False if memory has run out. */
bool ph_mark_start(struct ph_crew *crew, struct ph_chart *chart, struct ph_space *space,
                   unsigned traced_kinds, const struct ph_pages *pages);

/* These mark what their argument points to directly, and leave the rest to ph_mark_finish. */
void ph_mark_pointer(struct ph_crew *crew, const void *pointer);
void ph_mark_bytes(struct ph_crew *crew, const void *bytes, size_t size);
void ph_mark_contents(struct ph_crew *crew, const void *block); /* one that is on the chart */

/* Marks all that those and the regions lead to. False if some region could not be read. */
bool ph_mark_finish(struct ph_crew *crew, const struct ph_region *regions, size_t count);
