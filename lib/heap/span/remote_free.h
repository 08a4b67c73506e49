/*
 * Frees to another thread's span. They take no lock, and whoever next holds the owner's lock can
 * collect them, so they do not wait for an owner that sleeps.
 */
#pragma once

#include "lib/heap/span/span.h"

/* Frees the blocks that `bits` names in one word of the bitmap of a span of this class. */
void ph_remote_free(const struct ph_space *space, ph_slice first, const struct ph_class *size_class,
                    size_t word, uint64_t bits);

/* With the arena's lock: merges every such free into its spans. */
void ph_remote_drain(struct ph_arena *arena);
