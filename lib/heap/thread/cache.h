/*
 * A cache of free blocks in front of an arena: its bins (bins.h), the one array that holds their
 * entries, and the refills and flushes that move blocks between the bins and the arena's spans.
 * Only the cache's thread pushes and pops. All else needs the arena's lock.
 */
#pragma once

#include "lib/heap/span/live.h"
#include "lib/heap/span/span.h"
#include "lib/heap/thread/bins.h"

enum {
    /*
     * A bin takes a new segment of `entries` when it opens, when it reaches its default depth and
     * when it passes that. This is room for all three in every class. Only what is used is touched.
     * The first thread's array is static, and must be too small for the kernel to give a huge page.
     */
    PH_CACHE_ENTRIES = 102000,
    /* Each secondary space costs a pointer in every thread. */
    PH_MAX_SECONDARY_SPACES = 63,
    /* How far above a bin's floor its oldest block lies. The first push stores a NULL below it. */
    PH_BIN_FIRST_ENTRY = 2,
};

/* Whether a thread's own cache has open bins. A cache for regions always counts as closed. */
enum ph_cache_use { PH_CACHE_CLOSED, PH_CACHE_OPEN, PH_CACHE_DRAINED };

struct ph_cache {
    struct ph_bins bins;

    /* Constant. All NULL in the closed cache (thread.h). */
    struct ph_space *space;
    const struct ph_thread *thread;
    struct ph_cache *next; /* of the same space */

    struct ph_arena *arena; /* constant, except in a cache for regions (region_cache.h) */
    bool opens_bins;

    /* Only the cache's thread uses these. */
    size_t pops_per_tick;
    uint64_t ticked_at;

    /* Under the arena's lock. */
    _Atomic enum ph_cache_use use; /* read anywhere; release and acquire */
    bool must_close;               /* at its answer to a request (drain.h) */
    uint64_t requested_at;
    struct ph_bin_state {
        /*
         * What a drain has freed: the `drained` oldest blocks, and one more unless that is NULL.
         * Both are constant while the cache is drained, so its thread may read them with no lock.
         */
        void *also_drained;
        uint16_t drained;
        uint32_t floor;    /* the entry that is the bin's top when it is empty; 0 when closed */
        uint32_t seen_top; /* the top when the bin was last checked for being idle */
        uint16_t room;     /* the length of its segment of `entries` */
        uint16_t flushed;  /* blocks flushed since the last refill */
        uint16_t loans;    /* blocks borrowed in place of a new span (policies/heap/borrowing.h) */
        uint16_t misses;   /* while it was closed */
        uint8_t recent;    /* how many of the last frees it holds (check.h); under no lock */
        bool refilled;     /* since the last flush */
    } state[PH_CLASS_END];
    size_t entries_used;
    size_t charged_bytes; /* of depth (policies/heap/cache_depth.h) */
    size_t slow_calls;

    /* Runs on past the end of any struct that ends with a cache, which rules out `entries[]`. */
    void *entries[0];
};

/* The fast path of malloc. NULL if the bin is empty, a tick is due or the space is strict. */
PH_INLINE void *ph_cache_pop(struct ph_cache *cache, size_t size_class) {
    return ph_bin_pop(&cache->bins, PH_LENIENT, size_class);
}

/* The same for a strict space, where it marks the block live. */
PH_INLINE void *ph_cache_pop_strict(struct ph_cache *cache, size_t size_class) {
    void *block = ph_bin_pop(&cache->bins, PH_STRICT, size_class);
    if (block)
        ph_set_live(cache->space, block);
    return block;
}

/* The same for any space. */
PH_INLINE void *ph_cache_pop_any(struct ph_cache *cache, size_t size_class) {
    void *block = ph_cache_pop(cache, size_class);
    return PH_LIKELY(block) ? block : ph_cache_pop_strict(cache, size_class);
}

static inline enum ph_cache_use ph_cache_use(const struct ph_cache *cache) {
    return atomic_load_explicit(&cache->use, memory_order_acquire);
}

static inline bool ph_cache_has_request(const struct ph_cache *cache) {
    return atomic_load_explicit(&cache->bins.cost_of_pop, memory_order_relaxed) ==
           PH_COST_OF_REQUESTED_POP;
}

static inline bool ph_cache_tick_is_due(const struct ph_cache *cache) {
    return cache->bins.countdown < 0;
}

/* Makes the next pop a tick, and those after it for as long as they come slowly. */
static inline void ph_cache_tick_soon(struct ph_cache *cache) {
    cache->bins.countdown = 0;
    cache->pops_per_tick = 0;
}

/* Returns whether the fast path's check for a double free is enough for a bin (check.h). */
static inline bool ph_cache_holds_recent_frees(const struct ph_cache *cache, size_t size_class) {
    return cache->state[size_class].recent == PH_RECENT_FREES;
}

/* A drained cache takes no block until it has answered, since it cannot be drained again. */
PH_INLINE bool ph_cache_has_room(const struct ph_cache *cache, size_t size_class) {
    return !ph_bin_is_full(&cache->bins, size_class) && ph_cache_use(cache) != PH_CACHE_DRAINED;
}

/* Pushes a block that has passed ph_check_free, in any space. False if there is no room. */
PH_INLINE bool ph_cache_push(struct ph_cache *cache, size_t size_class, void *block) {
    struct ph_bins *bins = &cache->bins;
    if (PH_UNLIKELY(!ph_cache_has_room(cache, size_class)))
        return false;
    const bool is_strict = cache->space->is_strict;
    ph_bin_push(bins, is_strict, size_class, block);
    if (!is_strict && !ph_cache_holds_recent_frees(cache, size_class) &&
        ++cache->state[size_class].recent == PH_RECENT_FREES)
        ph_bin_set_start_test(bins, size_class, ph_classes[size_class].start_test);
    return true;
}

/* Returns a bin's newest block, or NULL if the bin is empty. */
static inline void *ph_cache_newest(const struct ph_cache *cache, size_t size_class) {
    return __atomic_load_n(&cache->bins.newest[cache->space->is_strict][size_class],
                           __ATOMIC_ACQUIRE);
}

/* A bin's top, ceiling and floor are indexes of `entries`, and 0 if the bin is closed. */

static inline size_t ph_cache_top(const struct ph_cache *cache, size_t size_class) {
    void *const *top = __atomic_load_n(&cache->bins.top[size_class], __ATOMIC_ACQUIRE);
    return top ? (size_t)(top - cache->entries) : 0;
}

static inline size_t ph_cache_ceiling(const struct ph_cache *cache, size_t size_class) {
    void *const *ceiling = cache->bins.ceiling[size_class];
    return ceiling ? (size_t)(ceiling - cache->entries) : 0;
}

static inline size_t ph_cache_floor(const struct ph_cache *cache, size_t size_class) {
    return cache->state[size_class].floor;
}

static inline size_t ph_cache_depth(const struct ph_cache *cache, size_t size_class) {
    return ph_cache_ceiling(cache, size_class) - ph_cache_floor(cache, size_class);
}

static inline size_t ph_cache_count(const struct ph_cache *cache, size_t size_class) {
    return ph_cache_top(cache, size_class) - ph_cache_floor(cache, size_class);
}

/* Adds a zeroed cache to its space's list. Needs the registry's lock. */
void ph_cache_start(struct ph_cache *cache, struct ph_space *space, const struct ph_thread *thread);

/* With every allocator lock, before a space is unmapped: closes its bins without a flush. */
void ph_forget_caches(const struct ph_space *space);

/* The slow paths of a cache that has an arena to itself. They take that arena's lock. */

/* Answers any request (drain.h), and starts the countdown to the next tick. */
void ph_cache_tick(struct ph_cache *cache);

enum { PH_NO_BORROWING = 0 };

/*
 * Returns a block for an empty bin, and refills the bin. Returns NULL if memory has run out.
 *
 * The block may be borrowed from a larger class whose size is a multiple of `alignment`, unless
 * that is PH_NO_BORROWING. If `nonzero` is given, only one block is taken from a span, and the
 * range is narrowed to those of its bytes that may not be zero.
 */
void *ph_cache_refill(struct ph_cache *cache, size_t size_class, size_t alignment,
                      struct ph_byte_range *nonzero);

/* Flushes or opens a bin that refused a block, and frees the block. */
void ph_cache_push_slow(struct ph_cache *cache, size_t size_class, void *block);

/* Frees every cached block and closes every bin. */
void ph_cache_close(struct ph_cache *cache);

/* Step 3 of a drain (drain.h), for any thread that holds the arena's lock. */
void ph_cache_drain(struct ph_cache *cache);

/* The steps of those paths, which the caches for regions use too. They need the arena's lock. */

/* Gives an empty or closed bin the entries above `floor`. The caller then sets its depth. */
void ph_cache_set_floor(struct ph_cache *cache, size_t size_class, size_t floor);

static inline void ph_cache_set_depth(struct ph_cache *cache, size_t size_class, size_t depth) {
    cache->bins.ceiling[size_class] = &cache->entries[ph_cache_floor(cache, size_class) + depth];
}

/* Gives an empty bin up to `count` blocks, and pops one. Returns NULL if memory has run out. */
void *ph_cache_fill_bin(struct ph_cache *cache, size_t size_class, size_t count);

/* Frees a bin's `count` oldest blocks. `count` may be 0. */
void ph_cache_flush_oldest(struct ph_cache *cache, size_t size_class, size_t count);

/* Closes a bin, and forgets any blocks in it. */
void ph_cache_close_bin(struct ph_cache *cache, size_t size_class);
