/*
 * Guests: the spaces other than the ordinary one. Their blocks are all of the ordinary kind.
 *
 * A thread has a cache in each guest that it uses, which hangs from its ordinary cache. It can
 * ROUTE its calls to malloc there. free finds a guest's block by the branch that rejects foreign
 * pointers, so neither fast path pays for any of this.
 */
#pragma once

#include "lib/heap/space/freed_set.h"
#include "lib/heap/thread/thread.h"

/* A block from this thread's cache in the guest with this number, or NULL. */
PH_INLINE void *ph_secondary_allocate_cached(size_t number, size_t size) {
    struct ph_cache *cache = ph_thread_cache->guests[number];
    if (PH_UNLIKELY(size > PH_CLASS_TABLE_MAX_SIZE || !cache))
        return NULL;
    return ph_cache_pop_exact(cache, ph_class_of(size));
}

/* False if the cache does not take the block, as with any that is not that guest's. */
bool ph_secondary_free_cached(void *block);

/* The guest whose slices have the address, or NULL. Safe on any value. */
struct ph_space *ph_secondary_space_at(const void *address);

/* The space that this thread's malloc uses. */
static inline struct ph_space *ph_routed_space(void) {
    return ph_thread_source == ph_thread_cache || ph_thread_source == &ph_shared_cache
               ? &ph_ordinary_space
               : ph_thread_source->arena.space;
}

/* Takes the ordinary space too. False if memory has run out. */
bool ph_route_to(struct ph_space *space);

/* The same, given one of this thread's caches in a guest or for a region. */
void ph_route_through(struct ph_cache *cache);

/* Between these malloc is not routed, but other threads see the route as before. */
struct ph_cache *ph_route_suspend(void);
void ph_route_resume(struct ph_cache *route);

/* Whether another thread's malloc uses the guest. */
bool ph_others_route_to(const struct ph_space *space);
