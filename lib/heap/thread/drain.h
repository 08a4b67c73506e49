/*
 * DRAINS the caches of sleeping threads: another thread frees the cached blocks to their spans.
 *
 * The fast paths have no atomic operation and no fence, and sandboxes forbid membarrier. So a drain
 * is Dekker's protocol, in which the owner's fence is the one that the kernel makes when it takes a
 * thread off a processor:
 *
 *   1. The drainer leaves a REQUEST in the cache. A pop looks for one after its stores, and if it
 *      finds one it puts its block back and takes the slow path (bins.h).
 *   2. Some time later, the drainer finds that the request is still there, and that the owner's
 *      processor clock stands still. So each earlier pop is now visible, and each later one will
 *      see the request: a pop cannot take a block unnoticed, even if the owner stopped within it.
 *   3. The drainer frees what is in the bins and notes which blocks those were. It moves none of
 *      them, so the owner may wake in the middle of a push. Its later frees take the slow path.
 *   4. The owner ANSWERS in its next slow path, where it forgets those blocks (cache.c).
 *
 * The clock of a running thread stands still in a few cases, such as in gVisor. The protocol then
 * rests on the age of the request, which is far longer than any processor delays a store.
 *
 * An owner that is awake answers before step 2, and gives up the bins that it has not been using.
 * Steps 1 to 4 all hold the arena's lock.
 */
#pragma once

#include "lib/heap/space/types.h"

/*
 * Once in each step of the budget's decay: leaves a request in every cache that has open bins, and
 * drains some that have not answered the last one. Passes over arenas that are locked.
 */
void ph_drain_if_due(struct ph_space *space, uint64_t now);

/* Drains the caches of all sleeping threads. The others close theirs at their next slow path. */
void ph_drain_all(struct ph_space *space);
