/* Puts freed blocks back in their spans, and catches those that were not live. */
#pragma once

#include "lib/heap/space/space.h"

/* Frees checked blocks of one class and the kind of `arena`, which is locked, whoever owns them. */
void ph_flush_blocks(struct ph_arena *arena, size_t class_index, void *const *blocks, size_t count);

/* Locks and returns the owner of a block's span. */
struct ph_arena *ph_lock_owner(const struct ph_space *space, const void *block);

/* Frees the blocks, one or more, that a bitmap names in a span. Returns their bytes. */
size_t ph_flush_bitmap(struct ph_space *space, ph_slice first, const uint64_t *words);
