#include "lib/heap/guest.h"

#include "lib/heap/arena.h"

struct ph_space *ph_guest_at(const void *address) {
    for (size_t number = 1; number <= ph_guest_count(); number++) {
        struct ph_space *space = ph_guests[number];
        const size_t count = ph_slot_count(space);
        if (((uintptr_t)address - ph_base(space)) >> PH_SLOT_SHIFT < count)
            return space;
    }
    return NULL;
}

static void set_routed(struct ph_cache *cache, bool routed) {
    atomic_store_explicit(&cache->is_routed_to, routed, memory_order_relaxed);
}

bool ph_route_to(struct ph_space *space) {
    struct ph_cache *cache = ph_usual_source(ph_thread_cache);
    if (space != &ph_ordinary_space) {
        cache = ph_thread_own_cache(space, PH_KIND_ORDINARY);
        /* Nothing would undo the route of a thread that has ended. */
        if (!cache || ph_thread_cache == &ph_shared_cache)
            return false;
    }
    if (ph_routed_space() != &ph_ordinary_space)
        set_routed(ph_thread_source, false);
    if (space != &ph_ordinary_space)
        set_routed(cache, true);
    ph_thread_source = cache;
    return true;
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
