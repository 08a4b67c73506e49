/*
 * How many blocks a thread keeps for each class, and how many move in a refill or a flush.
 *
 * A bin starts shallow. It deepens when it has to fetch again what it has just flushed, provided
 * that a permitted depth would have avoided both. A long run of frees makes it shallow again,
 * because every cached block pins a page that the program has finished with.
 */
#pragma once

#include "policies/arithmetic.h"

#include <stdbool.h>

/* What bins may hold beyond their first depth: in all threads together, and in one. */
#define PH_DEPTH_PROCESS_BUDGET (64 * PH_MIB)

static inline size_t ph_depth_thread_budget(size_t thread_heap_bytes) {
    return ph_clamp(thread_heap_bytes / 8, 2 * PH_MIB, 8 * PH_MIB);
}

/*
 * A thread starts to cache a class when it allocates from it or has freed this many. Until then
 * blocks go home, so one that was handed over is not reused beside its old neighbours, with which
 * it would share a cache line.
 */
enum { PH_FREES_BEFORE_CACHING = 8 };

static inline size_t ph_depth_first(size_t block_size) {
    return ph_clamp(32 * PH_KIB / block_size, 1, 128);
}

static inline size_t ph_depth_most(size_t block_size) {
    return ph_clamp(PH_MIB / block_size, 16, 1024);
}

/* `flushed` counts the blocks flushed since the bin's last refill. */
static inline size_t ph_depth_at_refill(size_t depth, size_t flushed, size_t block_size) {
    const size_t most = ph_depth_most(block_size);
    depth = ph_max(depth, ph_depth_first(block_size));
    if (flushed == 0 || flushed > most)
        return depth;
    return ph_min(depth + ph_max(depth, flushed), most);
}

/* While its thread winds down (cushion.h), each cached block may be all that keeps a span. */
enum { PH_DEPTH_WINDING_DOWN = 4 };

static inline size_t ph_depth_at_flush(size_t depth, size_t flushed, size_t block_size,
                                       bool winding_down) {
    if (winding_down)
        return ph_min(depth, PH_DEPTH_WINDING_DOWN);
    return flushed > ph_depth_most(block_size) ? ph_min(depth, ph_depth_first(block_size)) : depth;
}

/* Half the bin leaves room to go either way. A bin that went this way last time will again. */
static inline size_t ph_depth_batch(size_t depth, bool same_way_as_last) {
    return same_way_as_last ? depth : (depth + 1) / 2;
}
