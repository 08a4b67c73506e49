/*
 * A checkpoint empties the log. It can fail or be cut short at any point, and lose nothing.
 *
 *   1. One more transaction adds the new relics and the new pages of checksums to the log.
 *   2. The latest version of each page is copied home, from the log and never from memory.
 *   3. A new header starts an empty log.
 */
#pragma once

#include "lib/persist/pager/pager.h"

/* EAGAIN: a reader or a forked child is using the pages at home. */
bool ph_checkpoint(struct ph_pager *pager);

/*
 * The same, for a file that is about to be closed. It gives the log's space back too, but for what
 * dropping a snapshot takes.
 */
bool ph_checkpoint_and_shrink(struct ph_pager *pager);

/* Gives the space of the empty log back, but for its first `keep` pages. */
void ph_checkpoint_trim_wal(struct ph_pager *pager, uint64_t keep);
