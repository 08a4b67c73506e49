/* Named roots, which are committed with the rest. These functions need the pager's lock. */
#pragma once

#include "lib/persist/heap/persistent.h"

/* Reads the root at an index, or one with an empty name after the last. */
bool ph_root_at(struct ph_persistent *heap, size_t index, struct ph_root *root);

/* Stores NULL if there is no such root. */
bool ph_root_get(struct ph_persistent *heap, const char *name, void **address);

/* An address of NULL removes the root. */
bool ph_root_set(struct ph_persistent *heap, const char *name, const void *address);

/* Reads and checks all roots. The collector then sees those of the program's own heap. */
bool ph_roots_count(struct ph_persistent *heap, size_t *count);

/* Returns whether to skip automatic commits: a program with roots knows when it is consistent. */
bool ph_roots_forbid_commit(struct ph_persistent *heap);
