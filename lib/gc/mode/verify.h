/*
 * PHALLOC_GC_VERIFY: compares a barrier's marking with one made from scratch in its last pause.
 * Without the option these do nothing.
 */
#pragma once

#include "lib/mark/mark_pause.h"

/* In the pause, while no other crew has work. False, with a doubt, if it cannot be sure. */
bool ph_verify_mark(struct ph_mark_pause *pause);

/*
 * Once the barrier's crew has finished, on a chart of the same moment. Marks the blocks that only
 * the other marking reached, and returns their size.
 */
size_t ph_verify_compare(struct ph_marker *marker);
