/*
 * The part of a commit that runs in its pause: finds what is to be written, as of one instant.
 *
 * Gathering brings the tables up to date, and chooses the pending pages that are in use. It stages
 * those, which means that it copies them, if they are to be written after the pause. If the threads
 * cannot be stopped, it stages and compares until nothing has changed meanwhile, or fails with
 * EBUSY.
 */
#pragma once

#include "lib/persist/commit/commit_pause.h"

struct ph_gathering {
    size_t slices, chosen_bytes;
    bool is_staged; /* the chosen pages are in `staged_pages`, in order */
};

/* Fills in a zeroed `gathering`. With the threads stopped, stages no more than the given bytes. */
bool ph_gather_pages(struct ph_commit_pause *pause, size_t max_staged_bytes,
                     struct ph_gathering *gathering);

/* Stages the tables' dirty pages, and marks them clean. Roots may be set before they are written.
 */
bool ph_gather_tables(struct ph_persistent *heap);

/* Marks the staged tables dirty again, after a failure to write them. */
void ph_gather_tables_undo(struct ph_persistent *heap);
