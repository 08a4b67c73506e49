/*
 * Zeroes memory that has been used before, without making its untouched pages resident.
 * policies/heap/zero_probe.h chooses between writing to pages and releasing them.
 */
#pragma once

#include "lib/heap/space/space.h"

#include <string.h>

/* From this size up, finding out which pages are zero already costs less than writing them. */
enum { PH_MIN_SIZE_TO_SKIP_ZEROING = 16384 };

/* As ph_zero, for a range of at least PH_MIN_SIZE_TO_SKIP_ZEROING. */
void *ph_zero_pages(const struct ph_space *space, void *start, size_t size, size_t block_size);

/* Zeroes a range within a block of `block_size` that the caller holds. Returns `start`. */
PH_INLINE void *ph_zero(const struct ph_space *space, void *start, size_t size, size_t block_size) {
    return size < PH_MIN_SIZE_TO_SKIP_ZEROING ? memset(start, 0, size)
                                              : ph_zero_pages(space, start, size, block_size);
}

/* As ph_zero, but releases the range's pages even if their last user wrote to all of them. */
void ph_zero_by_releasing(struct ph_space *space, void *start, size_t size, size_t block_size);
