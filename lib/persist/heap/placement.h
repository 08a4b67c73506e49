/* Where a heap lies in memory: its address, and the mappings of its file there. */
#pragma once

#include "lib/persist/heap/persistent.h"

/* Creates a file whose address, `wanted` unless that is 0, is free. Needs ph_heap_files_lock. */
bool ph_placement_create(struct ph_pager *pager, const char *path, uintptr_t wanted);

/* Fails, with that heap's name, if another open heap is in the way of this growth. */
bool ph_placement_may_grow(const struct ph_persistent *heap, size_t bytes, struct ph_error *error);

/* Maps the first `slices` from their base pages, and starts or lengthens the heap's space. */
bool ph_placement_map_heap(struct ph_persistent *heap, size_t slices);

/* Reads a page into that mapping. A damaged base page is let through, as the kernel would. */
bool ph_placement_read_page(struct ph_persistent *heap, size_t index,
                            struct ph_page_version version);

/* Reads into that mapping the pages whose wanted version is in the WAL or in the history. */
bool ph_placement_overlay(struct ph_persistent *heap, size_t slices);

/* Maps base pages. Returns 0 or an errno value, and sets `count` to how many it has mapped. */
int ph_placement_map(struct ph_persistent *heap, uintptr_t base, size_t first, size_t *count,
                     bool replace);
