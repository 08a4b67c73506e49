/*
 * PHALLOC_GC_VERIFY: compares a barrier's marking with a reference marking, which is made from
 * scratch in the barrier's last pause. Without a `verify_table` these functions do nothing.
 */
#pragma once

#include "lib/gc/mode/marking.h"

/* Makes the reference marking, while no other marker has work. False if the cycle must be skipped.
 */
bool ph_verify_mark(struct ph_marking *marking);

/*
 * Marks the blocks that only the reference reached, and sets `disputed_bytes` to their size. The
 * barrier's marker must have finished, on a table of the same moment as the reference.
 */
void ph_verify_compare(struct ph_marking *marking, struct ph_marker *marker);
