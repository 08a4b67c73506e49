/* Blocks too large for a class, or too strictly aligned for one. Each has a run to itself. */
#pragma once

#include "lib/heap/misuse.h"
#include "lib/heap/space.h"

static inline char *ph_large_block(const struct ph_space *space, ph_slot first) {
    return ph_slot_address(space, first) + ph_record(space, first)->offset;
}

static inline size_t ph_large_size(const struct ph_space *space, ph_slot first) {
    return ph_slot_bytes(ph_run_length(space, first)) - ph_record(space, first)->offset;
}

/* The run of a block in a slot that is tagged large. Aborts if the block does not start there. */
static inline ph_slot ph_large_run(const struct ph_space *space, const void *block) {
    const ph_slot first = ph_run_first(space, ph_slot_of(space, block));
    if (ph_large_block(space, first) != block)
        ph_abort_not_a_block(block);
    if (!ph_holds_large_block(space, first))
        ph_abort_not_live(block);
    return first;
}

/* Whether resizing to `size` would change nothing, as it mostly does for a block that creeps up. */
static inline bool ph_large_is_sized_for(const struct ph_space *space, ph_slot first, size_t size) {
    const struct ph_record *record = ph_record(space, first);
    const size_t room = ph_slot_bytes(record->asked) - record->offset;
    return size <= room && room - size < PH_SLOT_SIZE;
}

/*
 * These take the caller's own arena, locked. Any size, and any power of two as the alignment.
 * Watched and collectable blocks are always zeroed.
 */
void *ph_large_allocate(struct ph_arena *arena, enum ph_kind kind, size_t size, size_t alignment,
                        bool zeroed);

/* Keeps the run as a spare if the arena's allowance has room. False if it has not. */
bool ph_large_spare(struct ph_arena *arena, ph_slot first);

/* In place if it can be; otherwise the block moves, unless that fails, with NULL. */
void *ph_large_resize(struct ph_arena *arena, ph_slot first, size_t size);

/* This needs no arena. */
void ph_large_free(struct ph_space *space, ph_slot first);
