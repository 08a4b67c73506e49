/* Moves a reader's memory to the latest commit, by the pages that differ. */
#pragma once

#include "lib/persist/heap/persistent.h"

/*
 * These take the heap's locks. No other thread may use the heap during the first. If that fails
 * with the memory between two commits, it poisons the heap.
 */
bool ph_persistent_refresh(struct ph_persistent *heap, bool *was_newer, struct ph_error *error);
bool ph_persistent_has_newer_commit(struct ph_persistent *heap, bool *is_newer,
                                    struct ph_error *error);
