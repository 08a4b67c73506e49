/* A spill gives up private copies of pages, which then come from the file when they are needed. */
#pragma once

#include "lib/persist/commit/commit_pause.h"

/* How many bytes of private copies the heap may keep. With the commit lock. */
size_t ph_spill_budget(struct ph_persistent *heap);

/* In a commit's pause. `is_pressed`: memory is known to be short. */
bool ph_spill_is_due(struct ph_commit_pause *pause, bool is_pressed);

/*
 * A job for a pause that follows a commit and a checkpoint, with nothing written in between. It
 * does nothing unless the threads are stopped. It keeps the pages that have changed since, and
 * those that may point into the ordinary heap: the collector finds such pointers in private copies
 * only.
 */
bool ph_spill(struct ph_commit_pause *pause, void *unused);
