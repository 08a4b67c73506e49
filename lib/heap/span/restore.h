/*
 * For a space whose backing already holds blocks, as a heap file does (ph_space_attach). The
 * space's old slices are tagged unknown until the backing RESTORES their runs, on demand.
 */
#pragma once

#include "lib/heap/space/backing.h"

/* Each of these three makes a run of such slices. The backing must not run two at once. */
void ph_restore_free(struct ph_space *space, ph_slice from, ph_slice to);
void ph_restore_large(struct ph_space *space, ph_slice first, ph_slice length, uint16_t offset,
                      enum ph_kind kind);
/* `words` has a bit for each live block, and at least one. The arena is locked. */
void ph_restore_span(struct ph_arena *arena, ph_slice first, size_t size_class,
                     const uint64_t *words);
