/*
 * Gives free memory back to the kernel, with no thread and no timer.
 *
 * IDLE memory is free but may be resident: resident extents, and the arenas' empty runs and sparse
 * spans. A slow path that finds more of it than the budget (policies/heap/retain.h) releases the
 * excess, and makes lazy what may not stay dirty, oldest first. A purge never waits for another
 * purge, or for an arena's lock.
 */
#pragma once

#include "lib/heap/space/extent.h"

/*
 * Purges if idle memory is over the budget, or if the budget is due to decay by `now`, a reading of
 * ph_coarse_now. Returns whether that was so. The caller holds no lock.
 */
bool ph_purge_if_due(struct ph_space *space, uint64_t now);

/* Does any purge that a thread left to the purge lock's holder. Must follow every unlock of it. */
void ph_purge_if_requested(struct ph_space *space);

static inline void ph_unlock_purge(struct ph_space *space) {
    ph_unlock(&space->purge_lock);
    ph_purge_if_requested(space);
}

/* Brings the budget up to date and returns it. Needs the purge lock. */
struct ph_retain_budget ph_purge_update_budget(struct ph_space *space);

/* With every allocator lock: releases idle memory down to `keep` bytes. */
void ph_purge_idle(struct ph_space *space, size_t keep);

/* As ph_purge_idle, then walks the heap to release every span's empty pages. Returns the amount. */
size_t ph_purge_all(struct ph_space *space, size_t keep);
