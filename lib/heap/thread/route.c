#include "lib/heap/thread/route.h"

#include "lib/heap/space/backing.h"
#include "lib/heap/span/arena.h"
#include "lib/heap/thread/check.h"

bool ph_secondary_free_cached(void *block) {
    struct ph_cache *cache = ph_thread_cache->last_guest;
    if (PH_UNLIKELY(!cache))
        return false;
    const struct ph_space *space = cache->arena.space;
    return PH_LIKELY(!ph_freed_set_of(space) && !ph_has_refcounts(space)) &&
           ph_cache_push_exact(space, cache, ph_tag_at(space, block), block);
}

struct ph_space *ph_secondary_space_at(const void *address) {
    for (size_t number = 1; number <= ph_secondary_count(); number++) {
        struct ph_space *space = ph_secondary_spaces[number];
        const size_t count = ph_slice_count(space);
        if (((uintptr_t)address - ph_base(space)) >> PH_SLICE_SHIFT < count)
            return space;
    }
    return NULL;
}

static void leave_route(struct ph_cache *next_source) {
    struct ph_cache *old = ph_thread_source;
    ph_thread_source = next_source;
    if (old != &ph_shared_cache)
        atomic_store_explicit(&old->is_routed_to, false, memory_order_release);
}

void ph_route_through(struct ph_cache *cache) {
    if (cache == ph_thread_source)
        return;
    atomic_store_explicit(&cache->is_routed_to, true, memory_order_relaxed);
    leave_route(cache);
}

bool ph_route_to(struct ph_space *space) {
    if (space == &ph_ordinary_space) {
        leave_route(ph_usual_source(ph_thread_cache));
        return true;
    }
    struct ph_cache *cache = ph_thread_own_cache(space, PH_KIND_ORDINARY);
    /* Nothing would undo the route of a thread that has ended. */
    if (!cache || ph_thread_cache == &ph_shared_cache)
        return false;
    ph_route_through(cache);
    return true;
}

struct ph_cache *ph_route_suspend(void) {
    struct ph_cache *route = ph_thread_source;
    if (!atomic_load_explicit(&route->is_routed_to, memory_order_relaxed))
        return NULL;
    ph_thread_source = ph_usual_source(ph_thread_cache);
    return route;
}

void ph_route_resume(struct ph_cache *route) {
    if (route)
        ph_thread_source = route;
}

bool ph_others_route_to(const struct ph_space *space) {
    for (struct ph_arena *arena = ph_first_arena(space); arena; arena = arena->next) {
        const struct ph_cache *cache = ph_cache_of(arena);
        if (cache != ph_thread_source &&
            atomic_load_explicit(&cache->is_routed_to, memory_order_relaxed))
            return true;
    }
    return false;
}
