/*
 * The first half of a commit, in its pause: what is to be written, as it was at one instant.
 *
 * The tables are brought up to date, the pending pages that are in use are CHOSEN, and those may be
 * STAGED, which is copied. If threads cannot be stopped, the pages are staged and checked until
 * nothing has changed meanwhile; EBUSY if that never happens.
 */
#pragma once

#include "lib/persist/commit/commit_pause.h"

/* It starts zeroed. */
struct ph_gathering {
    size_t slices, chosen_bytes;
    bool is_staged; /* in `staged_pages`, in order */
};

/* With the threads stopped, it stages the pages only if there are no more than the given bytes. */
bool ph_gather_pages(struct ph_commit_pause *pause, size_t most_staged_bytes,
                     struct ph_gathering *gathering);

/* Tables are always staged, since roots may be set while they wait to be written. */
struct ph_staged_table {
    ph_page_id page;
    char bytes[PH_PAGE];
};

/* Copies the tables' changed pages to `staged_tables`, and takes them for unchanged. */
bool ph_gather_tables(struct ph_persistent *heap);
/* If they could not be written. */
void ph_gather_tables_undo(struct ph_persistent *heap);

static inline size_t ph_staged_table_count(const struct ph_persistent *heap) {
    return heap->staged_tables.length / sizeof(struct ph_staged_table);
}
