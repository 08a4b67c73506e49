/*
 * Reference counts, in a stream of their own that is committed with the rest.
 *
 * A block's entry counts its references beyond the first. So a new block needs none, and a heap
 * that has never had a shared block has no such pages. In a heap that has, `free` clears the entry
 * and a block that moves takes it along (lib/heap/space/backing.h).
 */
#pragma once

#include "lib/persist/heap/persistent.h"

/* For a heap that is being opened. */
void ph_counts_start(struct ph_persistent *heap);

/*
 * With no lock: adds 1, 0 or -1 to a block's references, and stores how many there then are. At 0
 * the caller frees it. EINVAL: no live block starts there.
 */
bool ph_counts_add(struct ph_persistent *heap, const void *block, int change, uint64_t *references,
                   struct ph_error *error);

/* With the store's lock, for blocks of a run that are about to be swept. */
bool ph_counts_clear(struct ph_persistent *heap, size_t first, const uint64_t *blocks,
                     size_t words);
