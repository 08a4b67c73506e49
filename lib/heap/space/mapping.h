/* Moves free slices between the pools, by mapping, releasing and unmapping them. */
#pragma once

#include "lib/heap/space/extent.h"

/* These need the space's lock. */

/* Maps at least `slices` more, in an unmapped extent or at the frontier. Returns their extent. */
ph_slice ph_mapping_grow(struct ph_space *space, ph_slice slices);

/* Tries to map `slices` at `slice`, if that is the frontier or the start of an unmapped extent. */
bool ph_mapping_grow_at(struct ph_space *space, ph_slice slice, ph_slice slices);

/* Frees slices that are in no pool, and that the kernel has unmapped. */
void ph_mapping_add_unmapped(struct ph_space *space, ph_slice from, ph_slice to);

/* These need the purge lock, and take the space's. */

/* Releases about `bytes`, or less, of the oldest resident extent. Returns how much. */
size_t ph_mapping_release_oldest(struct ph_space *space, size_t bytes);

/* Unmaps released extents, for a process that has run out of address space or commit charge. */
void ph_mapping_shrink(struct ph_space *space);

/* This takes the space's lock. */

/* Puts off unmapping, except in need, while a helper may load from blocks that have been freed. */
void ph_mapping_defer_unmap(struct ph_space *space, bool keeps);
