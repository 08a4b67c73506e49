#include "lib/heap/allocate.h"

#include "lib/base/options.h"
#include "lib/heap/heap.h"
#include "lib/heap/reclaim/purge.h"
#include "lib/heap/sample.h"
#include "lib/heap/space/backing.h"
#include "lib/heap/space/hooks.h"
#include "lib/heap/space/mapping.h"
#include "lib/heap/span/flush.h"
#include "lib/heap/span/large.h"

#include <errno.h>
#include <string.h>

enum {
    /* From here up, finding out which pages are zero already costs less than writing them. */
    MIN_SIZE_TO_SKIP_ZEROING = 16384,
    /* Freeing a large block counts as this many calls to free (purge.h). */
    LARGE_EFFORT = 256,
    /* Giving memory up is unlikely to save a request this many times the size of the heap. */
    MAX_HOPEFUL_MULTIPLE = 64,
    /* A request that fails after this many cycles does not merely keep losing a race. */
    MAX_RELIEFS = 64,
};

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

/* Other threads may take what a cycle has freed, so cycles go on while they free enough. */
static bool collect_for(const struct ph_space *space, struct ph_relief *relief, size_t size) {
    const uint64_t before = relief->reclaimed;
    if (ph_hooks.collect && !space->number)
        relief->reclaimed = ph_hooks.collect();
    return !relief->count++ || (relief->reclaimed - before > size && relief->count < MAX_RELIEFS);
}

PH_COLD bool ph_supply_relieve(struct ph_space *space, struct ph_relief *relief, size_t size) {
    /* A wild size, such as a bad length field, should not cost the heap its caches. */
    ph_lock(&space->lock);
    const size_t mapped = ph_slice_bytes(space->mapped_slices);
    ph_unlock(&space->lock);
    if (size > ph_options.limit || size / MAX_HOPEFUL_MULTIPLE > mapped ||
        !collect_for(space, relief, size))
        return false;
    ph_lock_everything();
    trim(space, 0);
    ph_mapping_shrink(space);
    ph_unlock_everything();
    return true;
}

static PH_COLD void *out_of_memory(void) {
    errno = ENOMEM;
    return NULL;
}

static void *paced(const struct ph_space *space, void *block) {
    if (PH_UNLIKELY(space->backing->pace))
        space->backing->pace();
    return block;
}

/* Allocating can collect an inbox, or leave less room under a limit. */
static void *after_purge(struct ph_space *space, void *block) {
    ph_purge_if_due(space, 0);
    return paced(space, block);
}

void *ph_supply_conclude(struct ph_space *space, void *block) {
    return block ? after_purge(space, block) : out_of_memory();
}

PH_INLINE void *try_refill(struct ph_space *space, enum ph_kind kind, size_t size_class,
                           size_t alignment) {
    struct ph_cache *cache = ph_thread_own_cache(space, kind);
    if (PH_UNLIKELY(!cache))
        return NULL;
    /* Attaching may allocate, and so fill the bin. */
    void *block = ph_cache_take(cache, size_class);
    return block ? block : ph_cache_refill(cache, size_class, alignment);
}

void *ph_supply_refill(struct ph_space *space, enum ph_kind kind, size_t size_class,
                       size_t alignment) {
    void *block = try_refill(space, kind, size_class, alignment);
    for (struct ph_relief relief = {0};
         PH_UNLIKELY(!block) && ph_supply_relieve(space, &relief, 0);)
        block = try_refill(space, kind, size_class, alignment);
    return ph_supply_conclude(space, block);
}

void *ph_supply_zeroed(struct ph_space *space, enum ph_kind kind, size_t size_class,
                       size_t alignment, size_t size) {
    struct ph_byte_range dirty = {0, size};
    struct ph_cache *cache = ph_thread_own_cache(space, kind);
    char *block = cache ? ph_cache_take(cache, size_class) : NULL;
    if (!block && cache && size >= MIN_SIZE_TO_SKIP_ZEROING)
        block = after_purge(space, ph_cache_take_one(cache, size_class, alignment, &dirty));
    if (!block && !(block = ph_supply_refill(space, kind, size_class, alignment)))
        return NULL;
    memset(block + dirty.from, 0, ph_excess(ph_min(dirty.to, size), dirty.from));
    return block;
}

/*
 * Within a call on a large block there may be no pointer to it, and its pages may be on the move.
 * The thread's own arena is locked meanwhile, so that a pause or a fork waits for the call to end.
 */

/* Freeing does not earn a thread an ordinary cache (thread.c). NULL if memory has run out. */
static struct ph_arena *lock_own_arena(struct ph_space *space, bool attach) {
    struct ph_cache *cache =
        attach || space->number ? ph_thread_own_cache(space, PH_KIND_ORDINARY) : ph_thread_cache;
    if (!cache)
        return NULL;
    ph_lock(&cache->arena.lock);
    return &cache->arena;
}

static void *try_large(struct ph_space *space, enum ph_kind kind, size_t size, size_t alignment,
                       bool zeroed) {
    struct ph_arena *arena = lock_own_arena(space, true);
    if (!arena)
        return NULL;
    void *block = ph_large_allocate(arena, kind, size, alignment, zeroed);
    ph_unlock(&arena->lock);
    return block;
}

void *ph_supply_large(struct ph_space *space, enum ph_kind kind, size_t size, size_t alignment,
                      bool zeroed) {
    void *block = try_large(space, kind, size, alignment, zeroed);
    for (struct ph_relief relief = {0};
         PH_UNLIKELY(!block) && ph_supply_relieve(space, &relief, size);)
        block = try_large(space, kind, size, alignment, zeroed);
    return block ? ph_sample_large(after_purge(space, block), size) : out_of_memory();
}

static void *try_resize(struct ph_space *space, void *block, size_t size) {
    struct ph_arena *arena = lock_own_arena(space, false);
    if (!arena)
        return NULL;
    void *resized = ph_large_resize(arena, ph_large_run(space, block), size);
    ph_unlock(&arena->lock);
    return resized;
}

/* Another thread may get the old address, and must not give it a finalizer before it is forgotten.
 */
static void *try_resize_as(struct ph_space *space, enum ph_kind kind, void *block, size_t size) {
    ph_forgetter *const forget = ph_forgetter_of(kind);
    if (!forget)
        return try_resize(space, block, size);
    ph_lock(&ph_collector_lock);
    void *resized = try_resize(space, block, size);
    if (resized && resized != block)
        forget(block);
    ph_unlock(&ph_collector_lock);
    return resized;
}

void *ph_supply_resize_large(struct ph_space *space, enum ph_kind kind, void *block, size_t size) {
    if (!space->number)
        ph_sample_end(block);
    void *resized = try_resize_as(space, kind, block, size);
    for (struct ph_relief relief = {0};
         PH_UNLIKELY(!resized) && ph_supply_relieve(space, &relief, size);)
        resized = try_resize_as(space, kind, block, size);
    ph_purge_if_due(space, LARGE_EFFORT);
    if (!space->number)
        ph_sample_large(resized ? resized : block, resized ? size : ph_heap_usable_size(block));
    return resized ? paced(space, resized) : out_of_memory();
}

void ph_supply_free_large(struct ph_space *space, void *block) {
    if (!space->number)
        ph_sample_end(block);
    struct ph_arena *arena = lock_own_arena(space, false);
    const ph_slice first = ph_large_run(space, block);
    if (!arena || !ph_large_cache_run(arena, first))
        ph_large_free(space, first);
    if (arena)
        ph_unlock(&arena->lock);
    ph_purge_if_due(space, LARGE_EFFORT);
}

static PH_NOINLINE size_t free_to_owner(struct ph_space *space, size_t size_class, void *block) {
    struct ph_arena *owner = ph_lock_owner(space, block);
    ph_flush_blocks(owner, size_class, &block, 1);
    ph_unlock(&owner->lock);
    return 1;
}

/* Returns how many blocks went back to their spans. */
static size_t free_in_class(struct ph_space *space, enum ph_kind kind, size_t size_class,
                            void *block) {
    struct ph_cache *cache = ph_thread_caches[kind];
    if (PH_UNLIKELY(cache == &ph_shared_cache || space != &ph_ordinary_space)) {
        if (cache != &ph_shared_cache || ph_thread_frees_often())
            cache = ph_thread_own_cache(space, kind);
        if (!cache || cache->arena.kind != kind || cache->arena.space != space)
            return free_to_owner(space, size_class, block);
        if (ph_cache_push(cache, size_class, block))
            return 0;
    }
    return ph_cache_flush(cache, size_class, block);
}

void ph_supply_free(struct ph_space *space, enum ph_kind kind, size_t size_class, void *block) {
    ph_purge_if_due(space, free_in_class(space, kind, size_class, block));
}
