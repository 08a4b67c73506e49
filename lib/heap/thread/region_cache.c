#include "lib/heap/thread/region_cache.h"

#include "lib/heap/span/arena.h"
#include "lib/heap/span/flush.h"
#include "lib/heap/thread/route.h"
#include "policies/heap/cache_depth.h"

enum {
    /* Most regions are small and brief, so a bin starts shallow and doubles with each slow call. */
    FIRST_DEPTH = 32,
    MAX_DEPTH = 512,
    MAX_BIN_BYTES = 128 * 1024,
    /* Classes from here up have no bin, which lets one word say which are open. */
    CACHED_CLASS_END = PH_WORD_BITS,
    /* Each bin has a fixed stretch of the stack. */
    STRETCH = MAX_DEPTH + PH_BIN_PADDING,
    /* Taking a cache from another region costs about as much as this many calls without one. */
    MISSES_BEFORE_EVICTING = 8,
};
_Static_assert(CACHED_CLASS_END *STRETCH < PH_STACK_ENTRIES, "the stretches must fit");

/* Bins. All of this needs the lock of the region that the cache serves. */

static bool has_bin(const struct ph_cache *cache, size_t size_class) {
    return cache && size_class < CACHED_CLASS_END &&
           ph_depth_is_cached(ph_classes[size_class].size, ph_options.limit);
}

/* Opens the bin if it is closed. Returns its new depth. */
static size_t deepen(struct ph_cache *cache, size_t size_class) {
    size_t depth = 2 * ph_cache_depth(cache, size_class);
    if (!depth) {
        depth = FIRST_DEPTH;
        cache->service.open_bins |= ph_bit(size_class);
        ph_cache_set_floor(cache, size_class, size_class * STRETCH);
    }
    while (depth > MAX_DEPTH || depth * ph_classes[size_class].size > MAX_BIN_BYTES)
        depth /= 2;
    ph_cache_set_depth(cache, size_class, depth);
    return depth;
}

static void forget_blocks(struct ph_cache *cache) {
    PH_FOR_EACH_BIT (size_class, cache->service.open_bins)
        ph_cache_close_bin(cache, size_class);
    cache->service.open_bins = 0;
}

/* Which cache serves which region. */

/* With the region's lock. The cache is its thread's again from the last store on. */
static void dismiss(struct ph_cache **link) {
    struct ph_cache *cache = *link;
    *link = cache->service.next;
    forget_blocks(cache);
    atomic_store_explicit(cache->service.served, NULL, memory_order_release);
}

static bool is_routed_to(const struct ph_cache *cache) {
    return atomic_load_explicit(&cache->is_routed_to, memory_order_acquire);
}

/* Frees what one of this thread's caches holds. It then serves no region, unless it has a route. */
static void close_cache(struct ph_cache *cache) {
    struct ph_region *region = ph_region_served_by(cache);
    if (!region)
        return;
    ph_lock(&region->arena.lock);
    /* The region may have been destroyed meanwhile. */
    if (ph_region_served_by(cache)) {
        PH_FOR_EACH_BIT (size_class, cache->service.open_bins)
            if (ph_cache_count(cache, size_class))
                ph_cache_flush_oldest(cache, &region->arena, size_class,
                                      ph_cache_count(cache, size_class));
        struct ph_cache **link = &region->caches;
        while (*link != cache)
            link = &(*link)->service.next;
        if (is_routed_to(cache))
            forget_blocks(cache);
        else
            dismiss(link);
    }
    ph_unlock(&region->arena.lock);
}

void ph_region_close_caches(void) {
    struct ph_cache *const *caches = ph_thread_cache->for_regions.caches;
    for (size_t index = 0; index < PH_REGION_CACHES && caches[index]; index++)
        close_cache(caches[index]);
}

bool ph_region_drop_caches(struct ph_region *region) {
    for (const struct ph_cache *cache = region->caches; cache; cache = cache->service.next)
        if (cache != ph_thread_source && is_routed_to(cache))
            return false;
    if (ph_routed_region() == region)
        ph_route_to(&ph_ordinary_space);
    while (region->caches)
        dismiss(&region->caches);
    return true;
}

static PH_COLD struct ph_cache *add_cache(struct ph_region_caches *own, size_t index) {
    struct ph_arena *arena = ph_create_abandoned_arena(&ph_ordinary_space, PH_KIND_ORDINARY);
    if (!arena)
        return NULL;
    struct ph_cache *cache = ph_cache_of(arena);
    ph_lock(&arena->lock);
    cache->stack_used = (size_t)CACHED_CLASS_END * STRETCH;
    cache->service.served = &own->served[index];
    own->caches[index] = cache;
    ph_unlock(&arena->lock);
    return cache;
}

/* One that serves no region, or NULL. If all do, they give way in turn, now and then. */
static struct ph_cache *find_idle_cache(bool insists) {
    if (ph_thread_cache == &ph_shared_cache)
        return NULL;
    struct ph_region_caches *own = &ph_thread_cache->for_regions;
    for (size_t index = 0; index < PH_REGION_CACHES; index++)
        if (!atomic_load_explicit(&own->served[index], memory_order_acquire))
            return own->caches[index] ? own->caches[index] : add_cache(own, index);
    if (!insists && ++own->misses % MISSES_BEFORE_EVICTING)
        return NULL;
    struct ph_cache *cache;
    do
        cache = own->caches[own->evictions++ % PH_REGION_CACHES];
    while (is_routed_to(cache));
    close_cache(cache);
    return cache;
}

/* Takes the region's lock. Returns this thread's cache for it, if it has or gets one. */
static struct ph_cache *enter(struct ph_region *region, bool insists) {
    struct ph_cache *serving = ph_region_cache(region);
    struct ph_cache *idle = serving ? NULL : find_idle_cache(insists);
    ph_lock(&region->arena.lock);
    if (!idle)
        return serving;
    idle->service.next = region->caches;
    region->caches = idle;
    atomic_store_explicit(idle->service.served, region, memory_order_relaxed);
    return idle;
}

bool ph_route_to_region(struct ph_region *region) {
    struct ph_cache *cache = ph_region_cache(region);
    if (!cache) {
        ph_thread_own_cache(&ph_ordinary_space, PH_KIND_ORDINARY);
        cache = enter(region, true);
        ph_unlock(&region->arena.lock);
    }
    if (cache)
        ph_route_through(cache);
    return cache;
}

/* The slow paths. */

void *ph_region_take(struct ph_region *region, size_t size_class) {
    ph_thread_own_cache(&ph_ordinary_space, PH_KIND_ORDINARY);
    struct ph_cache *cache = enter(region, false);
    region->classes[size_class / PH_WORD_BITS] |= ph_bit(size_class);
    const bool is_cached = has_bin(cache, size_class);
    void *block = is_cached ? ph_cache_take(cache, size_class) : NULL;
    if (!block && is_cached)
        block = ph_cache_fill(cache, &region->arena, size_class, deepen(cache, size_class) / 2);
    else if (!block)
        block = ph_arena_take_one(&region->arena, size_class, NULL);
    ph_unlock(&region->arena.lock);
    return block;
}

size_t ph_region_put(struct ph_region *region, size_t size_class, void *block) {
    if (PH_UNLIKELY(ph_thread_cache == &ph_shared_cache) && ph_thread_frees_often())
        ph_thread_attach(PH_KIND_ORDINARY);
    struct ph_cache *cache = enter(region, false);
    size_t freed = 0;
    if (!has_bin(cache, size_class)) {
        ph_flush_blocks(&region->arena, size_class, &block, ++freed);
    } else {
        const size_t depth = deepen(cache, size_class);
        if (ph_cache_count(cache, size_class) == depth)
            ph_cache_flush_oldest(cache, &region->arena, size_class, freed = depth / 2);
        ph_cache_push(cache, size_class, block);
    }
    ph_unlock(&region->arena.lock);
    return freed;
}
