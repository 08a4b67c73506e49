/* PHALLOC_GC=leaks: remembers where each block was allocated, and reports the unreachable ones. */
#pragma once

#include <stddef.h>

/* Call this at start-up, which comes before libc's own. */
void ph_leaks_start(void);

/*
 * The heap's hook for a block that has just been allocated or resized to `size` bytes. `caller` is
 * a return address on the way there, and may lie inside phalloc.
 */
void ph_leaks_on_allocation(void *block, size_t size, const void *caller);

/* Writes a report now. Returns how many blocks have leaked, or minus an errno value. */
long ph_leaks_report(int descriptor);

/*
 * Runs last at exit, in any mode. Writes the report, and ends the process with the status
 * PHALLOC_LEAKS_EXIT unless a search has succeeded and found no leak.
 */
void ph_leaks_finish(void);
