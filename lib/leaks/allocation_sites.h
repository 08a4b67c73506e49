/*
 * A side table with a note for each block: where it was allocated, and how much was asked for.
 *
 * A note is found by arithmetic, and is written only by the thread that has just been given the
 * block. Freeing leaves it alone, since the next allocation overwrites it.
 */
#pragma once

#include "lib/unwind/stacks.h"

struct ph_allocation_site {
    ph_stack_id stack;
    size_t size;
    bool is_inherited; /* written before the fork that made this process */
};

/* The calling thread holds no lock, or every lock. If memory has run out, nothing is noted. */
void ph_allocation_site_set(const void *block, ph_stack_id stack, size_t size);

/* Likewise gives a block that has moved the note that it had. */
void ph_allocation_site_copy(const void *block, struct ph_allocation_site note);

/* Of a live block. One that has no note has the empty stack and its usable size. */
struct ph_allocation_site ph_allocation_site_get(const void *block);

/* In a forked child. */
void ph_allocation_sites_after_fork(void);
