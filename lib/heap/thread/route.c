#include "lib/heap/thread/route.h"

#include "lib/heap/space/backing.h"
#include "lib/heap/space/freed_set.h"
#include "lib/heap/thread/check.h"

bool ph_secondary_free_cached(void *block) {
    struct ph_cache *cache = ph_self()->last_secondary;
    if (PH_UNLIKELY(!cache))
        return false;
    const struct ph_space *space = cache->space;
    return PH_LIKELY(!ph_freed_set_of(space) && !ph_watches_frees(space)) &&
           ph_cache_push_strict(space, cache, ph_tag_at(space, block), block);
}

void ph_route_through(struct ph_cache *cache) {
    if (!ph_is_attached())
        return;
    ph_malloc_cache = cache ? cache : ph_unless_sampling(ph_thread_cache);
    atomic_store_explicit(&ph_self()->route, cache, memory_order_release);
}

bool ph_route_to(struct ph_space *space) {
    struct ph_cache *cache = NULL;
    if (space != &ph_primary_space && !(cache = ph_own_cache(space, PH_KIND_MANUAL)))
        return false;
    ph_route_through(cache);
    return true;
}

struct ph_cache *ph_route_suspend(void) {
    struct ph_cache *route = ph_route();
    if (route)
        ph_malloc_cache = ph_unless_sampling(ph_thread_cache);
    return route;
}

void ph_route_resume(struct ph_cache *route) {
    if (route)
        ph_malloc_cache = route;
}

bool ph_others_route_to(const struct ph_space *space) {
    for (const struct ph_cache *cache = space->caches; cache; cache = cache->next)
        if (cache != ph_malloc_cache && ph_is_routed_to(cache))
            return true;
    return false;
}
