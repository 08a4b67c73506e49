/*
 * Starts and ends a space whose backing already holds blocks, as a heap file does.
 *
 * Such a space has a fixed base. It is exact (live.h), so that no bad free reaches the file. Its
 * old slices are foreign until the backing RESTORES their runs, which it does on demand.
 */
#pragma once

#include "lib/heap/space/backing.h"

/*
 * Starts a space that no thread uses yet, over `slices` that the caller has mapped. The backing
 * must be detached even after a failure.
 */
enum ph_map_result ph_backing_attach(struct ph_space *space, struct ph_backing *backing,
                                     uintptr_t base, ph_slice slices);

/* Forgets all blocks and unmaps the slices. The caller holds every lock. */
void ph_backing_detach(struct ph_space *space);

/* Each of these three makes a run of foreign slices. The backing must not run two at once. */
void ph_restore_free(struct ph_space *space, ph_slice from, ph_slice to);
void ph_restore_large(struct ph_space *space, ph_slice first, ph_slice length, uint16_t offset,
                      enum ph_kind kind);
/* `words` has a bit for each live block, and at least one. The arena is locked. */
void ph_restore_span(struct ph_arena *arena, ph_slice first, size_t size_class,
                     const uint64_t *words);
