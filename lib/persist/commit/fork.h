/*
 * What fork does to a persistent heap.
 *
 * A child sees the file through every page that it has not copied, so it holds a reader's lock
 * until it ends or calls exec; or is on a roll, if the file cannot be opened again. It has the heap
 * to itself in memory. Once its parent has gone, as after daemon(), its first commit makes it the
 * writer.
 */
#pragma once

#include "lib/heap/space/hooks.h"
#include "lib/persist/heap/persistent.h"

/* For ph_hooks. */
void ph_persistent_fork(enum ph_fork_step step);

/*
 * With the commit lock alone, before anything is written. Fails unless this process is the writer.
 */
bool ph_become_writer(struct ph_persistent *heap, bool waits, struct ph_error *error);

/* With the commit lock: whether a child that has no reader's lock may be using the file. */
static inline bool ph_has_child_without_lock(struct ph_persistent *heap) {
    return heap->writer.has_untracked_child || !ph_child_liveness_all_gone(&heap->writer.roll);
}

/* After a commit. The file then has all that the process sees, so checkpoints are safe again. */
static inline void ph_release_reader_lock(struct ph_persistent *heap) {
    if (!ph_file_lock_is_held(&heap->pager.session.reader))
        return;
    ph_file_lock_release(&heap->pager.session.reader);
    /* If the program has closed descriptors, the token's number may have become the store's. */
    ph_pager_ensure_open(&heap->pager);
    ph_file_lock_renew(&heap->pager.disk, &heap->pager.session.writer);
}

/* With the store's lock: keeps the latest commit as a snapshot, and commits an empty heap. */
bool ph_commit_empty_heap(struct ph_persistent *heap);
