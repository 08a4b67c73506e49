/* A tour's inner loops, which mark blocks and scan them. A failure shows in the tour's work. */
#pragma once

#include "lib/persist/collect/disk_marker.h"

/* Gets their memory, for a tour whose entries are drawn. */
bool ph_disk_scan_start(struct ph_disk_marker *marker);

/* Marks the block at a place, and leaves it to be scanned. */
void ph_disk_scan_mark(struct ph_disk_marker *marker, size_t place);
/* Leaves a block to be scanned, and does not mark it. */
void ph_disk_scan_push_block(struct ph_disk_marker *marker, const struct ph_mark_entry *entry,
                             size_t index);
/* Puts a slice on the work list. */
void ph_disk_scan_push_slice(struct ph_disk_marker *marker, size_t slice);

/* Marks what those lead to, until the tour's effort reaches `until`. False if work is left. */
bool ph_disk_scan_drain(struct ph_disk_marker *marker, size_t until);

/* Turns the blocks on the stack grey, so that the work has them. */
void ph_disk_scan_flush_stack(struct ph_disk_marker *marker);
