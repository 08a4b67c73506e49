/*
 * A side table that says, for each block, which stack allocated it and what size was asked for.
 *
 * A block's entry is found by arithmetic, and is written only by the thread that has just been
 * given the block. Freeing leaves the entry alone, since the next allocation overwrites it.
 */
#pragma once

#include "lib/unwind/stacks.h"

struct ph_allocation_site {
    ph_stack_id stack;
    size_t size;
    bool is_inherited; /* allocated before the fork that made this process */
};

/* Records a block, unless memory has run out. The thread holds no lock, or every allocator lock. */
void ph_allocation_site_set(const void *block, ph_stack_id stack, size_t size, bool is_inherited);

/* Returns a live block's site. A block with no entry has the empty stack and its usable size. */
struct ph_allocation_site ph_allocation_site_get(const void *block);

/* Makes all existing entries count as inherited, in a forked child. */
void ph_allocation_sites_after_fork(void);
