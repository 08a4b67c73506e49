/* Which spans defragmentation may empty. It leaves alone what wastes no more than an eighth. */
#pragma once

#include "policies/arithmetic.h"

#include <stdbool.h>

static inline bool ph_is_sparse_span(size_t used_blocks, size_t span_blocks) {
    return used_blocks * 8 < span_blocks * 7;
}

/*
 * Empty pages go back without a move, so what counts is the rest of the pages that a lone block
 * lies on. On average that is a page less the largest power of two that divides both.
 */
static inline bool ph_is_worth_moving(size_t block_size, size_t page_size) {
    const size_t common = ph_min(block_size & -block_size, page_size);
    return (page_size - common) * 8 > block_size;
}
