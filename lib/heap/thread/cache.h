/* A thread's cache: its bins (bins.h), the stack that they share, and their refills and flushes. */
#pragma once

#include "lib/heap/span/live.h"
#include "lib/heap/span/span.h"
#include "lib/heap/thread/bins.h"

/*
 * A bin takes a new stretch of the stack when it opens, when it reaches its usual depth and when it
 * passes that. This is room for all three in every class. It is touched only as it is used.
 * Two caches are static, and must together be too small for the kernel to give them a huge page.
 */
enum { PH_STACK_ENTRIES = 102000 };

/* Each costs a pointer in every cache. */
enum { PH_MAX_SECONDARY_SPACES = 63 };

/* Holds a message with a long path in it. */
enum { PH_LAST_ERROR_SIZE = 512 };

struct ph_cache {
    struct ph_bins bins;

    /* The slow path's, under the arena's lock. */
    struct ph_bin_history {
        uint32_t floor;    /* the index of the bin's top when empty; 0 when closed */
        uint32_t seen_top; /* when the bin was last checked for neglect */
        uint16_t room;     /* entries of the stack that the bin has to itself */
        uint16_t flushed;  /* blocks since the last refill */
        uint16_t loans;    /* blocks borrowed in place of a span (policies/heap/borrowing.h) */
        uint8_t frees;     /* while closed */
        uint8_t pushes;    /* towards being settled (check.h); the thread's own, under no lock */
        bool refilled;     /* since the last flush */
    } history[PH_CLASS_END];
    size_t stack_used;
    size_t growth; /* bytes of depth beyond the usual */
    size_t earned; /* towards that (policies/heap/cache_depth.h) */
    size_t slow_calls;
    bool opens_bins;
    bool is_exact;            /* as its space was when a bin last opened */
    atomic_bool is_routed_to; /* guest.h; cleared with release */
    struct ph_region_service service;

    /* Under the thread registry's lock. */
    struct ph_cache *next_vacant;
    struct ph_cache *kin[PH_KINDS]; /* of an ordinary cache: those that go with it, or NULL */
    struct ph_cache *guests[1 + PH_MAX_SECONDARY_SPACES]; /* likewise, by the space's number */

    /* The thread's own, for which its TLS has no room. */
    struct ph_cache *last_guest; /* that it has used, or NULL */
    struct ph_region_caches for_regions;
    char last_error[PH_LAST_ERROR_SIZE];

    struct ph_arena arena;
    void *stack[PH_STACK_ENTRIES];
};

/* NULL if the bin is empty or exact. */
PH_INLINE void *ph_cache_pop(struct ph_cache *cache, size_t size_class) {
    return ph_bin_pop(&cache->bins, size_class);
}

/* The same, but from an exact bin and no other. */
PH_INLINE void *ph_cache_pop_exact(struct ph_cache *cache, size_t size_class) {
    void *block = ph_bin_remove(&cache->bins, true, size_class);
    if (block)
        ph_set_live(cache->arena.space, block);
    return block;
}

/* From a bin of either sort. NULL if it is empty. */
PH_INLINE void *ph_cache_take(struct ph_cache *cache, size_t size_class) {
    void *block = ph_cache_pop(cache, size_class);
    return PH_LIKELY(block) ? block : ph_cache_pop_exact(cache, size_class);
}

static inline bool ph_cache_is_settled(const struct ph_cache *cache, size_t size_class) {
    return cache->history[size_class].pushes == PH_RECENT_FREES;
}

static inline void ph_cache_unsettle(struct ph_cache *cache, size_t size_class) {
    cache->history[size_class].pushes = 0;
    ph_bin_set_start_test(&cache->bins, size_class, (struct ph_start_test){0});
}

/* Pushes a block that ph_check_free has passed on a bin of either sort. False if it is full. */
PH_INLINE bool ph_cache_push(struct ph_cache *cache, size_t size_class, void *block) {
    struct ph_bins *bins = &cache->bins;
    if (PH_UNLIKELY(ph_bin_is_full(bins, size_class)))
        return false;
    ph_bin_add(bins, cache->is_exact, size_class, block);
    if (!cache->is_exact && !ph_cache_is_settled(cache, size_class) &&
        ++cache->history[size_class].pushes == PH_RECENT_FREES)
        ph_bin_set_start_test(bins, size_class, ph_classes[size_class].start_test);
    return true;
}

/* NULL if the bin is empty. */
static inline void *ph_cache_newest(const struct ph_cache *cache, size_t size_class) {
    return cache->bins.newest[cache->is_exact][size_class];
}

/* These three are indexes of the stack, and 0 if the bin is closed. */

static inline size_t ph_cache_top(const struct ph_cache *cache, size_t size_class) {
    void *const *top = __atomic_load_n(&cache->bins.top[size_class], __ATOMIC_RELAXED);
    return top ? (size_t)(top - cache->stack) : 0;
}

static inline size_t ph_cache_ceiling(const struct ph_cache *cache, size_t size_class) {
    void *const *ceiling = cache->bins.ceiling[size_class];
    return ceiling ? (size_t)(ceiling - cache->stack) : 0;
}

static inline size_t ph_cache_floor(const struct ph_cache *cache, size_t size_class) {
    return cache->history[size_class].floor;
}

static inline size_t ph_cache_depth(const struct ph_cache *cache, size_t size_class) {
    return ph_cache_ceiling(cache, size_class) - ph_cache_floor(cache, size_class);
}

static inline size_t ph_cache_count(const struct ph_cache *cache, size_t size_class) {
    return ph_cache_top(cache, size_class) - ph_cache_floor(cache, size_class);
}

/* Where the bin's blocks lie, oldest first, with room after the last for the newest. */
static inline void **ph_cache_entries(struct ph_cache *cache, size_t size_class) {
    return &cache->stack[ph_cache_floor(cache, size_class) + 2];
}

/* Makes an open bin hold the first `count` of its entries. */
static inline void ph_cache_set_count(struct ph_cache *cache, size_t size_class, size_t count) {
    struct ph_bins *bins = &cache->bins;
    bins->newest[cache->is_exact][size_class] =
        count ? ph_cache_entries(cache, size_class)[count - 1] : NULL;
    ph_bin_set_top(bins, size_class, &cache->stack[ph_cache_floor(cache, size_class) + count]);
}

/* With the lock of the arena that the cache works for: frees the `count` oldest blocks of a bin. */
void ph_cache_flush_oldest(struct ph_cache *cache, struct ph_arena *arena, size_t size_class,
                           size_t count);

/* Likewise: gives an empty bin up to `count` blocks, and pops one. */
void *ph_cache_fill(struct ph_cache *cache, struct ph_arena *arena, size_t size_class,
                    size_t count);

/* What a bin holds while its thread is stopped, which may be in the middle of a push or a pop. */
struct ph_bin_contents {
    const void *newest; /* or NULL */
    void *const *older;
    size_t older_count;
    const void *in_transit; /* cached if the thread is in mid-step, and otherwise anything at all */
};

static inline struct ph_bin_contents ph_cache_contents(const struct ph_cache *cache,
                                                       size_t size_class) {
    const size_t top = ph_cache_top(cache, size_class);
    return (struct ph_bin_contents){
        .newest = ph_cache_newest(cache, size_class),
        .older = &cache->stack[ph_cache_floor(cache, size_class) + 2],
        .older_count = ph_excess(top, ph_cache_floor(cache, size_class) + 1),
        .in_transit = top < ph_cache_ceiling(cache, size_class) ? cache->stack[top + 1] : NULL,
    };
}

/*
 * Gives a bin that is empty or closed the stack above `floor`, and its padding, which ends at
 * floor + 1. The caller sets its ceiling.
 */
static inline void ph_cache_set_floor(struct ph_cache *cache, size_t size_class, size_t floor) {
    for (size_t index = 0; index < PH_BIN_PADDING; index++)
        cache->stack[floor + 1 - index] = NULL;
    cache->is_exact = cache->arena.space->is_exact;
    cache->history[size_class].floor = (uint32_t)floor;
    ph_cache_set_count(cache, size_class, 0);
}

static inline void ph_cache_set_depth(struct ph_cache *cache, size_t size_class, size_t depth) {
    cache->bins.ceiling[size_class] = &cache->stack[ph_cache_floor(cache, size_class) + depth];
}

/* Forgets any blocks that the bin holds. */
static inline void ph_cache_close_bin(struct ph_cache *cache, size_t size_class) {
    struct ph_bins *bins = &cache->bins;
    cache->history[size_class].floor = 0;
    bins->newest[cache->is_exact][size_class] = NULL;
    bins->ceiling[size_class] = NULL;
    ph_bin_set_top(bins, size_class, NULL);
    ph_cache_unsettle(cache, size_class);
}

static inline struct ph_cache *ph_cache_of(struct ph_arena *arena) {
    return (struct ph_cache *)((char *)arena - offsetof(struct ph_cache, arena));
}

/*
 * The slow paths. They take the arena's lock.
 *
 * The first two are for an empty bin, and return NULL if memory has run out. They may borrow the
 * block from a larger class whose size is a multiple of `alignment`, which is a power of two or:
 */
enum { PH_NO_BORROWING = 0 };

/* Refills the bin and returns a block. */
void *ph_cache_refill(struct ph_cache *cache, size_t size_class, size_t alignment);

/* One block straight from a span. `dirty` covers all of its bytes that may not be zero. */
void *ph_cache_take_one(struct ph_cache *cache, size_t size_class, size_t alignment,
                        struct ph_byte_range *dirty);

/* For a block that ph_cache_push refused. Returns how many blocks left the cache. */
size_t ph_cache_flush(struct ph_cache *cache, size_t size_class, void *block);

/* Frees every cached block and closes every bin. */
void ph_cache_close(struct ph_cache *cache);
