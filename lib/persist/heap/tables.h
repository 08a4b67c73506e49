/*
 * Translates between the heap's runs and the file's tables: restore.c reads, and save.c writes. The
 * file never holds the heap's own metadata, which may therefore change from release to release.
 */
#pragma once

#include "lib/persist/heap/persistent.h"

/* These two check the entry of a run's first slice: by itself, and against its bitmap. */
bool ph_entry_is_valid(struct ph_slice_entry entry);
bool ph_entry_matches_bitmap(struct ph_slice_entry entry, const uint64_t *words);

/* Reports that the entry for the run at an address is invalid, and returns false. */
bool ph_error_invalid_run(struct ph_error *error, uintptr_t address);

/* These two need the pager's lock. */
bool ph_tables_read_entry(struct ph_persistent *heap, size_t slice, struct ph_slice_entry *entry);
bool ph_tables_restore_all(struct ph_persistent *heap);

/* These two are operations of the heap's backing. */
void ph_tables_restore_at(const struct ph_backing *backing, ph_slice slice);
bool ph_tables_restore_more(const struct ph_backing *backing);

/* The rest need every allocator lock. */

/* Drops the allocator's runs and cached blocks, so that they are restored from the tables anew. */
bool ph_tables_forget_runs(struct ph_persistent *heap);

/*
 * Updates the tables in memory, with cached and remotely freed blocks counted as free. Makes freed
 * pages pending, and chooses the pending pages that are in use.
 */
bool ph_tables_update_and_choose_pages(struct ph_persistent *heap, size_t *chosen_bytes);

/* Returns a hash of the threads' caches, which shows whether a running thread has changed one. */
uint64_t ph_caches_digest(const struct ph_persistent *heap);

/* Returns whether a page of data has part of a live block, or is in a run not yet restored. */
bool ph_page_is_in_use(const struct ph_persistent *heap, size_t index);
