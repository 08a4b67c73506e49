/*
 * Keeps a heap on tmpfs from touching holes in its file. Each touch would take a page of the file
 * system for good, and be a SIGBUS once that is full.
 *
 * Anonymous memory is mapped over the holes. A checkpoint has no pause in which to do that for new
 * ones, so it leaves the mapped pages unpunched until the next spill, or until the heap is closed.
 *
 * These need the store's lock, and do nothing on a file system whose holes cost nothing to touch.
 */
#pragma once

#include "lib/persist/heap/persistent.h"

/* For pages of data that were just mapped, and that nobody is using. A failure loses nothing. */
bool ph_holes_cover(struct ph_persistent *heap, size_t from, size_t to);

/* Punches all absent pages of data, if a checkpoint could. They must be covered before any use. */
void ph_holes_punch(struct ph_persistent *heap);
