/* The disk marker's inner loop, which marks and scans blocks. A failure sets `state.has_failed`. */
#pragma once

#include "lib/persist/collect/disk_marker.h"

/* Sets up the pointer filter, the mark stack and the pending set. */
bool ph_disk_scan_start(struct ph_disk_marker *marker);

/* Marks the block at an offset, and queues it for scanning. */
void ph_disk_scan_mark(struct ph_disk_marker *marker, size_t offset);
/* Queues a block for scanning, and leaves it unmarked. */
void ph_disk_scan_push_block(struct ph_disk_marker *marker, const struct ph_mark_entry *entry,
                             size_t index);
/* Adds a slice to the pending set. */
void ph_disk_scan_push_slice(struct ph_disk_marker *marker, size_t slice);

/* Adds the block at an offset to the held blocks, or marks all held blocks of a run. */
void ph_disk_scan_hold(struct ph_disk_marker *marker, size_t offset);
void ph_disk_scan_mark_held(struct ph_disk_marker *marker, const struct ph_mark_entry *entry);

/* Scans queued blocks until the marker's effort reaches `until`. Returns false if any are left. */
bool ph_disk_scan_drain(struct ph_disk_marker *marker, size_t until);

/* Turns the blocks on the mark stack grey, so that a save includes them. */
void ph_disk_scan_flush_stack(struct ph_disk_marker *marker);
