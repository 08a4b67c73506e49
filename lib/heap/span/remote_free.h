/*
 * Frees of blocks in another arena's span. The caller holds its own arena's lock and not the
 * owner's: the span joins its owner's remote-free queue. Any thread that holds the owner's lock can
 * drain that queue, so a sleeping owner delays nothing.
 */
#pragma once

#include "lib/heap/span/span.h"

/* Frees the blocks that `bits` names in one word of the bitmap of a span of this class. */
void ph_remote_free(const struct ph_space *space, ph_slice first, const struct ph_class *size_class,
                    size_t word, uint64_t bits);

/* Merges the queued frees into the spans of the arena, which is locked. */
void ph_remote_drain(struct ph_arena *arena);
