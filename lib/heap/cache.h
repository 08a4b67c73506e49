/*
 * A thread's cache: for each class, a stack of pointers to free blocks. malloc pops and free
 * pushes, with no lock, atomic operation or test of a mode.
 *
 * There is a bin for every tag. One that is closed, as all are at first, is both empty and full,
 * so everything unusual (a new thread, a large or foreign block) takes the slow path without a test
 * of its own. A bin in an exact space (live.h) looks closed to the fast paths in the same way.
 */
#pragma once

#include "lib/heap/live.h"
#include "lib/heap/span.h"
#include "policies/cache_depth.h"

/*
 * The newest block is in the bin itself, one load nearer. The older ones are in the cache's `stack`
 * up to index `top`. Only the cache's thread writes a bin.
 */
struct ph_bin {
    void *newest;         /* NULL when empty */
    _Atomic uint32_t top; /* others read it, relaxed, for statistics */
    uint32_t ceiling;     /* `top` when full. Under the arena's lock */
    /* Zero, which no block passes, where the checks of check.h are needed instead. */
    struct ph_start_test start_test;
};

/* NULL entries of the stack below a bin's oldest block, so that a look at the newest stays in it.
 */
enum { PH_BIN_PADDING = PH_RECENT_FREES };

/*
 * A bin takes a new stretch of the stack when it opens, when it reaches its usual depth and when it
 * passes that. This is room for all three in every class. It is touched only as it is used.
 * Two caches are static, and must together be too small for the kernel to give them a huge page.
 */
enum { PH_STACK_ENTRIES = 102000 };

/* Each costs a pointer in every cache. */
enum { PH_MOST_GUESTS = 63 };

/* Holds a message with a long path in it. */
enum { PH_LAST_ERROR_SIZE = 512 };

struct ph_cache {
    struct ph_bin bins[PH_TAG_COUNT];
    void *exact_newest[PH_CLASS_END]; /* in an exact space these take the place of the bins' own */

    /* The slow path's, under the arena's lock. */
    struct ph_bin_history {
        uint32_t floor;    /* the bin's `top` when empty; 0 when closed */
        uint32_t seen_top; /* when the bin was last checked for neglect */
        uint16_t room;     /* entries of the stack that the bin has to itself */
        uint16_t flushed;  /* blocks since the last refill */
        uint16_t loans;    /* blocks borrowed in place of a span (policies/borrowing.h) */
        uint8_t frees;     /* while closed */
        uint8_t pushes;    /* towards being settled (check.h); the thread's own, under no lock */
        bool refilled;     /* since the last flush */
    } history[PH_CLASS_END];
    size_t stack_used;
    size_t growth; /* bytes of depth beyond the usual */
    size_t earned; /* towards that (policies/cache_depth.h) */
    size_t slow_calls;
    bool opens_bins;
    bool is_exact;            /* as its space was when a bin last opened */
    atomic_bool is_routed_to; /* guest.h; cleared with release */
    struct ph_region_service service;

    /* Under the thread registry's lock. */
    bool is_spare; /* no thread will ever have it */
    struct ph_cache *next_vacant;
    struct ph_cache *kin[PH_KINDS]; /* of an ordinary cache: those that go with it, or NULL */
    struct ph_cache *guests[1 + PH_MOST_GUESTS]; /* likewise, by the space's number */

    /* The thread's own, for which its TLS has no room. */
    struct ph_cache *last_guest; /* that it has used, or NULL */
    struct ph_region_caches for_regions;
    char last_error[PH_LAST_ERROR_SIZE];

    struct ph_arena arena;
    void *stack[PH_STACK_ENTRIES];
};

PH_INLINE size_t ph_bin_top(const struct ph_bin *bin) {
    size_t top = atomic_load_explicit(&bin->top, memory_order_relaxed);
    PH_KEEP_IN_REGISTER(top);
    return top;
}

/*
 * A forked child inherits other threads' caches as they are at any instant. The fences, which cost
 * nothing, order the stores so that it may miss one block but never finds one twice.
 */

PH_INLINE void *ph_bin_pop(struct ph_cache *cache, struct ph_bin *bin, void **newest) {
    void *block = *newest;
    if (PH_UNLIKELY(!block))
        return NULL;
    const size_t top = ph_bin_top(bin);
    void *older = cache->stack[top];
    atomic_store_explicit(&bin->top, (uint32_t)top - 1, memory_order_relaxed);
    atomic_signal_fence(memory_order_release);
    *newest = older;
    return block;
}

PH_INLINE void ph_bin_push(struct ph_cache *cache, struct ph_bin *bin, void **newest, size_t top,
                           void *block) {
    cache->stack[top + 1] = *newest;
    *newest = block;
    atomic_signal_fence(memory_order_release);
    atomic_store_explicit(&bin->top, (uint32_t)top + 1, memory_order_relaxed);
}

/* Whether a block is among the PH_RECENT_FREES newest of a bin that is open and not exact. */
PH_INLINE bool ph_bin_has_recent(const struct ph_cache *cache, const struct ph_bin *bin, size_t top,
                                 const void *block) {
    if (PH_UNLIKELY(bin->newest == block))
        return true;
    void *const *older = &cache->stack[top];
    PH_KEEP_IN_REGISTER(older);
#pragma GCC unroll 8
    for (ptrdiff_t age = 0; age < PH_RECENT_FREES - 1; age++)
        if (PH_UNLIKELY(older[-age] == block))
            return true;
    return false;
}

/* The fast path of malloc. NULL if the bin is empty or exact. */
PH_INLINE void *ph_cache_pop(struct ph_cache *cache, size_t size_class) {
    struct ph_bin *bin = &cache->bins[size_class];
    PH_KEEP_IN_REGISTER(bin);
    return ph_bin_pop(cache, bin, &bin->newest);
}

PH_INLINE bool ph_bin_approves(const struct ph_cache *cache, const struct ph_bin *bin, size_t top,
                               size_t offset, const void *block) {
    return PH_LIKELY(ph_passes_start_test(bin->start_test, offset)) &&
           !ph_bin_has_recent(cache, bin, top, block);
}

/* Whether the fast path finds nothing wrong with a block. If not, check.h decides. */
PH_INLINE bool ph_cache_approves(const struct ph_cache *cache, size_t tag, size_t offset,
                                 const void *block) {
    const struct ph_bin *bin = &cache->bins[tag];
    return ph_bin_approves(cache, bin, ph_bin_top(bin), offset, block);
}

/* The fast path of free, for a block at `offset` in its span. False if the bin is full, or does not
 * approve the block. */
PH_INLINE bool ph_cache_push(struct ph_cache *cache, size_t tag, size_t offset, void *block) {
    struct ph_bin *bin = &cache->bins[tag];
    PH_KEEP_IN_REGISTER(bin);
    const size_t top = ph_bin_top(bin);
    if (PH_UNLIKELY((uint32_t)top == bin->ceiling) ||
        !ph_bin_approves(cache, bin, top, offset, block))
        return false;
    ph_bin_push(cache, bin, &bin->newest, top, block);
    return true;
}

/* As ph_cache_pop, but from an exact bin and no other. */
PH_INLINE void *ph_cache_pop_exact(struct ph_cache *cache, size_t size_class) {
    struct ph_bin *bin = &cache->bins[size_class];
    void *block = ph_bin_pop(cache, bin, &cache->exact_newest[size_class]);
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
    cache->bins[size_class].start_test = (struct ph_start_test){0};
}

/* Pushes a block that ph_check_free has passed on a bin of either sort. False if it is full. */
PH_INLINE bool ph_cache_keep(struct ph_cache *cache, size_t size_class, void *block) {
    struct ph_bin *bin = &cache->bins[size_class];
    const size_t top = ph_bin_top(bin);
    if (PH_UNLIKELY(top == bin->ceiling))
        return false;
    if (cache->is_exact) {
        ph_bin_push(cache, bin, &cache->exact_newest[size_class], top, block);
        return true;
    }
    ph_bin_push(cache, bin, &bin->newest, top, block);
    if (!ph_cache_is_settled(cache, size_class) &&
        ++cache->history[size_class].pushes == PH_RECENT_FREES)
        bin->start_test = ph_classes[size_class].start_test;
    return true;
}

/* NULL if the bin is empty. */
static inline void *ph_cache_newest(const struct ph_cache *cache, size_t size_class) {
    return cache->is_exact ? cache->exact_newest[size_class] : cache->bins[size_class].newest;
}

/* 0 if the bin is closed. */
static inline size_t ph_cache_floor(const struct ph_cache *cache, size_t size_class) {
    return cache->history[size_class].floor;
}

static inline size_t ph_cache_depth(const struct ph_cache *cache, size_t size_class) {
    return cache->bins[size_class].ceiling - ph_cache_floor(cache, size_class);
}

static inline size_t ph_cache_count(const struct ph_cache *cache, size_t size_class) {
    return ph_bin_top(&cache->bins[size_class]) - ph_cache_floor(cache, size_class);
}

/* Where the bin's blocks lie, oldest first, with room after the last for the newest. */
static inline void **ph_cache_entries(struct ph_cache *cache, size_t size_class) {
    return &cache->stack[ph_cache_floor(cache, size_class) + 2];
}

/* Makes the bin hold the first `count` of its entries. */
static inline void ph_cache_set_count(struct ph_cache *cache, size_t size_class, size_t count) {
    struct ph_bin *bin = &cache->bins[size_class];
    *(cache->is_exact ? &cache->exact_newest[size_class] : &bin->newest) =
        count ? ph_cache_entries(cache, size_class)[count - 1] : NULL;
    atomic_store_explicit(&bin->top, (uint32_t)(ph_cache_floor(cache, size_class) + count),
                          memory_order_relaxed);
}

/* With the lock of the arena that the cache works for: frees the `count` oldest blocks of a bin. */
void ph_cache_flush_oldest(struct ph_cache *cache, struct ph_arena *arena, size_t size_class,
                           size_t count);

/* Likewise: gives an empty bin up to `count` blocks, starting with the span's, and pops one. */
void *ph_cache_fill(struct ph_cache *cache, struct ph_arena *arena, struct ph_record *span,
                    size_t count);

/* What a bin holds while its thread is stopped, which may be in the middle of a push or a pop. */
struct ph_bin_contents {
    const void *newest; /* or NULL */
    void *const *older;
    size_t older_count;
    const void *in_doubt; /* cached if the thread is in mid-step, and otherwise anything at all */
};

static inline struct ph_bin_contents ph_cache_contents(const struct ph_cache *cache,
                                                       size_t size_class) {
    const struct ph_bin *bin = &cache->bins[size_class];
    const size_t top = ph_bin_top(bin);
    return (struct ph_bin_contents){
        .newest = ph_cache_newest(cache, size_class),
        .older = &cache->stack[ph_cache_floor(cache, size_class) + 2],
        .older_count = ph_excess(top, ph_cache_floor(cache, size_class) + 1),
        .in_doubt = top < bin->ceiling ? cache->stack[top + 1] : NULL,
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
    cache->bins[size_class].ceiling = (uint32_t)(ph_cache_floor(cache, size_class) + depth);
}

/* Forgets any blocks that the bin holds. */
static inline void ph_cache_close_bin(struct ph_cache *cache, size_t size_class) {
    cache->history[size_class].floor = cache->bins[size_class].ceiling = 0;
    ph_cache_unsettle(cache, size_class);
    ph_cache_set_count(cache, size_class, 0);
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
                        struct ph_stretch *dirty);

/* For a block that ph_cache_keep refused. Returns how many blocks left the cache. */
size_t ph_cache_flush(struct ph_cache *cache, size_t size_class, void *block);

/* Frees every cached block and closes every bin. */
void ph_cache_close(struct ph_cache *cache);
