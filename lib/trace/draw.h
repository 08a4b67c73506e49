/*
 * Draws a chart from the heap, and keeps it up to date. Unless noted, all of this needs every lock,
 * and a crew that has nothing left on its stacks.
 *
 * A block that is new to the chart is unreached, or grey if it is a root. One that was there before
 * keeps its colour. That may be a new block in an old one's place, which is then safely marked.
 */
#pragma once

#include "lib/trace/chart.h"

/* Empties the chart. Only one of a space's charts may be kept. It takes only the area's lock. */
void ph_chart_clear(struct ph_chart *chart, struct ph_space *space, unsigned traced_kinds,
                    bool is_kept);

/*
 * Goes on from `*slot`, which starts at 0, for about `runs` that have changed. It has caught up
 * when `*slot` reaches `chart->slots`. False if memory has run out.
 */
bool ph_chart_update(struct ph_chart *chart, size_t *slot, size_t runs);

/* With the other threads stopped: catches up, and erases the blocks that are in caches. */
bool ph_chart_complete(struct ph_chart *chart);

/* With no lock: how many words a bitmap would have, at most, if it were drawn afresh now. */
size_t ph_chart_most_words(const struct ph_space *space);

/* With no lock: about how much more memory it would take to draw the chart now. */
size_t ph_chart_shortfall(const struct ph_chart *chart, const struct ph_space *space);

/* These two need a kept chart, and no lock. */

/* Gives a run's blocks the colours of new ones. */
void ph_chart_unmark(struct ph_chart *chart, const struct ph_chart_entry *entry);

/* Forgets a run's unreached blocks, and the run too if that leaves none. */
void ph_chart_forget_garbage(struct ph_chart *chart, const struct ph_chart_entry *entry);
