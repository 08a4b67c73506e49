/* Moves free slices between the pools of extent.h, by mapping, releasing and unmapping them. */
#pragma once

#include "lib/heap/space/extent.h"

/* The first three need the space's lock. The others take it. */

/* Maps at least `slices` more, in a hole or at the space's end. Returns their extent, or 0. */
ph_slice ph_mapping_grow(struct ph_space *space, ph_slice slices);

/* Tries to map `slices` at `slice`, if that is the space's end or the start of a hole. */
bool ph_mapping_grow_at(struct ph_space *space, ph_slice slice, ph_slice slices);

/* Frees slices that are in no pool, and that the kernel has unmapped. */
void ph_mapping_add_unmapped(struct ph_space *space, ph_slice from, ph_slice to);

/* Gives free slices a new anonymous mapping. False means that they are now unmapped. No lock. */
bool ph_mapping_replace(void *address, size_t size);

/* Releases about `bytes` of the oldest resident extent, under the purge lock. Returns how much. */
size_t ph_mapping_release_oldest(struct ph_space *space, size_t bytes);

/* Likewise makes about `bytes` of the oldest dirty slices lazy, or failing that releases them. */
size_t ph_mapping_release_lazily(struct ph_space *space, size_t bytes);

/* Unmaps released extents, for a process that has run out of address space or commit charge. */
void ph_mapping_shrink(struct ph_space *space);

/* Defers all unmapping but ph_mapping_shrink's, while the marker process may read freed blocks. */
void ph_mapping_defer_unmap(struct ph_space *space, bool defers);
