/* Where a heap lies in memory: its address, and the mappings of its file there. */
#pragma once

#include "lib/persist/heap/persistent.h"

/* As ph_pager_create, at an address that is free in this process; 0: any. With ph_heap_files_lock.
 */
bool ph_placement_create(struct ph_pager *pager, const char *path, uintptr_t wanted);

/* False, with its name, if another open heap is in the way of this growth. With ph_heap_files_lock.
 */
bool ph_placement_may_grow(const struct ph_persistent *heap, size_t bytes, struct ph_error *error);

/* Maps the first `slices` from their homes, and starts the heap's space there. */
bool ph_placement_map_heap(struct ph_persistent *heap, size_t slices);

/* Then makes private copies of the pages whose homes have another version. */
bool ph_placement_overlay(struct ph_persistent *heap, size_t slices);

/* Maps pages from their homes. Returns 0 or an errno value, and how many it has mapped. */
int ph_placement_map(struct ph_persistent *heap, uintptr_t base, size_t first, size_t *count,
                     bool replace);
