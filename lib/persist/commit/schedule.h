/* When an open heap runs a checkpoint, and how it bounds its memory while readers prevent one. */
#pragma once

#include "lib/persist/heap/persistent.h"

/* These two need the commit lock and the pager's. They return whether the WAL has been emptied. */
bool ph_persistent_checkpoint(struct ph_persistent *heap);
bool ph_checkpoint_after_commit(struct ph_persistent *heap, bool even_if_not_due);

/* Leaves the file as small, and as quick to open, as can be. Needs the commit lock and no other. */
void ph_final_checkpoint(struct ph_persistent *heap);

/* Returns a clause that says why the heap refuses to allocate, or NULL if it does not. */
const char *ph_persistent_refusal(struct ph_persistent *heap);

/* An operation of the heap's backing. */
bool ph_persistent_may_allocate(const struct ph_backing *backing, size_t bytes);
