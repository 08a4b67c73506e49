/* Blocks too large for a class, or too strictly aligned for one. Each has a run to itself. */
#pragma once

#include "lib/heap/space/space.h"
#include "lib/heap/span/misuse.h"

static inline char *ph_large_block(const struct ph_space *space, ph_slice first) {
    return ph_slice_address(space, first) + ph_run_info(space, first)->offset;
}

static inline size_t ph_large_size(const struct ph_space *space, ph_slice first) {
    return ph_slice_bytes(ph_run_length(space, first)) - ph_run_info(space, first)->offset;
}

/* Returns the run of an address that is tagged large. Aborts unless a live block starts there. */
static inline ph_slice ph_large_run(const struct ph_space *space, const void *block) {
    const ph_slice first = ph_run_first(space, ph_slice_of(space, block));
    if (ph_large_block(space, first) != block)
        ph_abort_not_a_block(block);
    if (!ph_holds_large_block(space, first))
        ph_abort_not_live(block);
    return first;
}

/* Whether resizing to `size` would change nothing, as it mostly does for a block that creeps up. */
static inline bool ph_large_is_sized_for(const struct ph_space *space, ph_slice first,
                                         size_t size) {
    const struct ph_run_info *info = ph_run_info(space, first);
    const size_t room = ph_slice_bytes(info->needed_slices) - info->offset;
    return size <= room && room - size < PH_SLICE_SIZE;
}

/*
 * Allocates a block of any size, aligned to any power of two, or returns NULL. Blocks that the
 * collector scans are always zeroed. Here and below, the arena is the caller's own, and is locked.
 */
void *ph_large_allocate(struct ph_arena *arena, enum ph_kind kind, size_t size, size_t alignment,
                        bool zeroed);

/* Resizes a block, in place if it can. Returns NULL, with the block intact, if memory runs out. */
void *ph_large_resize(struct ph_arena *arena, ph_slice first, size_t size);

/* Stops counting a block among those whose pages calloc kept, as before its run is cached. */
void ph_large_forget_zeroing(struct ph_space *space, ph_slice first);

/* Frees a block to the space. */
void ph_large_free(struct ph_space *space, ph_slice first);
