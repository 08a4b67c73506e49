/* Finds the blocks of a persistent heap that the running program holds, in a commit's pause. */
#pragma once

#include "lib/persist/stillness.h"

/*
 * Adds to `held` a bit for each PH_MIN_ALIGNMENT bytes that a register, the kernel or any memory
 * outside the heap points into. Free blocks of the ordinary heap count too. EAGAIN: it is not sure.
 */
bool ph_witness(struct ph_stillness *stillness, struct ph_bits *held);
