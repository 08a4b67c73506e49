/* Returns freed blocks to their spans, and aborts on any that is already free there. */
#pragma once

#include "lib/heap/space/space.h"

/* Frees blocks of one class and the locked arena's kind. Other arenas' become remote frees. */
void ph_flush_blocks(struct ph_arena *arena, size_t class_index, void *const *blocks, size_t count);

/* Locks and returns the owner of a block's span. */
struct ph_arena *ph_lock_owner(const struct ph_space *space, const void *block);

/* The sweep of a span: frees the one or more blocks that `words` names. Returns their bytes. */
size_t ph_span_free_garbage(struct ph_space *space, ph_slice first, const uint64_t *words);
