/* When an open heap runs a checkpoint. */
#pragma once

#include "lib/persist/heap/persistent.h"

/*
 * Returns whether the WAL has been emptied. This and the next need the commit lock and the pager's.
 */
bool ph_persistent_checkpoint(struct ph_persistent *heap);

/* Returns whether a checkpoint has ended. */
bool ph_checkpoint_after_commit(struct ph_persistent *heap, bool even_if_not_due);

/* Leaves the file as small, and as quick to open, as can be. Needs the commit lock and no other. */
void ph_final_checkpoint(struct ph_persistent *heap);

/* An operation of the heap's backing. */
bool ph_persistent_may_allocate(const struct ph_backing *backing, size_t bytes);
