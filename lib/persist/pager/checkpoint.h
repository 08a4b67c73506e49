/*
 * A checkpoint empties the WAL.
 *
 *   1. One more transaction logs the new pages of checksums, and the old page versions that it has
 *      copied to the history for snapshots.
 *   2. The latest version of each page is copied to its base page, from the WAL and never from
 *      memory.
 *   3. A header with a new epoch starts an empty WAL.
 *
 * A crash or a failure at any point loses nothing: until step 3 is durable, the WAL overrides every
 * base page that step 2 may have torn.
 */
#pragma once

#include "lib/persist/pager/pager.h"

/* EAGAIN: a reader or a forked child is using the base pages. */
bool ph_checkpoint(struct ph_pager *pager);

/* Returns whether the WAL has grown enough for a checkpoint. */
bool ph_checkpoint_is_wanted(const struct ph_pager *pager);

/* To follow a transaction. False if none was due, or if it failed. */
static inline bool ph_checkpoint_if_due(struct ph_pager *pager) {
    return ph_checkpoint_is_wanted(pager) && ph_checkpoint(pager);
}

/* Checkpoints a file that is about to be closed, and frees the WAL's disk blocks. */
bool ph_checkpoint_and_shrink(struct ph_pager *pager);

/* Frees the disk blocks of the WAL, if it is empty, except for its first `keep` pages. */
void ph_checkpoint_trim_wal(struct ph_pager *pager, uint64_t keep);
