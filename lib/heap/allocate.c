#include "lib/heap/allocate.h"

#include "lib/heap/heap.h"
#include "lib/heap/reclaim/purge.h"
#include "lib/heap/region.h"
#include "lib/heap/sample.h"
#include "lib/heap/space/backing.h"
#include "lib/heap/space/mapping.h"
#include "lib/heap/span/arena.h"
#include "lib/heap/span/large.h"

#include <errno.h>

enum {
    /* From this size up, finding out which pages are zero already costs less than writing them. */
    MIN_SIZE_TO_SKIP_ZEROING = 16384,
    /* Freeing a large block counts as this many calls to free (purge.h). */
    LARGE_EFFORT = 256,
    /* Freeing memory is unlikely to save a request that is this many times the size of the heap. */
    HOPELESS_MULTIPLE = 64,
    /* A request that fails after this many cycles is not merely losing races with other threads. */
    MAX_RETRIES = 64,
};

/* Running out of memory. */

static bool trim(struct ph_space *space, size_t keep) {
    ph_thread_close_caches();
    ph_lock_everything();
    const size_t released = ph_purge_all(space, keep);
    ph_unlock_everything();
    return released;
}

bool ph_heap_trim(size_t keep) {
    return trim(&ph_ordinary_space, keep);
}

/* A wild size, such as a bad length field, should not cost the heap its caches. */
static bool is_hopeless(struct ph_space *space, size_t size) {
    ph_lock(&space->lock);
    const size_t mapped = ph_slice_bytes(space->mapped_slices);
    ph_unlock(&space->lock);
    return size > ph_options.limit || size / HOPELESS_MULTIPLE > mapped;
}

/*
 * After a failed attempt: collects garbage, gives up all idle memory, and tries again. Other
 * threads may take what a cycle frees, so this repeats while each cycle frees more than `size`.
 */
static PH_COLD void *retry(struct ph_space *space, size_t size,
                           void *(*attempt)(const void *context), const void *context) {
    uint64_t reclaimed = 0;
    for (size_t retries = 0; !is_hopeless(space, size); retries++) {
        const uint64_t before = reclaimed;
        if (ph_hooks.collect && !space->number)
            reclaimed = ph_hooks.collect();
        if (retries && (reclaimed - before <= size || retries + 1 >= MAX_RETRIES))
            break;
        ph_lock_everything();
        trim(space, 0);
        ph_mapping_shrink(space);
        ph_unlock_everything();
        void *block = attempt(context);
        if (block)
            return block;
    }
    errno = ENOMEM;
    return NULL;
}

/* Allocating can drain remote frees or leave less room under a limit, so a purge may be due. */
static void after_allocation(struct ph_space *space, size_t effort) {
    ph_purge_if_due(space, effort);
    if (PH_UNLIKELY(space->backing->pace))
        space->backing->pace();
}

/* Small blocks. */

static PH_NOINLINE void *take_uncached(struct ph_heap_destination to, size_t size_class,
                                       struct ph_byte_range *nonzero) {
    if (ph_region_of_arena(to.arena))
        return ph_region_refill(ph_region_of_arena(to.arena), size_class);
    struct ph_arena *arena = to.arena ? to.arena : ph_fallback_arena(to.space, to.kind);
    if (!arena)
        return NULL;
    ph_lock(&arena->lock);
    void *block = ph_arena_take_one(arena, size_class, nonzero);
    ph_unlock(&arena->lock);
    return block;
}

void *ph_try_allocate_small(const void *context) {
    const struct ph_allocation *allocation = context;
    const struct ph_heap_destination to = allocation->to;
    const size_t size = allocation->size;
    const size_t size_class = ph_class_of_aligned(size, allocation->alignment);
    struct ph_byte_range nonzero = {0, size};
    struct ph_cache *cache = to.arena ? NULL : ph_own_cache(to.space, to.kind);
    /* The bin may have blocks: it is a secondary space's, or attaching the thread has filled it. */
    char *block =
        cache ? ph_cache_take(cache, size_class) : take_uncached(to, size_class, &nonzero);
    if (cache && !block)
        block = ph_cache_refill(
            cache, size_class, allocation->may_borrow ? allocation->alignment : PH_NO_BORROWING,
            allocation->zeroed && size >= MIN_SIZE_TO_SKIP_ZEROING ? &nonzero : NULL);
    if (allocation->zeroed && block)
        memset(block + nonzero.from, 0, ph_excess(ph_min(nonzero.to, size), nonzero.from));
    return block;
}

/* Large blocks. */

/*
 * Locks and returns the arena for a call on a large block, or NULL if memory has run out. During
 * the call there may be no pointer to the block, and its pages may be moving. The lock makes a
 * pause or a fork wait until the call ends.
 */
static struct ph_arena *lock_arena_for_large(struct ph_heap_destination to, bool may_attach) {
    struct ph_arena *arena = to.arena;
    if (!arena) {
        const struct ph_cache *cache =
            may_attach || ph_is_attached() ? ph_own_cache(to.space, PH_KIND_ORDINARY) : NULL;
        arena = cache ? cache->arena : ph_fallback_arena(to.space, PH_KIND_ORDINARY);
    }
    if (arena)
        ph_lock(&arena->lock);
    return arena;
}

static void *try_large(const void *context) {
    const struct ph_allocation *allocation = context;
    struct ph_region *region = ph_region_of_arena(allocation->to.arena);
    struct ph_arena *arena = lock_arena_for_large(allocation->to, true);
    if (!arena)
        return NULL;
    void *block = ph_large_allocate(arena, allocation->to.kind, allocation->size,
                                    allocation->alignment, allocation->zeroed);
    if (region && block)
        ph_region_add_large(region, block);
    ph_unlock(&arena->lock);
    return block;
}

void *ph_allocate_slow(struct ph_allocation allocation) {
    struct ph_space *space = allocation.to.space;
    const bool is_large = ph_is_large(allocation.size, allocation.alignment);
    void *block = is_large ? try_large(&allocation) : ph_try_allocate_small(&allocation);
    if (PH_UNLIKELY(!block))
        block = is_large ? retry(space, allocation.size, try_large, &allocation)
                         : retry(space, 0, ph_try_allocate_small, &allocation);
    if (PH_UNLIKELY(!block))
        return NULL;
    after_allocation(space, 0);
    if (is_large && ph_is_sampled(allocation.to))
        ph_sample_large(block, allocation.size);
    return block;
}

struct resize {
    struct ph_heap_destination home;
    void *block;
    size_t size;
};

static void *resize_in_arena(const struct resize *resize) {
    struct ph_region *region = ph_region_of_arena(resize->home.arena);
    struct ph_arena *arena = lock_arena_for_large(resize->home, false);
    if (!arena)
        return NULL;
    const ph_slice first = ph_large_run(resize->home.space, resize->block);
    if (region)
        ph_region_remove_large(region, first);
    void *resized = ph_large_resize(arena, first, resize->size);
    if (region)
        ph_region_add_large(region, resized ? resized : resize->block);
    ph_unlock(&arena->lock);
    return resized;
}

/*
 * Once a block has moved, another thread may get its old address. The collector's lock keeps that
 * thread from registering a finalizer there until the old block has been forgotten.
 */
static void *try_resize(const void *context) {
    const struct resize *resize = context;
    ph_block_hook *const forget = ph_forget_hook(resize->home.kind);
    if (!forget)
        return resize_in_arena(resize);
    ph_lock(&ph_collector_lock);
    void *resized = resize_in_arena(resize);
    if (resized && resized != resize->block)
        forget(resize->block);
    ph_unlock(&ph_collector_lock);
    return resized;
}

void *ph_resize_large(struct ph_heap_destination home, void *block, size_t size) {
    const struct resize resize = {home, block, size};
    if (ph_is_sampled(home))
        ph_hooks.sample_ended(block);
    void *resized = try_resize(&resize);
    if (PH_UNLIKELY(!resized))
        resized = retry(home.space, size, try_resize, &resize);
    if (ph_is_sampled(home))
        ph_sample_large(resized ? resized : block, resized ? size : ph_heap_usable_size(block));
    if (resized)
        after_allocation(home.space, LARGE_EFFORT);
    return resized;
}

void ph_free_large(struct ph_heap_destination home, void *block) {
    if (ph_is_sampled(home))
        ph_hooks.sample_ended(block);
    struct ph_arena *arena = lock_arena_for_large(home, false);
    const ph_slice first = ph_large_run(home.space, block);
    if (home.arena)
        ph_region_remove_large(ph_region_of_arena(home.arena), first);
    if (home.arena || !arena || !ph_large_cache_run(arena, first))
        ph_large_free(home.space, first);
    if (arena)
        ph_unlock(&arena->lock);
    ph_purge_if_due(home.space, LARGE_EFFORT);
}
