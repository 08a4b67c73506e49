/*
 * A spill writes no page. It drops the private copies that equal their base pages, which the kernel
 * then reads on demand. It needs the threads stopped, or it would lose their writes.
 */
#pragma once

#include "lib/persist/commit/commit_pause.h"

/* Returns how many bytes of private copies the heap may keep. Needs the commit lock. */
size_t ph_spill_budget(struct ph_persistent *heap);

/* Decides, in a commit's pause, whether a spill should follow. */
bool ph_spill_is_due(struct ph_commit_pause *pause, bool is_low_on_memory);

/*
 * Spills, as the job of a pause that directly follows a commit. Keeps the pages that have changed
 * since, those that are in the WAL, and those that may point into the primary space: the collector
 * looks for such pointers in private copies only.
 */
bool ph_spill(struct ph_commit_pause *pause, void *unused);

/* Gives up the private copies of the system pages that lie wholly within these pages. */
void ph_drop_copies(const struct ph_persistent *heap, size_t from, size_t to);
