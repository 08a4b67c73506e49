/*
 * Keeps a heap on tmpfs from touching holes in its file. Each touch would take a page of the file
 * system for good, and raise SIGBUS once the file system is full.
 *
 * Anonymous memory is therefore mapped over the holes. That needs the threads stopped, so a
 * checkpoint leaves mapped pages unpunched until the next spill, or until the heap is closed.
 *
 * These functions need the pager's lock, and do nothing where touching a hole is free.
 */
#pragma once

#include "lib/persist/heap/persistent.h"

/* Covers the holes among pages that were just mapped, and not in use. A failure loses nothing. */
bool ph_holes_cover(struct ph_persistent *heap, size_t from, size_t to);

/* Punches all absent pages of data, if a checkpoint could. They must be covered before any use. */
void ph_holes_punch(struct ph_persistent *heap);
