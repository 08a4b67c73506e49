/*
 * A rollback returns a writer's memory to the last commit. It finds the changes as a commit does,
 * and reads those pages back instead of writing them. If any block has been allocated or freed, the
 * allocator forgets all runs and restores them from the tables on demand, as after opening.
 *
 * It stops no thread, so none may be using the heap. It writes nothing to the file.
 */
#pragma once

#include "lib/persist/heap/persistent.h"

/* Needs the collection lock and the commit lock, and no lock of the allocator. */
bool ph_rollback(struct ph_persistent *heap, struct ph_error *error);
