/*
 * The one exact walk over a space, in address order. It needs every lock (thread.h).
 *
 * A block in a thread's cache is not free as far as its span knows, so the walk includes it.
 */
#pragma once

#include "lib/heap/space/space.h"

struct ph_run {
    ph_slice first, length;
    size_t tag;
};

/* Steps `run`, which starts zeroed, to the next that is not foreign. False at the end. */
bool ph_walk_next_run(const struct ph_space *space, struct ph_run *run);

/* The blocks in a span or large run: `count` of them are live or cached, and each has `size`. */
struct ph_run_contents {
    size_t count, size;
};
struct ph_run_contents ph_walk_contents(const struct ph_space *space, struct ph_run run);

/* The run's first such block above `after` (NULL to start), or NULL. */
void *ph_walk_next_block(const struct ph_space *space, struct ph_run run, const void *after);

/* All of a span's at once, a bit for each block, in ph_span_words(span) words. */
void ph_walk_bitmap(const struct ph_space *space, const struct ph_run_info *span, uint64_t *words);
