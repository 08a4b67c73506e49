/*
 * Walks over a space's runs and their blocks, in address order. Needs every allocator lock.
 *
 * The walk finds live and cached blocks, but not those that wait in a remote-free queue.
 */
#pragma once

#include "lib/heap/space/space.h"

struct ph_run {
    ph_slice first, length;
    size_t tag;
};

/* Steps `run`, which starts zeroed, to the next whose tag is known. Returns false at the end. */
bool ph_walk_next_run(const struct ph_space *space, struct ph_run *run);

/* Fills ph_span_words(span) words with a bit for each such block of the span. */
void ph_walk_bitmap(const struct ph_space *space, const struct ph_run_info *span, uint64_t *words);
