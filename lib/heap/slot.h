/* Divides a space into slots: the places for blocks, and the gaps between them. */
#pragma once

#include "lib/heap/space/space.h"

struct ph_slot {
    char *start;
    size_t size;
    /* In a space that is not strict, every place for a small block counts as live. */
    bool is_live;
};

/*
 * Returns the slot that has an address of the space. A slice that has not been restored from a
 * file counts as free. No other thread may be changing the run there.
 */
struct ph_slot ph_slot_at(const struct ph_space *space, const void *address);
