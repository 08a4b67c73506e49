/*
 * Builds a mark table from the heap's bitmaps, and keeps it in step with them. Unless noted, these
 * functions need every allocator lock, and no worker may have items left on its stack.
 *
 * A block that is new to the table becomes unreached, or grey if it is a root. A block that was
 * there before keeps its colour. A new block in an old one's place may thus be marked, which is
 * safe. It may also be unreached and yet be a root because of its site. The heap flags the run when
 * that can happen (ph_site_tell), and a sync reads the sites of all of a run's unreached blocks.
 */
#pragma once

#include "lib/mark/mark_table.h"

/* Empties the table. Needs no lock. Only one table for each space may be incremental. */
void ph_mark_table_clear(struct ph_mark_table *table, struct ph_space *space, unsigned traced_kinds,
                         bool is_incremental);

/*
 * Syncs about `runs` changed runs, from `*slice` on, which starts at 0. The table has caught up
 * when `*slice` reaches `table->slices`. False if memory has run out.
 */
bool ph_mark_table_sync(struct ph_mark_table *table, size_t *slice, size_t runs);

/* Syncs everything in a pause, and erases the blocks that are in threads' caches. */
bool ph_mark_table_sync_stopped(struct ph_mark_table *table);

/*
 * Enters a block that has been taken from a span since that sync, as marked and scanned. False if
 * memory has run out, and the table is then of no use.
 */
bool ph_mark_table_add_scanned(struct ph_mark_table *table, const void *block);

/* Returns the most words that a bitmap would have if it were built now. Needs no lock. */
size_t ph_mark_table_max_words(const struct ph_space *space);

/* Returns about how much more memory the table would need if it were built now. Needs no lock. */
size_t ph_mark_table_shortfall(const struct ph_mark_table *table, const struct ph_space *space);

/* These two need an incremental table, and no lock. */

/* Makes all of a run's blocks unreached again, or grey if they are roots. */
void ph_mark_table_unmark(struct ph_mark_table *table, const struct ph_mark_entry *entry);

/* Forgets a run's unreached blocks, and the run too if that leaves none. */
void ph_mark_table_forget_garbage(struct ph_mark_table *table, const struct ph_mark_entry *entry);
