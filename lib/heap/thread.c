#include "lib/heap/thread.h"

#include "lib/base/options.h"
#include "lib/heap/arena.h"
#include "lib/heap/purge.h"
#include "lib/heap/shelf.h"
#include "lib/os/memory.h"

#include <pthread.h>

enum {
    /*
     * libc frees a few blocks after a thread's last key destructor has run. If that gave the thread
     * a cache, nothing would take it back.
     */
    FREES_BEFORE_ATTACHING = 64,
    /* Caches are mapped in batches that double up to this, to keep the mappings few. */
    MAX_BATCH = 64,
};

struct ph_space ph_ordinary_space;
struct ph_cache ph_shared_cache;
PH_THREAD_LOCAL struct ph_cache *ph_thread_cache = &ph_shared_cache;

static PH_THREAD_LOCAL bool has_ended;
static PH_THREAD_LOCAL uint8_t frees_unattached;
static PH_THREAD_LOCAL uint8_t everything_depth;

static struct ph_cache first_cache;

static struct {
    struct ph_lock lock; /* guards the rest */
    struct ph_cache *vacant;
    struct ph_cache *unused;
    size_t unused_count, made;
    pthread_key_t key; /* its destructor is how we learn that a thread has ended */
    bool has_key;
} registry;

static void set_vacant(struct ph_cache *cache, bool vacant) {
    atomic_store_explicit(&cache->arena.vacant, vacant, memory_order_relaxed);
}

static void add_vacant(struct ph_cache *cache) {
    set_vacant(cache, true);
    cache->next_vacant = registry.vacant;
    registry.vacant = cache;
}

static void detach(void *unused) {
    (void)unused;
    struct ph_cache *cache = ph_thread_cache;
    /* Other destructors may allocate after this one. They get the shared cache. */
    ph_thread_cache = &ph_shared_cache;
    has_ended = true;
    if (cache == &ph_shared_cache)
        return;

    ph_cache_close(cache);
    ph_shelf_publish_idle(&cache->arena);
    ph_lock(&registry.lock);
    add_vacant(cache);
    ph_unlock(&registry.lock);
    ph_purge_if_due(&ph_ordinary_space, 0);
}

static void start_registry(void) {
    set_vacant(&ph_shared_cache, true);
    ph_arena_start(&ph_shared_cache.arena, &ph_ordinary_space);
    registry.unused = &first_cache;
    registry.unused_count = 1;
    registry.has_key = pthread_key_create(&registry.key, detach) == 0;
}

static struct ph_cache *make_cache(void) {
    if (!registry.unused_count) {
        const size_t count = ph_min(registry.made, MAX_BATCH);
        struct ph_cache *batch = ph_map(ph_round_up(count * sizeof *batch, ph_page_size()));
        if (!batch)
            return NULL;
        registry.unused = batch;
        registry.unused_count = count;
    }
    struct ph_cache *cache = registry.unused++;
    registry.unused_count--;
    registry.made++;
    ph_arena_start(&cache->arena, &ph_ordinary_space);
    return cache;
}

static struct ph_cache *claim_cache(void) {
    ph_lock(&registry.lock);
    if (!registry.unused)
        start_registry();
    struct ph_cache *cache = NULL;
    if (registry.vacant) {
        cache = registry.vacant;
        registry.vacant = cache->next_vacant;
        set_vacant(cache, false);
    } else if (registry.has_key) {
        cache = make_cache();
    }
    ph_unlock(&registry.lock);
    return cache;
}

struct ph_cache *ph_thread_attach(void) {
    struct ph_cache *cache = has_ended ? NULL : claim_cache();
    if (!cache)
        return &ph_shared_cache;
    /* One that a fork took from its thread still has blocks. */
    if (cache->stack_used)
        ph_cache_close(cache);
    cache->opens_bins = ph_options.checks != PH_CHECKS_STRICT;

    /* First, because pthread_setspecific may allocate. */
    ph_thread_cache = cache;
    if (pthread_setspecific(registry.key, &registry) != 0) {
        detach(NULL);
        has_ended = false;
    }
    return ph_thread_cache;
}

bool ph_thread_frees_often(void) {
    /* From now on we hear of its end, and so do not count the frees that come after that. */
    if (frees_unattached == 0 && !has_ended && registry.has_key)
        pthread_setspecific(registry.key, &registry);
    if (frees_unattached < FREES_BEFORE_ATTACHING)
        frees_unattached++;
    return frees_unattached == FREES_BEFORE_ATTACHING;
}

void ph_lock_everything(void) {
    struct ph_space *space = &ph_ordinary_space;
    if (everything_depth++)
        return;
    ph_lock(&space->purge_lock);
    ph_lock(&registry.lock);
    for (struct ph_arena *arena = ph_first_arena(space); arena; arena = arena->next)
        ph_lock(&arena->lock);
    ph_lock(&space->lock);
    ph_holds_every_lock = true;
}

void ph_unlock_everything(void) {
    struct ph_space *space = &ph_ordinary_space;
    if (--everything_depth)
        return;
    ph_holds_every_lock = false;
    ph_unlock(&space->lock);
    for (struct ph_arena *arena = ph_first_arena(space); arena; arena = arena->next)
        ph_unlock(&arena->lock);
    ph_unlock(&registry.lock);
    ph_unlock(&space->purge_lock);
}

void ph_thread_forget_others(void) {
    registry.vacant = NULL;
    for (struct ph_arena *arena = ph_first_arena(&ph_ordinary_space); arena; arena = arena->next) {
        struct ph_cache *cache = ph_cache_of(arena);
        if (cache != ph_thread_cache && cache != &ph_shared_cache)
            add_vacant(cache);
    }
}
