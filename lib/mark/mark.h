/*
 * The one conservative marker. It clears from a chart every block that its inputs lead to, and
 * writes to no block.
 *
 * A value counts as a pointer to a block if it lies anywhere from the block's lead to its end
 * (policies/heap/padding.h), whatever its top bits and wherever it is aligned
 * (lib/os/vm/pointer_filter.h).
 *
 * All of this runs on a stack in an area: in a pause, or in a deputy
 * (lib/os/process/marker_process.h).
 */
#pragma once

#include "lib/mark/workers.h"

/* Readies a crew, which takes a lock. False if memory has run out. */
bool ph_mark_start(struct ph_marker *marker, struct ph_mark_table *table);

/* Comes before the rest: once the chart is drawn, and again whenever it or the reader changes. */
void ph_mark_prepare(struct ph_marker *marker, const struct ph_page_reader *pages);

/* These mark what their argument points to directly, and leave the rest for later. */
void ph_mark_pointer(struct ph_marker *marker, const void *pointer);
void ph_mark_bytes(struct ph_marker *marker, const void *bytes, size_t size);
void ph_mark_contents(struct ph_marker *marker, const void *block); /* one that is on the chart */
/* Returns how much it read. */
size_t ph_mark_range(struct ph_marker *marker, const struct ph_page_reader *pages,
                     struct ph_scan_range region);

/* Leaves a buffer of struct ph_scan_range for later. It may only grow until the work runs out. */
void ph_mark_add_ranges(struct ph_marker *marker, const struct ph_buffer *scan_ranges);

/* Marks all that those lead to, while the allowance lasts (crew.h). False if work is left. */
bool ph_mark_while_allowed(struct ph_marker *marker, size_t (*allowance)(void));

/* The same in the deputy's turns, to the end. */
void ph_mark_in_marker_process(struct ph_marker *marker);

/* The same without a break. False if anything could not be read since the start. */
bool ph_mark_finish(struct ph_marker *marker);
