/* Named roots, which are committed with the rest. These need the store's lock. */
#pragma once

#include "lib/persist/heap/persistent.h"

/* The root at an index, or one with an empty name after the last. */
bool ph_root_at(struct ph_persistent *heap, size_t index, struct ph_root *root);

/* NULL if there is no such root. */
bool ph_root_get(struct ph_persistent *heap, const char *name, void **address);

/* NULL removes it. */
bool ph_root_set(struct ph_persistent *heap, const char *name, const void *address);

/* Reads and checks them all. The collector then sees those of the program's own heap. */
bool ph_roots_count(struct ph_persistent *heap, size_t *count);

/* Whether only the program itself knows when the heap is in a state to be committed. */
bool ph_roots_forbid_commit(struct ph_persistent *heap);
