/*
 * The weak fields of typed blocks. The marker does not follow them. It sets the card of each field
 * whose target it has not yet reached, and the pause that ends the marking looks only at those.
 * A field that is written later is on a dirty page, and so is scanned again.
 */
#pragma once

#include "lib/mark/exact.h"

/* Sets the weak fields of marked blocks to 0 where their targets are unreached, in a pause. */
void ph_weak_fields_clear(struct ph_marker *marker);

/*
 * Treats weak fields as strong for the rest of the marking, in a snapshot: the program can read one
 * at any moment. Returns whether any had an unreached target.
 */
bool ph_weak_fields_keep_targets(struct ph_marker *marker);

/* The rest is for the marker. */

/* Scans the weak fields of a part of a block. */
void ph_weak_fields_note(struct ph_worker *worker, const struct ph_typed_part *part);

/* Drops the cards whose targets have all been reached since, which shortens the pause. */
void ph_weak_fields_sift(struct ph_marker *marker);
