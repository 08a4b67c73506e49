/*
 * What fork does to a persistent heap.
 *
 * A child sees the file through every page that it has not copied, so it holds a reader's lock
 * until it ends or calls exec; or is on a roll, if the file cannot be opened again. It has the heap
 * to itself in memory. Once its parent has gone, as after daemon(), its first commit makes it the
 * writer.
 */
#pragma once

#include "lib/heap/hooks.h"
#include "lib/persist/persistent.h"

/* For ph_hooks. */
void ph_heirs_fork(enum ph_fork_step step);

/*
 * With the commit lock alone, before anything is written. Fails unless this process is the writer.
 */
bool ph_heir_claim(struct ph_persistent *heap, bool waits, struct ph_trouble *trouble);

/* With the commit lock: whether a child that has no reader's lock may be using the file. */
static inline bool ph_has_child_without_lock(struct ph_persistent *heap) {
    return heap->life.has_unseen_child || !ph_roll_is_empty(&heap->life.roll);
}

/* After a commit. The file then has all that the process sees, so checkpoints are safe again. */
static inline void ph_heir_settle(struct ph_persistent *heap) {
    if (!ph_is_held(&heap->store.session.reader))
        return;
    ph_disk_let_go(&heap->store.session.reader);
    /* If the program has closed descriptors, the token's number may have become the store's. */
    ph_store_regain(&heap->store);
    ph_disk_renew(&heap->store.disk, &heap->store.session.writer);
}

/* With the store's lock: keeps the latest commit as a snapshot, and commits an empty heap. */
bool ph_start_afresh(struct ph_persistent *heap);
