/* Decides which blocks defragmentation may move. Waste of an eighth or less is not worth a move. */
#pragma once

#include "policies/arithmetic.h"

static inline bool ph_is_sparse_span(size_t used_blocks, size_t span_blocks) {
    return used_blocks * 8 < span_blocks * 7;
}

/*
 * Returns whether a lone block of this size wastes enough of the pages that it lies on. Wholly
 * empty pages do not count, since a purge releases them without a move. On average the waste is a
 * page less the largest power of two that divides both sizes.
 */
static inline bool ph_is_worth_moving(size_t block_size, size_t page_size) {
    const size_t common = ph_min(block_size & -block_size, page_size);
    return (page_size - common) * 8 > block_size;
}
