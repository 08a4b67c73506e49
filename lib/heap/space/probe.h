/*
 * Finds out whether the program has written the fresh memory that it got, and takes back the huge
 * pages that it has not. policies/heap/density.h has the terms, and uses the results.
 *
 * A probe of small pages finishes soon, since its result may allow huge ones. A probe of huge pages
 * waits until they stand in the way of others, which gives the program longest to fill them. Either
 * finishes when its range is freed. All functions need the space's lock.
 *
 * `taken` is always the slices that the calling thread is taking, and has had no chance to write.
 */
#pragma once

#include "lib/heap/space/space.h"

struct ph_slices {
    ph_slice from, to;
};

/*
 * Starts a probe for the calling thread, which has at most one of small pages. The caller sets the
 * ranges and the block size, and for huge pages must have made room.
 */
void ph_probe_start(struct ph_space *space, struct ph_probe probe);

/* Counts fresh bytes that this thread takes. That may finish its probe of small pages. */
void ph_probe_note_growth(struct ph_space *space, struct ph_slices taken, size_t bytes);

/*
 * Finishes probes of huge pages until `wanted` more bytes of those fit within the bound, if it can.
 * Returns how many fit.
 */
size_t ph_probe_make_room(struct ph_space *space, struct ph_slices taken, size_t wanted);

/* Returns whether a slice lies in an unconfirmed huge page. */
bool ph_probe_has_huge_page(const struct ph_space *space, ph_slice slice);

/* Finishes the probes of slices whose pages are about to move. */
void ph_probe_before_move(struct ph_space *space, ph_slice from, ph_slice to);

/* Finishes the probes of slices that are being freed, but still have their run's tag. */
void ph_probe_note_free(struct ph_space *space, ph_slice from, ph_slice to);
