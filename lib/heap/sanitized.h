/*
 * Shows the blocks of heap files and regions to Memcheck and the sanitizers.
 *
 * Such a tool has its own malloc, so nothing can be routed, and every block passes through
 * phalloc_heap_malloc and its relatives. Threads then open no bins (thread/bins.h), which sends
 * those functions to their slow paths, and only there is ph_is_sanitized tested.
 *
 * A new block gets a REDZONE of poisoned bytes after it. A freed one is poisoned, and in a heap
 * file it waits in a QUARANTINE before it can be reused. A block that was allocated before its file
 * was opened or rolled back has no redzone, since the file does not record the size asked for.
 */
#pragma once

#include "lib/heap/region.h"

/* Looks for a tool, once. Call it with no lock held, before making a region or opening a file. */
void ph_sanitized_start(void);

/* If ph_is_sanitized, these replace the functions of heap.h and region.h. */
void *ph_sanitized_allocate_in(struct ph_space *space, size_t size, size_t alignment, bool zeroed);
void *ph_sanitized_allocate_in_region(struct ph_region *region, size_t size, size_t alignment,
                                      bool zeroed);
void ph_sanitized_free(struct ph_space *space, void *block);
void *ph_sanitized_reallocate(struct ph_space *space, void *block, size_t size);

/* The rest do nothing without a tool. They need no lock of the allocator to be held. */

/*
 * Between these two, while the library commits or reads a heap's pages, its quarantine is empty and
 * Memcheck reports nothing of this thread.
 */
void ph_sanitized_suspend(struct ph_space *space);
void ph_sanitized_resume(struct ph_space *space);

/* Poisons all that is free, once a heap has taken its blocks from its file. */
void ph_sanitized_attach(struct ph_space *space);

/* Makes the tool forget a heap's blocks, before it is unmapped or takes others from its file. */
void ph_sanitized_detach(struct ph_space *space);

/* Poisons all of a region that is about to be destroyed. */
void ph_sanitized_end_region(const struct ph_region *region);

/* Ends the poisoning of regions, whose memory the collector's blocks may now come to reuse. */
void ph_sanitized_leave_primary(void);
