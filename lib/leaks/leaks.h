/* PHALLOC_GC=leaks: remembers where each block was allocated, and reports the unreachable ones. */
#pragma once

#include <stddef.h>

/* At start-up, which comes before libc's own. */
void ph_leaks_start(void);

/*
 * The heap's `note` hook: `block` has just been allocated or resized to `size` bytes. `caller` is a
 * return address on the way there, which may still lie inside phalloc.
 */
void ph_leaks_on_allocation(void *block, size_t size, const void *caller);

/* Writes a report now. Returns how many blocks have leaked, or minus an errno value. */
long ph_leaks_report(int descriptor);

/*
 * Last of all at exit, in any mode: reports, and ends the process with PHALLOC_LEAKS_EXIT unless it
 * has looked and found no leak.
 */
void ph_leaks_finish(void);
