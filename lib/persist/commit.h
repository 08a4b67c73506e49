/*
 * A commit gathers the changed pages in a pause, and writes them once the threads run again.
 *
 * A lone thread writes from the heap itself, within the pause. So do threads whose changes are too
 * large to copy. Threads that cannot be stopped run on: their pages are then gathered and checked
 * until nothing has changed meanwhile, and the commit fails with EBUSY if that never happens.
 *
 * All of this needs the commit lock and no other.
 */
#pragma once

#include "lib/persist/persistent.h"

enum ph_commit_cause {
    PH_COMMIT_ASKED,
    /* The next two do not wait for a parent process to end, and spare a heap that has roots. */
    PH_COMMIT_TIMED,
    PH_COMMIT_PRESSED, /* also spills, and keeps the threads stopped until it has */
};

bool ph_commit(struct ph_persistent *heap, enum ph_commit_cause cause, struct ph_trouble *trouble);

/* With the store's lock too. A failure loses nothing. */
bool ph_commit_checkpoint(struct ph_persistent *heap);

/* After the last commit: leaves the file as small, and as quick to open, as it can be. */
void ph_commit_conclude(struct ph_persistent *heap);
