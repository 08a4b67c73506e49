/*
 * A route sends a thread's malloc to a secondary space or a region, by pointing ph_malloc_cache at
 * the thread's cache for it. free finds a secondary space's block by the branch that rejects
 * foreign pointers. So neither fast path pays anything for routes.
 */
#pragma once

#include "lib/heap/thread/thread.h"

/* Returns a block from this thread's cache in the secondary space with this number, or NULL. */
PH_INLINE void *ph_secondary_allocate_cached(size_t number, size_t size) {
    struct ph_cache *cache = ph_self()->caches[PH_KINDS + number];
    if (PH_UNLIKELY(size > PH_CLASS_TABLE_MAX_SIZE || !cache))
        return NULL;
    return ph_cache_pop_strict(cache, ph_class_of(size));
}

/* Frees a block into the cache of the secondary space used last. False if that refuses it. */
bool ph_secondary_free_cached(void *block);

/* Returns the cache that this thread's malloc is routed to, or NULL. */
PH_INLINE struct ph_cache *ph_route(void) {
    struct ph_cache *route = atomic_load_explicit(&ph_self()->route, memory_order_relaxed);
    return PH_UNLIKELY(route) && route == ph_malloc_cache ? route : NULL;
}

/* Returns the space that this thread's malloc uses. */
static inline struct ph_space *ph_routed_space(void) {
    return ph_route() ? ph_route()->space : &ph_primary_space;
}

/* Returns whether a cache's thread, which may be another, has routed malloc to it. */
static inline bool ph_is_routed_to(const struct ph_cache *cache) {
    return atomic_load_explicit(&cache->thread->route, memory_order_acquire) == cache;
}

/* Routes malloc to a space; the primary one ends the route. False if there can be no cache. */
bool ph_route_to(struct ph_space *space);

/* Routes malloc to one of this thread's caches, or ends the route if `cache` is NULL. */
void ph_route_through(struct ph_cache *cache);

/* Between these two calls malloc is not routed, but other threads see the route as before. */
struct ph_cache *ph_route_suspend(void);
void ph_route_resume(struct ph_cache *route);

/* Returns whether another thread's malloc uses a secondary space. */
bool ph_others_route_to(const struct ph_space *space);
