#include "lib/heap/allocate.h"

#include "lib/heap/heap.h"
#include "lib/heap/reclaim/purge.h"
#include "lib/heap/region.h"
#include "lib/heap/sample.h"
#include "lib/heap/space/backing.h"
#include "lib/heap/space/mapping.h"
#include "lib/heap/span/arena.h"
#include "lib/heap/span/large.h"
#include "lib/heap/span/span_lists.h"
#include "lib/heap/span/zero.h"
#include "lib/heap/thread/drain.h"
#include "lib/heap/upkeep.h"

#include <errno.h>

enum {
    /* Freeing memory is unlikely to save a request that is this many times the size of the heap. */
    HOPELESS_MULTIPLE = 64,
    /* A request that fails after this many cycles is not merely losing races with other threads. */
    MAX_RETRIES = 64,
};

/* What has been done for one request. It starts zeroed. */
struct retries {
    size_t count;
    uint64_t reclaimed; /* the last result of ph_hooks.collect */
};

/*
 * After a failed attempt: collects garbage and gives up all idle memory. Other threads may take
 * what a cycle frees, so this may be repeated while each cycle frees more than `size`. Returns
 * false, with errno ENOMEM, when it is time to give up.
 *
 * A program that evicts from a cache of its own fails often, so only a cycle walks the heap here.
 */
static PH_COLD bool prepare_retry(struct ph_space *space, size_t size, struct retries *retries) {
    const uint64_t before = retries->reclaimed;
    ph_lock(&space->lock);
    const size_t mapped = ph_slice_bytes(space->mapped_slices);
    ph_unlock(&space->lock);
    /* A wild size, such as a bad length field, should not cost the heap its caches. */
    const bool has_hope = size <= ph_options.limit && size / HOPELESS_MULTIPLE <= mapped;
    if (has_hope && ph_hooks.collect && !ph_is_secondary(space))
        retries->reclaimed = ph_hooks.collect();
    const bool is_first = ++retries->count == 1, freed_enough = retries->reclaimed - before > size;
    if (!has_hope || !(is_first || freed_enough) || retries->count >= MAX_RETRIES) {
        errno = ENOMEM;
        return false;
    }
    ph_thread_close_caches();
    ph_drain_all(space);
    ph_lock_allocator();
    ph_purge_idle(space, 0);
    ph_mapping_shrink(space);
    ph_unlock_allocator();
    return true;
}

/* Returns the arena that serves this thread for a destination, or NULL if memory has run out. */
PH_INLINE struct ph_arena *arena_for(struct ph_heap_destination to, bool may_attach) {
    if (to.arena)
        return to.arena;
    const struct ph_cache *cache =
        may_attach || ph_is_attached() ? ph_own_cache(to.space, to.kind) : NULL;
    return cache ? cache->arena : ph_fallback_arena(to.space, to.kind);
}

/* As prepare_retry, and then looks for a free block of the class in every span. */
static PH_COLD bool prepare_small_retry(struct ph_heap_destination to, size_t size_class,
                                        struct retries *retries) {
    if (!prepare_retry(to.space, 0, retries))
        return false;
    struct ph_arena *arena = arena_for(to, true);
    if (arena) {
        ph_lock_allocator();
        ph_arena_take_last_room(arena, size_class);
        ph_unlock_allocator();
    }
    return true;
}

/* Allocating can drain remote frees or leave less room under a limit, so a purge may be due. */
static void after_allocation(struct ph_space *space) {
    ph_upkeep(space);
    if (PH_UNLIKELY(space->backing->pace))
        space->backing->pace();
}

/* Takes a sampled block, or one for a thread that has no cache. */
static PH_NOINLINE void *take_uncached(struct ph_arena *arena, size_t size_class,
                                       struct ph_byte_range *nonzero) {
    if (!arena)
        return NULL;
    ph_lock(&arena->lock);
    void *block = ph_arena_take_one(arena, size_class, nonzero);
    ph_unlock(&arena->lock);
    return block;
}

PH_INLINE void *try_small(struct ph_heap_destination to, size_t size, size_t alignment,
                          unsigned flags) {
    const size_t size_class = ph_class_of_aligned(size, alignment);
    struct ph_byte_range nonzero = {0, size};
    struct ph_cache *cache = to.arena ? NULL : ph_own_cache(to.space, to.kind);
    char *block;
    if (PH_LIKELY(cache)) {
        if (ph_cache_tick_is_due(cache))
            ph_cache_tick(cache);
        /* The bin may have blocks after a tick or an attach, or if it is a secondary space's. */
        if (!(block = ph_cache_pop_any(cache, size_class)))
            block = ph_cache_refill(
                cache, size_class, flags & PH_MAY_BORROW ? alignment : PH_NO_BORROWING,
                flags & PH_ZEROED && size >= PH_MIN_SIZE_TO_SKIP_ZEROING ? &nonzero : NULL);
    } else if (ph_region_of_arena(to.arena)) {
        block = ph_region_refill(ph_region_of_arena(to.arena), size_class);
    } else {
        block = take_uncached(to.arena ? to.arena : ph_fallback_arena(to.space, to.kind),
                              size_class, &nonzero);
    }
    if (flags & PH_ZEROED && block)
        ph_zero(to.space, block + nonzero.from, ph_excess(ph_min(nonzero.to, size), nonzero.from),
                size);
    return block;
}

/*
 * Locks and returns the arena for a call on a large block, or NULL if memory has run out. During
 * the call there may be no pointer to the block, and its pages may be moving. The lock makes a
 * pause or a fork wait until the call ends.
 */
PH_INLINE struct ph_arena *lock_arena_for_large(struct ph_heap_destination to, bool may_attach) {
    struct ph_arena *arena =
        arena_for((struct ph_heap_destination){to.space, PH_KIND_MANUAL, to.arena}, may_attach);
    if (arena)
        ph_lock(&arena->lock);
    return arena;
}

PH_INLINE void *try_large(struct ph_heap_destination to, size_t size, size_t alignment,
                          unsigned flags) {
    struct ph_arena *arena = lock_arena_for_large(to, true);
    if (!arena)
        return NULL;
    void *block = ph_large_allocate(arena, to.kind, size, alignment, flags & PH_ZEROED);
    if (to.arena && block)
        ph_region_add_large(ph_region_of_arena(to.arena), block);
    ph_unlock(&arena->lock);
    return block;
}

void *ph_allocate_from_arena(size_t size, size_t alignment, unsigned flags, struct ph_space *space,
                             enum ph_kind kind, struct ph_arena *arena) {
    const struct ph_heap_destination to = {space, kind, arena};
    const bool is_large = ph_is_large(size, alignment);
    struct retries retries = {0};
    void *block;
    while (PH_UNLIKELY(!(block = is_large ? try_large(to, size, alignment, flags)
                                          : try_small(to, size, alignment, flags))))
        if (flags & PH_NO_RETRY ||
            !(is_large ? prepare_retry(space, size, &retries)
                       : prepare_small_retry(to, ph_class_of_aligned(size, alignment), &retries)))
            return NULL;
    after_allocation(space);
    if (is_large && ph_is_sampled(to))
        ph_hooks.sample(block, size, PH_WEIGHT_ONE, PH_CALLER);
    return block;
}

static void *resize_in_arena(struct ph_heap_destination home, void *block, size_t size) {
    struct ph_region *region = ph_region_of_arena(home.arena);
    struct ph_arena *arena = lock_arena_for_large(home, false);
    if (!arena)
        return NULL;
    const ph_slice first = ph_large_run(home.space, block);
    if (region)
        ph_region_remove_large(region, first);
    void *resized = ph_large_resize(arena, first, size);
    if (region)
        ph_region_add_large(region, resized ? resized : block);
    ph_unlock(&arena->lock);
    return resized;
}

/*
 * Once a block has moved, another thread may get its old address. The collector's lock keeps that
 * thread from registering a finalizer there until the old block has been forgotten.
 */
static void *try_resize(struct ph_heap_destination home, void *block, size_t size) {
    ph_block_hook *const forget = ph_forget_hook(home.kind);
    if (forget)
        ph_lock(&ph_collector_lock);
    void *resized = resize_in_arena(home, block, size);
    if (forget) {
        if (resized && resized != block)
            forget(block);
        ph_unlock(&ph_collector_lock);
    }
    return resized;
}

void *ph_resize_large(struct ph_heap_destination home, void *block, size_t size) {
    if (ph_is_sampled(home))
        ph_hooks.sample_ended(block);
    struct retries retries = {0};
    void *resized;
    do
        resized = try_resize(home, block, size);
    while (PH_UNLIKELY(!resized) && prepare_retry(home.space, size, &retries));
    if (ph_is_sampled(home))
        ph_hooks.sample(resized ? resized : block, resized ? size : ph_heap_usable_size(block),
                        PH_WEIGHT_ONE, PH_CALLER);
    if (resized)
        after_allocation(home.space);
    return resized;
}

void ph_free_large(void *block, struct ph_space *space, struct ph_arena *arena) {
    const struct ph_heap_destination home = {.space = space, .arena = arena};
    if (ph_is_sampled(home))
        ph_hooks.sample_ended(block);
    struct ph_arena *locked = lock_arena_for_large(home, false);
    const ph_slice first = ph_large_run(space, block);
    if (arena)
        ph_region_remove_large(ph_region_of_arena(arena), first);
    ph_large_forget_zeroing(space, first);
    if (arena || !locked || !ph_cached_run_add(locked, first))
        ph_large_free(space, first);
    if (locked)
        ph_unlock(&locked->lock);
    ph_upkeep(space);
}
