/*
 * Walks over a space's runs and their blocks, in address order. The caller holds every lock.
 *
 * The walk finds the USED blocks: those that are live, and those in threads' caches, which their
 * spans do not know to be free. It leaves out blocks that wait in a remote-free queue.
 */
#pragma once

#include "lib/heap/space/space.h"

struct ph_run {
    ph_slice first, length;
    size_t tag;
};

/* Steps `run`, which starts zeroed, to the next that is not foreign. Returns false at the end. */
bool ph_walk_next_run(const struct ph_space *space, struct ph_run *run);

/* How many used blocks a run has, and the size of each. */
struct ph_run_contents {
    size_t count, size;
};
struct ph_run_contents ph_walk_contents(const struct ph_space *space, struct ph_run run);

/* Returns the run's first used block above `after`, which is NULL to start. NULL at the end. */
void *ph_walk_next_block(const struct ph_space *space, struct ph_run run, const void *after);

/* Fills ph_span_words(span) words with a bit for each used block of the span. */
void ph_walk_bitmap(const struct ph_space *space, const struct ph_run_info *span, uint64_t *words);
