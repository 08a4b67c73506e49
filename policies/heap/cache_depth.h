/*
 * How many blocks a thread keeps for each class, and how many move in a refill or a flush.
 *
 * A bin opens shallow, so that a class used once or twice costs little, and takes its usual depth
 * at its next refill or flush. It deepens further when it has to fetch again what it has just
 * flushed, provided that a permitted depth would have avoided both. A long run of frees undoes
 * that, because every cached block pins a page that the program has finished with.
 */
#pragma once

#include "policies/arithmetic.h"

#include <stdbool.h>

/*
 * A refill that more depth would have avoided, with the flushes before it, earns about as much
 * memory as can be faulted in for their cost. The larger the blocks, the more spans they move.
 */
static inline size_t ph_depth_credit(size_t flushed, size_t block_size) {
    return 512 + flushed * ph_min(block_size / 64, 512);
}

/* How many more bytes a thread's bins may take on, beyond their usual depths. */
static inline size_t ph_depth_budget(size_t earnings, size_t thread_growth, size_t process_growth,
                                     size_t heap_limit) {
    const size_t earned = ph_min(PH_MIB + earnings, 32 * PH_MIB);
    /* Idle threads may hold all that the process allows; a busy one still gets a little. */
    const size_t allowed =
        ph_max(thread_growth + ph_excess(ph_min(64 * PH_MIB, heap_limit / 32), process_growth),
               256 * PH_KIB);
    return ph_excess(ph_min(earned, allowed), thread_growth);
}

/* No thread can empty another's cache, so under a limit caches keep to the smaller classes. */
static inline bool ph_depth_is_cached(size_t block_size, size_t heap_limit) {
    return block_size <= ph_max(heap_limit / 16384, 256);
}

enum {
    /*
     * A thread starts to cache a class when it allocates from it or has freed this many. Until then
     * blocks go home, so one that was handed over is not reused beside its old neighbours, with
     * which it would share a cache line.
     */
    PH_FREES_BEFORE_CACHING = 8,
    PH_INITIAL_DEPTH = 16,
    /* A second free is caught for so many of a class's last. glibc's cache checks seven. */
    PH_RECENT_FREES = 8,
};

static inline size_t ph_depth_default(size_t block_size) {
    return ph_clamp((32U << 10) / (uint32_t)block_size, 1, 128);
}

static inline size_t ph_depth_max(size_t block_size) {
    return ph_clamp((16U << 20) / (uint32_t)block_size, 128, block_size <= 256 ? 2048 : 1024);
}

static inline size_t ph_depth_initial(size_t block_size) {
    return ph_min(ph_depth_default(block_size), PH_INITIAL_DEPTH);
}

/* `flushed` counts the blocks flushed since the bin's last refill. */
static inline size_t ph_depth_at_refill(size_t depth, size_t flushed, size_t block_size) {
    const size_t most = ph_depth_max(block_size);
    if (flushed != 0 && flushed <= most)
        depth = ph_min(depth + ph_max(depth, flushed), most);
    return ph_max(depth, ph_depth_default(block_size));
}

static inline size_t ph_depth_at_flush(size_t depth, size_t flushed, size_t block_size) {
    const size_t usual = ph_depth_default(block_size);
    return flushed > ph_depth_max(block_size) ? usual : ph_max(depth, usual);
}

/* Most regions are small and brief, so a bin for one starts shallow and doubles in each slow call.
 */
enum { PH_INITIAL_REGION_DEPTH = 32, PH_MAX_REGION_DEPTH = 512 };

/* Returns the next depth of a bin for a region, whose `depth` is 0 while it is closed. */
static inline size_t ph_depth_in_region(size_t depth, size_t block_size) {
    depth = depth ? 2 * depth : PH_INITIAL_REGION_DEPTH;
    while (depth > PH_MAX_REGION_DEPTH || depth * block_size > 128 * PH_KIB)
        depth /= 2;
    return depth;
}

/* Half the bin leaves room to go either way. A bin that went this way last time will again. */
static inline size_t ph_depth_batch(size_t depth, bool same_way_as_last) {
    return same_way_as_last ? depth : (depth + 1) / 2;
}

/* The recent frees stay where there is room for them, since checks are quicker in the bin. */
static inline size_t ph_depth_flush(size_t depth, bool same_way_as_last) {
    const size_t batch = ph_depth_batch(depth, same_way_as_last);
    return depth < 4 * (size_t)PH_RECENT_FREES ? batch : ph_min(batch, depth - PH_RECENT_FREES);
}

/* Blocks that a deep bin fetched and never needed would take the room that its next frees do. */
static inline size_t ph_depth_refill(size_t depth, bool same_way_as_last, size_t block_size) {
    return ph_min(ph_depth_batch(depth, same_way_as_last), 2 * ph_depth_default(block_size));
}
