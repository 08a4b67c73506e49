/*
 * Keeps a commit from giving damaged data a good checksum.
 *
 * The kernel pages data in unchecked, so a page that the program has changed may be a copy of a
 * damaged base page. Before such a copy first gets a new checksum, its base page is checked against
 * the old one. The copy then counts as `base_verified` until a spill gives it up.
 *
 * These functions need the pager's lock. Damage that they find poisons the heap.
 */
#pragma once

#include "lib/persist/heap/persistent.h"

/* Like ph_wal_put, for data. A damaged page that the program has left alone stays as it is. */
bool ph_put_checked(struct ph_persistent *heap, size_t index, const void *bytes);

/* Checks every mapped base page, before the versions of transaction `as_of` are lost. */
bool ph_check_base_pages(struct ph_persistent *heap, uint64_t as_of);

/* Notes that realloc or defragmenting is about to copy a block, with any damage. Takes no lock. */
void ph_note_source_pages(const struct ph_space *space, const void *block, size_t size);

/* Verifies the base pages that such blocks were copied from, before a commit can discard them. */
bool ph_verify_copy_sources(struct ph_persistent *heap);
