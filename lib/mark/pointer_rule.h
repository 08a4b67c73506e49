/*
 * What counts as a pointer to a block, for the marker, the disk marker and every search of roots.
 *
 * 1. The pointer filter (lib/os/vm/pointer_filter.h) turns any 8 bytes that hold an address in the
 *    space into an offset. They may be unaligned, tagged in their top bits, or mangled by libc.
 * 2. An offset names the block that it lies in, where a block begins at its lead: the last few
 *    bytes before it (policies/heap/padding.h). ph_mark_entry_index finds that block in a run.
 * 3. The lead of a run's first block lies in the previous slice. An offset there names that block
 *    as well as any block of its own slice.
 *
 * Collected blocks are padded, so that a pointer just past an object still lies in its block. A
 * heap file's blocks need not be padded. There, an offset also names the block whose end it may be:
 * the one that has the bytes of a lead, and by default the one that ends just before the offset.
 */
#pragma once

#include "lib/mark/mark_table.h"

/* Whether an offset is near enough to the end of its slice for ph_next_run_named to matter. */
PH_INLINE bool ph_may_name_next_run(size_t offset) {
    return offset % PH_SLICE_SIZE >= PH_SLICE_SIZE - PH_MAX_LEAD;
}

/* Returns the entry after an offset's own if the offset can name a block there, or else NULL. */
PH_INLINE const struct ph_mark_entry *ph_next_run_named(const struct ph_mark_entry *own,
                                                        size_t offset) {
    return offset >= own[1].origin ? own + 1 : NULL;
}

/* Whether an unpadded block can end just before an offset. */
PH_INLINE bool ph_may_be_past_end(size_t offset) {
    return offset % PH_MIN_ALIGNMENT == 0 && offset;
}
