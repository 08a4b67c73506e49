/*
 * Keeps a commit from certifying damage.
 *
 * The kernel pages data in unchecked, so a page that the program has changed may be a copy of a
 * home that was damaged on disk. Before such a copy first gets a new checksum, its home is read and
 * held to the old one. The copy is then among the heap's `checked` pages until a spill gives it up.
 *
 * These need the store's lock. After EBADMSG the heap is never committed again.
 */
#pragma once

#include "lib/persist/heap/persistent.h"

/* ph_wal_put, for a page of data. A damaged page that the program has left alone stays as it is. */
bool ph_put_checked(struct ph_persistent *heap, size_t index, const void *bytes);

/* Checks every home that the heap has mapped, before the versions of transaction `as_of` are lost.
 */
bool ph_check_base_pages(struct ph_persistent *heap, uint64_t as_of);

/* Notes that a block is about to be copied, which would spread any damage. It takes no lock. */
void ph_note_source_pages(const struct ph_space *space, const void *block, size_t size);

/* Checks the base pages that ph_note_source_pages has noted, before any is discarded. */
bool ph_check_sources(struct ph_persistent *heap);
