/*
 * What fork does to a persistent heap.
 *
 * A child sees the file through every page that it has not copied, as a reader does. It therefore
 * holds a reader's lock (pager/readers.h) until it ends or calls exec. Where that lock cannot be
 * had or may not last, it holds a mapping that its parent can detect (child_liveness.h).
 *
 * The child has the heap to itself in memory. Once its parent has gone, as after daemon(), its
 * first commit makes it the writer.
 */
#pragma once

#include "lib/heap/space/hooks.h"
#include "lib/persist/heap/persistent.h"

/* The fork handler for all persistent heaps. */
void ph_persistent_fork(enum ph_fork_step step);

/* Fails unless this process is the writer or can become it. Needs the commit lock and no other. */
bool ph_become_writer(struct ph_persistent *heap, bool waits, struct ph_error *error);

/* Allows checkpoints again after a child's commit: the file now has all that the child sees. */
void ph_release_reader_lock(struct ph_persistent *heap);
