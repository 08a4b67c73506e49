/*
 * Draws a chart from the heap, and keeps it up to date. Unless noted, all of this needs every lock,
 * and a crew that has nothing left on its stacks.
 *
 * A block that is new to the chart is unreached, or grey if it is a root. One that was there before
 * keeps its colour. That may be a new block in an old one's place, which is then safely marked.
 */
#pragma once

#include "lib/mark/mark_table.h"

/* Empties the chart. Only one of a space's charts may be kept. It takes only the area's lock. */
void ph_mark_table_clear(struct ph_mark_table *table, struct ph_space *space, unsigned traced_kinds,
                         bool is_incremental);

/*
 * Goes on from `*slice`, which starts at 0, for about `runs` that have changed. It has caught up
 * when `*slice` reaches `chart->slices`. False if memory has run out.
 */
bool ph_mark_table_sync(struct ph_mark_table *table, size_t *slice, size_t runs);

/* With the other threads stopped: catches up, and erases the blocks that are in caches. */
bool ph_mark_table_sync_stopped(struct ph_mark_table *table);

/* With no lock: how many words a bitmap would have, at most, if it were drawn afresh now. */
size_t ph_mark_table_max_words(const struct ph_space *space);

/* With no lock: about how much more memory it would take to draw the chart now. */
size_t ph_mark_table_shortfall(const struct ph_mark_table *table, const struct ph_space *space);

/* These two need a kept chart, and no lock. */

/* Gives a run's blocks the colours of new ones. */
void ph_mark_table_unmark(struct ph_mark_table *table, const struct ph_mark_entry *entry);

/* Forgets a run's unreached blocks, and the run too if that leaves none. */
void ph_mark_table_forget_garbage(struct ph_mark_table *table, const struct ph_mark_entry *entry);
