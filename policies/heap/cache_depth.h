/*
 * How many blocks a thread's bin holds (its DEPTH), and how many move in a refill or a flush.
 *
 * A class that is used a few times should cost little. So a bin opens only once its misses have
 * paid for a block, opens shallow, and takes its default depth at its next refill or flush.
 *
 * A bin deepens further when it has to fetch again what it has just flushed, provided that a
 * permitted depth would have avoided both. A long run of frees undoes that growth, because every
 * cached block pins a page that the program has finished with.
 *
 * Depth is memory that a sleeping thread may keep. A few small blocks in each bin are free of
 * charge. Of the CHARGED bytes, each thread has a little as its OWN, and the rest are SHARED: all
 * threads draw them from one part of the budget for retained memory (retain.h).
 *
 * In these functions, `flushed` counts the blocks flushed since the bin's last refill.
 */
#pragma once

#include "policies/arithmetic.h"

enum {
    PH_INITIAL_DEPTH = 16,
    /* A double free is caught among this many last frees of a class. glibc checks seven. */
    PH_RECENT_FREES = 8,
    /* Most regions are small and brief, so their bins start shallow, and double as needed. */
    PH_INITIAL_REGION_DEPTH = 32,
    PH_MAX_REGION_DEPTH = 512,
    /* About as many bytes as can be faulted in for the cost of one slow path. */
    PH_BYTES_PER_MISS = 512,
};

/*
 * A thread earns its first cached block by calls to a closed bin. Even a small block keeps a page
 * resident, which counts once there are many threads.
 */
static inline bool ph_depth_is_earned(size_t misses, size_t block_size, size_t open_caches) {
    const size_t few_threads = 16;
    return misses * PH_BYTES_PER_MISS >=
           ph_max(block_size, open_caches > few_threads ? 4 * PH_KIB : 0);
}

/* Returns the depth that is free of charge. It is about what glibc's thread cache holds. */
static inline size_t ph_depth_free(size_t block_size) {
    return block_size > PH_KIB ? 0 : ph_clamp(4096U / (uint32_t)block_size, PH_RECENT_FREES, 32);
}

static inline size_t ph_depth_charge(size_t depth, size_t block_size) {
    return ph_excess(depth, ph_depth_free(block_size)) * block_size;
}

#define PH_OWN_CACHE_BYTES (128 * PH_KIB)
#define PH_MAX_CACHE_BYTES (32 * PH_MIB)

static inline size_t ph_depth_shared(size_t charged_bytes) {
    return ph_excess(charged_bytes, PH_OWN_CACHE_BYTES);
}

/*
 * Returns the greatest depth that a bin may have. `of_other_bins` is the charge for the rest of its
 * cache, and `available` is what the other caches leave of the bytes that may be shared.
 */
static inline size_t ph_depth_allowed(size_t block_size, size_t of_other_bins, size_t available) {
    const size_t of_cache = ph_min(PH_OWN_CACHE_BYTES + available, PH_MAX_CACHE_BYTES);
    return ph_depth_free(block_size) +
           (uint32_t)ph_excess(of_cache, of_other_bins) / (uint32_t)block_size;
}

/*
 * Returns the pops until the next tick (lib/heap/thread/bins.h), which costs about as much as ten.
 * A thread whose ticks come slowly ticks at every pop. A busy one ticks seldom, but while there is
 * memory to give back it must soon notice that it is no longer busy.
 */
static inline size_t ph_pops_per_tick(size_t last, bool came_slowly, bool much_is_idle) {
    return came_slowly ? 1 : ph_clamp(2 * last, 1, much_is_idle ? 256 : 4096);
}

/* A running thread's cache cannot be emptied, so under a limit only the smaller classes are cached.
 */
static inline bool ph_depth_is_cached(size_t block_size, size_t heap_limit) {
    return block_size <= ph_max(heap_limit / 16384, 256);
}

/* The default depth holds about half a slice of blocks. */
static inline size_t ph_depth_default(size_t block_size) {
    return ph_clamp((32U << 10) / (uint32_t)block_size, 1, 128);
}

/* The maximum depth bounds the entries that a cache needs. */
static inline size_t ph_depth_max(size_t block_size) {
    return ph_clamp((16U << 20) / (uint32_t)block_size, 128, block_size <= 256 ? 2048 : 1024);
}

static inline size_t ph_depth_initial(size_t block_size) {
    return ph_min(ph_depth_default(block_size), PH_INITIAL_DEPTH);
}

/* Returns the depth that a bin wants when it has run empty. */
static inline size_t ph_depth_at_refill(size_t depth, size_t flushed, size_t block_size) {
    const size_t max_depth = ph_depth_max(block_size);
    if (flushed != 0 && flushed <= max_depth)
        depth = ph_min(depth + ph_max(depth, flushed), max_depth);
    return ph_max(depth, ph_depth_default(block_size));
}

/* Returns the depth that a bin wants after a flush. */
static inline size_t ph_depth_at_flush(size_t depth, size_t flushed, size_t block_size) {
    const size_t default_depth = ph_depth_default(block_size);
    return flushed > ph_depth_max(block_size) ? default_depth : ph_max(depth, default_depth);
}

/* Returns the next depth of a bin for a region. `depth` is 0 while the bin is closed. */
static inline size_t ph_depth_in_region(size_t depth, size_t block_size) {
    depth = depth ? 2 * depth : PH_INITIAL_REGION_DEPTH;
    while (depth > PH_MAX_REGION_DEPTH || depth * block_size > 128 * PH_KIB)
        depth /= 2;
    return depth;
}

/*
 * Returns how many blocks a refill or a flush moves. Half the bin leaves room for both malloc and
 * free. A second refill in a row, or a second flush, predicts a third, and moves the whole bin.
 */
static inline size_t ph_depth_batch(size_t depth, bool same_way_as_last) {
    return same_way_as_last ? depth : (depth + 1) / 2;
}

/* A flush leaves the recent frees in a bin that is deep enough, where the fast check finds them. */
static inline size_t ph_depth_flush(size_t depth, bool same_way_as_last) {
    const size_t batch = ph_depth_batch(depth, same_way_as_last);
    return depth < 4 * (size_t)PH_RECENT_FREES ? batch : ph_min(batch, depth - PH_RECENT_FREES);
}

/* A refill is capped, or blocks that a deep bin never uses would crowd out its next frees. */
static inline size_t ph_depth_refill(size_t depth, bool same_way_as_last, size_t block_size) {
    return ph_min(ph_depth_batch(depth, same_way_as_last), 2 * ph_depth_default(block_size));
}
