/*
 * PHALLOC_PERSIST: the program's whole heap in a file, committed at exit, on an interval and when
 * memory is short.
 *
 * Allocation checks whether a commit is due. But a program can sleep, or fill a large block,
 * without allocating, so a background thread checks too once there is an interval or the heap is
 * large.
 */
#pragma once

#include "lib/persist/heap/persistent.h"

/* NULL unless the primary space is persistent. Written at start-up only. */
extern PH_HIDDEN struct ph_persistent *ph_malloc_heap;

/* Opens the heap at start-up. If that fails, says why, and the program has ordinary memory. */
void ph_program_start(void);

/* Commits the heap at exit. */
void ph_program_finish(void);
