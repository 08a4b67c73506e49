/* Puts freed blocks back in their spans, and catches those that were not live. */
#pragma once

#include "lib/heap/space.h"

/* Frees blocks of one class, whoever owns them. The caller holds the lock of `arena`. */
void ph_put_blocks(struct ph_arena *arena, size_t tag, void *const *blocks, size_t count);

/* Locks and returns the owner of a block's span. Aborts unless the block is used. */
struct ph_arena *ph_lock_owner(const struct ph_space *space, const void *block);
