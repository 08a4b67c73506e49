/*
 * Gives memory back to the system. It needs no thread and no timer: a free that takes the heap's
 * idle memory past the cushion releases the excess, the oldest first.
 */
#pragma once

#include "lib/heap/space/extent.h"

/*
 * Called, with no lock held, after memory has been freed. `effort` is a rough count of calls to
 * free; it decides how often to look at the clock and let an unused cushion fade.
 */
void ph_purge_if_due(struct ph_space *space, size_t effort);

/* Must follow every release of the purge lock: does the purge that other threads could not start.
 */
void ph_purge_if_requested(struct ph_space *space);

/* With the purge lock: brings the cushion up to date and returns it. */
size_t ph_purge_update_budget(struct ph_space *space);

/* With every lock: releases all empty pages but about `keep` bytes. Returns the bytes released. */
size_t ph_purge_all(struct ph_space *space, size_t keep);
