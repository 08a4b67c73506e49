#include "lib/heap/supply.h"

#include "lib/base/options.h"
#include "lib/heap/heap.h"
#include "lib/heap/hooks.h"
#include "lib/heap/large.h"
#include "lib/heap/mapping.h"
#include "lib/heap/purge.h"
#include "lib/heap/put.h"
#include "lib/heap/sample.h"

#include <errno.h>
#include <string.h>

enum {
    /* From here up, finding out which pages are zero already costs less than writing them. */
    LEAST_SIZE_TO_SKIP_ZEROING = 16384,
    /* Freeing a large block counts as this many calls to free (purge.h). */
    LARGE_EFFORT = 256,
    /* Giving memory up is unlikely to save a request this many times the size of the heap. */
    MOST_HOPEFUL_MULTIPLE = 64,
    /* A request that fails after this many cycles does not merely keep losing a race. */
    MOST_RELIEFS = 64,
};

static struct ph_space *const space = &ph_ordinary_space;

bool ph_heap_trim(size_t keep) {
    ph_thread_close_caches();
    ph_lock_everything();
    const size_t released = ph_purge_all(space, keep);
    ph_unlock_everything();
    return released;
}

/* What has been done for one request. It starts zeroed. */
struct relief {
    size_t count;
    uint64_t reclaimed;
};

/* Other threads may take what a cycle has freed, so cycles go on while they free enough. */
static bool collect_for(struct relief *relief, size_t size) {
    const uint64_t before = relief->reclaimed;
    if (ph_hooks.collect)
        relief->reclaimed = ph_hooks.collect();
    return !relief->count++ || (relief->reclaimed - before > size && relief->count < MOST_RELIEFS);
}

/* After a failure: gives up all that is kept for speed. False if that cannot help this size. */
static PH_COLD bool relieve(struct relief *relief, size_t size) {
    /* A wild size, such as a bad length field, should not cost the heap its caches. */
    ph_lock(&space->lock);
    const size_t mapped = ph_slot_bytes(space->mapped_slots);
    ph_unlock(&space->lock);
    if (size > ph_options.limit || size / MOST_HOPEFUL_MULTIPLE > mapped ||
        !collect_for(relief, size))
        return false;
    ph_lock_everything();
    ph_heap_trim(0);
    ph_mapping_shrink(space);
    ph_unlock_everything();
    return true;
}

static PH_COLD void *out_of_memory(void) {
    errno = ENOMEM;
    return NULL;
}

/* Allocating can collect an inbox, or leave less room under a limit. */
static void *after_purge(void *block) {
    ph_purge_if_due(space, 0);
    return block;
}

PH_INLINE void *try_refill(enum ph_kind kind, size_t size_class) {
    struct ph_cache *cache = ph_thread_own_cache(kind);
    if (PH_UNLIKELY(!cache))
        return NULL;
    /* Attaching may allocate, and so fill the bin. */
    void *block = ph_cache_pop(cache, size_class);
    return block ? block : ph_cache_refill(cache, size_class);
}

void *ph_supply_refill(enum ph_kind kind, size_t size_class) {
    void *block = try_refill(kind, size_class);
    for (struct relief relief = {0}; PH_UNLIKELY(!block) && relieve(&relief, 0);)
        block = try_refill(kind, size_class);
    return block ? after_purge(block) : out_of_memory();
}

void *ph_supply_zeroed(enum ph_kind kind, size_t size_class, size_t size) {
    struct ph_stretch dirty = {0, size};
    struct ph_cache *cache = ph_thread_own_cache(kind);
    char *block = cache ? ph_cache_pop(cache, size_class) : NULL;
    if (!block && cache && size >= LEAST_SIZE_TO_SKIP_ZEROING)
        block = after_purge(ph_cache_take_one(cache, size_class, &dirty));
    if (!block && !(block = ph_supply_refill(kind, size_class)))
        return NULL;
    memset(block + dirty.from, 0, ph_excess(ph_min(dirty.to, size), dirty.from));
    return block;
}

/*
 * Within a call on a large block there may be no pointer to it, and its pages may be on the move.
 * The thread's own arena is locked meanwhile, so that a pause or a fork waits for the call to end.
 */

static void *try_large(enum ph_kind kind, size_t size, size_t alignment, bool zeroed) {
    struct ph_lock *lock = &ph_thread_own_cache(PH_KIND_ORDINARY)->arena.lock;
    ph_lock(lock);
    void *block = ph_large_allocate(space, kind, size, alignment, zeroed);
    ph_unlock(lock);
    return block;
}

void *ph_supply_large(enum ph_kind kind, size_t size, size_t alignment, bool zeroed) {
    void *block = try_large(kind, size, alignment, zeroed);
    for (struct relief relief = {0}; PH_UNLIKELY(!block) && relieve(&relief, size);)
        block = try_large(kind, size, alignment, zeroed);
    return block ? ph_sample_large(after_purge(block), size) : out_of_memory();
}

static void *try_resize(void *block, size_t size) {
    struct ph_lock *lock = &ph_thread_cache->arena.lock;
    ph_lock(lock);
    void *resized = ph_large_resize(space, ph_large_run(space, block), size);
    ph_unlock(lock);
    return resized;
}

/* Another thread may get the old address, and must not give it a finalizer before it is forgotten.
 */
static void *try_resize_as(enum ph_kind kind, void *block, size_t size) {
    ph_forgetter *const forget = ph_forgetter_of(kind);
    if (!forget)
        return try_resize(block, size);
    ph_lock(&ph_collector_lock);
    void *resized = try_resize(block, size);
    if (resized && resized != block)
        forget(block);
    ph_unlock(&ph_collector_lock);
    return resized;
}

void *ph_supply_resize_large(enum ph_kind kind, void *block, size_t size) {
    ph_sample_end(block);
    void *resized = try_resize_as(kind, block, size);
    for (struct relief relief = {0}; PH_UNLIKELY(!resized) && relieve(&relief, size);)
        resized = try_resize_as(kind, block, size);
    ph_purge_if_due(space, LARGE_EFFORT);
    ph_sample_large(resized ? resized : block, resized ? size : ph_heap_usable_size(block));
    return resized ? resized : out_of_memory();
}

void ph_supply_free_large(void *block) {
    ph_sample_end(block);
    struct ph_lock *lock = &ph_thread_cache->arena.lock;
    ph_lock(lock);
    ph_large_free(space, ph_large_run(space, block));
    ph_unlock(lock);
    ph_purge_if_due(space, LARGE_EFFORT);
}

static PH_NOINLINE size_t free_to_owner(size_t size_class, void *block) {
    struct ph_arena *owner = ph_lock_owner(space, block);
    ph_put_blocks(owner, size_class, &block, 1);
    ph_unlock(&owner->lock);
    return 1;
}

/* Returns how many blocks went back to their spans. */
static size_t free_in_class(enum ph_kind kind, size_t size_class, void *block) {
    /* Strict checks keep no block in a cache or an inbox, so its span knows whether it is live. */
    if (PH_UNLIKELY(ph_options.checks == PH_CHECKS_STRICT))
        return free_to_owner(size_class, block);
    struct ph_cache *cache = ph_thread_caches[kind];
    if (PH_UNLIKELY(cache == &ph_shared_cache)) {
        if (ph_thread_frees_often())
            cache = ph_thread_attach(kind);
        if (!cache || cache->arena.kind != kind)
            return free_to_owner(size_class, block);
        if (ph_cache_push(cache, size_class, block))
            return 0;
    }
    return ph_cache_flush(cache, size_class, block);
}

void ph_supply_free(enum ph_kind kind, size_t size_class, void *block) {
    ph_purge_if_due(space, free_in_class(kind, size_class, block));
}
