/*
 * The marker. It marks in a mark table (mark_table.h) every block that its roots lead
 * to, and writes to no block. pointer_rule.h says what counts as a pointer.
 *
 * To mark: initialize a marker, sync its table, prepare it, give it roots, and drain it, at once or
 * in passes (workers.h). It runs in a pause or the marker process, on a stack that is not a root.
 */
#pragma once

#include "lib/mark/workers.h"

/* Sets up a marker, which takes the metadata lock. False if memory has run out. */
bool ph_marker_init(struct ph_marker *marker, struct ph_mark_table *table);

/*
 * Must follow each sync of the table and each change of page reader, before any call below. The
 * marker will also scan `ranges`, if any. That vector may only grow until all work is done.
 */
void ph_mark_prepare(struct ph_marker *marker, const struct ph_page_reader *pages,
                     const ph_scan_range_vector *ranges);

/* These four mark the blocks that their argument points to. A later pass scans those blocks. */
void ph_mark_pointer(struct ph_marker *marker, const void *pointer);
void ph_mark_bytes(struct ph_marker *marker, const void *bytes, size_t size);
void ph_mark_contents(struct ph_marker *marker, const void *block); /* a block in the table */
bool ph_mark_range(struct ph_marker *marker, const struct ph_page_reader *pages,
                   struct ph_scan_range range); /* returns whether the range had any contents */

/* Those also pin (candidates.h). This does not, for a pointer that the caller will repair. */
void ph_mark_movable(struct ph_marker *marker, const void *pointer);

/* Marks all that is reachable. False if any memory could not be read since ph_marker_init. */
bool ph_mark_drain(struct ph_marker *marker);

/* Does the same in the marker process, within that process's budget of processors. */
void ph_mark_in_marker_process(struct ph_marker *marker);

/* Makes one pass with a watcher. False if work is left; the watcher may have some in any case. */
bool ph_mark_watched_pass(struct ph_marker *marker, const struct ph_mark_watcher *watcher,
                          uint64_t deadline);
