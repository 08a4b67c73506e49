/*
 * Reference counts, in a stream of their own that is committed with the rest.
 *
 * A block's entry counts its references beyond the first. So a new block needs no entry, and a heap
 * that has never shared a block has no pages of counts. In any other heap, `free` clears the entry
 * and `realloc` moves it with the block.
 */
#pragma once

#include "lib/persist/heap/view.h"

/* Has free and realloc maintain the counts of a heap that is being opened, if it has any. */
void ph_counts_start(struct ph_persistent *heap);

/*
 * Adds 1, 0 or -1 to a block's references, and stores how many it then has. At 0 the caller frees
 * the block. Needs no lock. EINVAL: no live block starts there.
 */
bool ph_counts_add(struct ph_persistent *heap, const void *block, int change, uint64_t *references,
                   struct ph_error *error);

/* Clears the counts of the `live` blocks of the group at a slice. Needs the pager's lock. */
bool ph_counts_clear(struct ph_persistent *heap, size_t first, const struct ph_group *group);
