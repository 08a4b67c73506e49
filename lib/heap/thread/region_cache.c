#include "lib/heap/thread/region_cache.h"

#include "lib/heap/span/arena.h"
#include "lib/heap/span/flush.h"

enum {
    /* Classes from here up have no bin, which lets one word say which bins are open. */
    CACHED_CLASS_END = PH_WORD_BITS,
    /* Each bin has a fixed segment of the cache's entries. */
    SEGMENT_ENTRIES = PH_MAX_REGION_DEPTH + PH_BIN_PADDING,
    ALL_ENTRIES = CACHED_CLASS_END * SEGMENT_ENTRIES + 1,
    /* Taking a cache from another region costs about as much as this many calls without one. */
    MISSES_BEFORE_EVICTING = 8,
};

static bool has_bin(const struct ph_cache *cache, size_t size_class) {
    return cache != ph_closed_cache && size_class < CACHED_CLASS_END && !ph_is_sanitized &&
           ph_depth_is_cached(ph_classes[size_class].size, ph_options.limit);
}

/* Opens or deepens a bin, and returns its new depth. */
static size_t deepen(struct ph_cache *cache, size_t size_class) {
    ph_assert_held(&cache->arena->lock);
    const size_t old_depth = ph_cache_depth(cache, size_class);
    if (!old_depth) {
        struct ph_region_cache *outer =
            (void *)((char *)cache - offsetof(struct ph_region_cache, cache));
        outer->open_bins |= ph_bit(size_class);
        ph_cache_set_floor(cache, size_class, size_class * SEGMENT_ENTRIES);
    }
    const size_t depth = ph_depth_in_region(old_depth, ph_classes[size_class].size);
    ph_cache_set_depth(cache, size_class, depth);
    return depth;
}

static void forget_blocks(struct ph_region_cache *cache) {
    PH_FOR_EACH_BIT (size_class, cache->open_bins)
        ph_cache_close_bin(&cache->cache, size_class);
    cache->open_bins = 0;
}

/* Takes a cache off its region's list. After the last store, its thread may reuse it. */
static void stop_serving(struct ph_region_cache **link) {
    struct ph_region_cache *cache = *link;
    ph_assert_held(&cache->cache.arena->lock);
    *link = cache->next;
    forget_blocks(cache);
    cache->cache.arena = NULL;
    atomic_store_explicit(cache->served, NULL, memory_order_release);
}

/* Flushes one of this thread's caches. It then serves no region, unless malloc is routed to it. */
static void close_cache(struct ph_region_cache *cache) {
    struct ph_region *region = atomic_load_explicit(cache->served, memory_order_acquire);
    if (!region)
        return;
    ph_lock(&region->arena.lock);
    /* The region may have been destroyed meanwhile. */
    if (cache->cache.arena) {
        PH_FOR_EACH_BIT (size_class, cache->open_bins)
            ph_cache_flush_oldest(&cache->cache, size_class,
                                  ph_cache_count(&cache->cache, size_class));
        struct ph_region_cache **link = &region->caches;
        while (*link != cache)
            link = &(*link)->next;
        if (ph_is_routed_to(&cache->cache))
            forget_blocks(cache);
        else
            stop_serving(link);
    }
    ph_unlock(&region->arena.lock);
}

void ph_region_close_caches(void) {
    struct ph_region_cache *const *caches = ph_self()->region_caches;
    for (size_t index = 0; index < PH_REGION_CACHES && caches[index]; index++)
        close_cache(caches[index]);
}

bool ph_region_drop_caches(struct ph_region *region) {
    ph_assert_held(&region->arena.lock);
    for (const struct ph_region_cache *cache = region->caches; cache; cache = cache->next)
        if (&cache->cache != ph_malloc_cache && ph_is_routed_to(&cache->cache))
            return false;
    if (ph_routed_region() == region)
        ph_route_through(NULL);
    while (region->caches)
        stop_serving(&region->caches);
    return true;
}

static PH_COLD struct ph_region_cache *add_cache(struct ph_thread *self, size_t index) {
    ph_lock(&ph_registry_lock);
    struct ph_region_cache *cache =
        ph_registry_allocate(sizeof *cache + ALL_ENTRIES * sizeof(void *));
    if (cache) {
        cache->served = &self->cached_regions[index];
        cache->cache.entries_used = ALL_ENTRIES;
        ph_cache_start(&cache->cache, &ph_primary_space, self);
        self->region_caches[index] = cache;
    }
    ph_unlock(&ph_registry_lock);
    return cache;
}

/*
 * Returns a cache of this thread's that serves no region, or NULL. If all are in use, they are
 * evicted in turn: always if `must_evict`, and otherwise once in a few calls.
 */
static struct ph_region_cache *find_idle_cache(bool must_evict) {
    if (!ph_is_attached())
        return NULL;
    struct ph_thread *self = ph_self();
    for (size_t index = 0; index < PH_REGION_CACHES; index++)
        if (!atomic_load_explicit(&self->cached_regions[index], memory_order_acquire))
            return self->region_caches[index] ? self->region_caches[index] : add_cache(self, index);
    if (!must_evict && ++self->region_misses % MISSES_BEFORE_EVICTING)
        return NULL;
    struct ph_region_cache *cache;
    do
        cache = self->region_caches[self->region_evictions++ % PH_REGION_CACHES];
    while (ph_is_routed_to(&cache->cache));
    close_cache(cache);
    return cache;
}

/* Takes the region's lock. Returns this thread's cache for it, or else the closed cache. */
static struct ph_cache *lock_region(struct ph_region *region, bool must_evict) {
    struct ph_cache *serving = ph_region_cache_for(&region->arena);
    struct ph_region_cache *idle = serving == ph_closed_cache ? find_idle_cache(must_evict) : NULL;
    ph_lock(&region->arena.lock);
    if (!idle)
        return serving;
    idle->next = region->caches;
    region->caches = idle;
    idle->cache.arena = &region->arena;
    atomic_store_explicit(idle->served, region, memory_order_relaxed);
    return &idle->cache;
}

bool ph_route_to_region(struct ph_region *region) {
    struct ph_cache *cache = ph_region_cache_for(&region->arena);
    if (cache == ph_closed_cache) {
        ph_thread_attach();
        cache = lock_region(region, true);
        ph_unlock(&region->arena.lock);
    }
    if (cache != ph_closed_cache)
        ph_route_through(cache);
    return cache != ph_closed_cache;
}

void *ph_region_refill(struct ph_region *region, size_t size_class) {
    if (PH_UNLIKELY(!ph_is_attached()))
        ph_thread_attach();
    struct ph_cache *cache = lock_region(region, false);
    region->used_classes[size_class / PH_WORD_BITS] |= ph_bit(size_class);
    void *block = ph_cache_pop_any(cache, size_class);
    if (!block)
        block = has_bin(cache, size_class)
                    ? ph_cache_fill_bin(cache, size_class, deepen(cache, size_class) / 2)
                    : ph_arena_take_one(&region->arena, size_class, NULL);
    ph_unlock(&region->arena.lock);
    return block;
}

void ph_region_flush(struct ph_region *region, size_t size_class, void *block) {
    ph_thread_attach_to_free();
    struct ph_cache *cache = lock_region(region, false);
    if (has_bin(cache, size_class)) {
        const size_t depth = deepen(cache, size_class);
        if (ph_cache_count(cache, size_class) == depth)
            ph_cache_flush_oldest(cache, size_class, depth / 2);
        ph_cache_push(cache, size_class, block);
    } else {
        ph_flush_blocks(&region->arena, size_class, &block, 1);
    }
    ph_unlock(&region->arena.lock);
}
