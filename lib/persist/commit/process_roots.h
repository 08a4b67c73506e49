/* Finds the blocks of a persistent heap that the running program holds, in a commit's pause. */
#pragma once

#include "lib/persist/commit/commit_pause.h"

/*
 * Adds to `held` a bit for each PH_MIN_ALIGNMENT bytes that a register, the kernel or any memory
 * outside the heap points into. Free blocks of the primary space count as such memory. Fails with
 * EAGAIN if a pointer may have been missed.
 */
bool ph_find_process_roots(struct ph_commit_pause *pause, struct ph_bitset *held);
