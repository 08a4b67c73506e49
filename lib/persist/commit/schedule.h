/* When an open heap empties its log, and how it bounds its memory while it cannot. */
#pragma once

#include "lib/persist/heap/persistent.h"

/* With the commit lock and the store's. A failure loses nothing. */
bool ph_persistent_checkpoint(struct ph_persistent *heap);

/* Likewise, but unless the caller insists only if one is due. True if there has been one. */
bool ph_checkpoint_after_commit(struct ph_persistent *heap, bool insists);

/*
 * With the commit lock alone, at the end: leaves the file as small, and quick to open, as can be.
 */
void ph_final_checkpoint(struct ph_persistent *heap);

/* For struct ph_backing. */
bool ph_persistent_may_allocate(const struct ph_backing *backing, size_t bytes);
