/* Within a pause, finds which of a heap's pages have changed, and reads them. */
#pragma once

#include "lib/persist/commit/commit_pause.h"

/*
 * Makes pending all pages that may have changed since the last search: those that the write tracker
 * reports, or without one every private copy. `new_bytes` is 0 only if it has found no new
 * change, and is at least the size of the new private copies.
 */
bool ph_changes_find(struct ph_commit_pause *pause, size_t *new_bytes);

/*
 * After the tables have been updated, makes pending the private copies that the allocator may have
 * released while their blocks were free. The write tracker does not report those.
 */
void ph_changes_find_released(struct ph_commit_pause *pause);

/* Records that memory equals the last commit. */
void ph_changes_clear(struct ph_persistent *heap);

/* Visits the pages of a range that match the query, or the whole range if those are not known. */
bool ph_changes_visit(const struct ph_commit_pause *pause, struct ph_range range,
                      enum ph_page_query query, ph_pages_visitor *visit, void *context);

/* Returns a page's bytes, in place or copied to `buffer`. NULL is a failure. */
const void *ph_changes_read(const struct ph_commit_pause *pause, size_t index, void *buffer);
