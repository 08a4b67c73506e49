/*
 * A checkpoint empties the WAL. It has two halves, and each waits for readers (readers.h).
 *
 *   1. One more transaction logs the new pages of checksums, and the old page versions that it has
 *      copied to the history for snapshots.
 *   2. A header SEALS the WAL. Later transactions go to the other one.
 *
 *   3. The sealed WAL's last version of each page is copied to its base page, from the file and
 *      never from the heap's memory. One that is made from the base page goes there by way of the
 *      double-write area (double_write.h).
 *   4. A header drops the sealed WAL.
 *
 * A crash or a failure at any point loses nothing: until step 4 is durable, every base page that
 * step 3 may have garbled is whole in the sealed WAL or in the double-write area.
 */
#pragma once

#include "lib/persist/pager/pager.h"

/* Goes as far as it can. EAGAIN: the WAL is not empty, because of a reader or a forked child. */
bool ph_checkpoint(struct ph_pager *pager);

/* Returns whether a checkpoint is half done, or the WAL has grown enough for one. */
bool ph_checkpoint_is_wanted(struct ph_pager *pager);

/*
 * To follow a transaction. False if no checkpoint has ended; `failure_code` says if that matters.
 */
bool ph_checkpoint_if_due(struct ph_pager *pager);

/* Checkpoints a file that is about to be closed, and frees the WAL's disk blocks. */
bool ph_checkpoint_and_shrink(struct ph_pager *pager);

/* Frees the disk blocks of each WAL that is not in use, except for the first `keep` pages. */
void ph_checkpoint_trim_wal(struct ph_pager *pager, uint64_t keep);

/* The same, but keeps those that the WALs will use again, since overwriting them is quickest. */
void ph_checkpoint_trim_excess(struct ph_pager *pager);
