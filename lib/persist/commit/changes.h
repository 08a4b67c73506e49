/* What can be learnt of a heap's pages within a pause: which have changed, and what they hold. */
#pragma once

#include "lib/persist/commit/commit_pause.h"

/*
 * Adds to the pending pages all that may have changed since the last search. `news` gets the bytes
 * of those that are known to have, or that were not pending.
 */
bool ph_changes_find(struct ph_commit_pause *pause, size_t *news);

/* Shows `visit` the process's own copies, or the whole range if those are not known. */
bool ph_changes_visit_copies(const struct ph_commit_pause *pause, struct ph_range range,
                             ph_pages_visitor *visit, void *context);

/* Where a page can be read: in place, or copied to `spare`. NULL is a failure. */
const void *ph_changes_read(const struct ph_commit_pause *pause, size_t index, void *spare);
