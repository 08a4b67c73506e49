/*
 * A commit gathers the changed pages in a pause (gather.h), and writes them once the threads run
 * again.
 *
 * A lone thread writes from the heap itself, within the pause. So do threads whose changes are too
 * large to copy. A checkpoint (upkeep.h) and a spill may follow.
 *
 * It needs the commit lock and no other.
 */
#pragma once

#include "lib/persist/heap/persistent.h"

enum ph_commit_cause {
    PH_COMMIT_EXPLICIT,
    /* The next two do not wait for a parent process to end, and spare a heap that has roots. */
    PH_COMMIT_AUTOMATIC,
    PH_COMMIT_LOW_MEMORY, /* also spills, and keeps the threads stopped until it has */
};

bool ph_commit(struct ph_persistent *heap, enum ph_commit_cause cause, struct ph_error *error);
