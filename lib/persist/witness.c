#include "lib/persist/witness.h"

#include "lib/heap/arena.h"
#include "lib/heap/thread.h"
#include "lib/os/sandbox.h"
#include "lib/os/sieve.h"
#include "lib/os/world.h"
#include "lib/trace/roots.h"
#include "lib/trace/slots.h"

/* Under the collector's lock. */
static struct ph_roots roots;

struct search {
    struct ph_bits *held;
    struct ph_sieve sieve;
    struct ph_pages pages;
};

static void hold(void *context, const size_t *places, size_t count) {
    const struct search *search = context;
    for (size_t index = 0; index < count; index++)
        ph_bits_add(search->held, places[index] / PH_MIN_ALIGNMENT,
                    places[index] / PH_MIN_ALIGNMENT + 1);
}

static void search_bytes(void *context, const char *bytes, size_t size) {
    ph_sieve_run(&((struct search *)context)->sieve, bytes, size, hold, context);
}

static bool search_region(struct search *search, uintptr_t from, uintptr_t to,
                          enum ph_access access) {
    return from >= to || ph_pages_read(&search->pages, (struct ph_region){from, to, access},
                                       search_bytes, search);
}

/* The slots whose runs have not been restored are among the regions, but are no roots. */
static bool search_regions(struct search *search) {
    const uintptr_t base = search->sieve.base, end = base + search->sieve.extent - 1;
    const struct ph_region *regions = roots.regions.area.data;
    for (size_t index = 0; index < roots.regions.length / sizeof *regions; index++) {
        const struct ph_region region = regions[index];
        if (!search_region(search, region.from, ph_min(region.to, base), region.access) ||
            !search_region(search, ph_max(region.from, end), region.to, region.access))
            return false;
    }
    return true;
}

/* Under PHALLOC_PERSIST the ordinary heap has pages that are only in its file. */
static bool search_spilled(struct search *search) {
    const struct ph_space *space = &ph_ordinary_space;
    for (struct ph_slots slots = {0}; space->image && ph_next_slots(space, ph_is_taken, &slots);) {
        const struct ph_range range = ph_addresses_of(space, slots);
        if (!search_region(search, range.from, range.to, PH_ACCESS_SHARED))
            return false;
    }
    return true;
}

/* A block in mid-push or mid-pop is live in the commit, and may be in no register. */
static void search_caches(struct search *search, const struct ph_space *space) {
    for (struct ph_arena *arena = ph_first_arena(space); arena; arena = arena->next) {
        const struct ph_cache *cache = ph_cache_of(arena);
        if (cache == ph_thread_cache->guests[space->number] || !cache->stack_used)
            continue;
        for (size_t size_class = PH_CLASS_FIRST; size_class < PH_CLASS_END; size_class++) {
            const void *block = ph_cache_contents(cache, size_class).in_doubt;
            search_bytes(search, (const char *)&block, sizeof block);
        }
    }
}

/* NULL, or why it is not sure. */
static const char *search_all(struct search *search, const struct ph_stillness *stillness) {
    const struct ph_space *space = stillness->heap->space;
    const char *doubt = ph_roots_find(&roots, space, &search->pages, NULL, 0);
    if (doubt)
        return doubt;
    if (!stillness->is_alone && ph_world_unsaved(stillness->world))
        return ph_world_unsaved(stillness->world);
    if (!stillness->is_alone)
        search_bytes(search, stillness->world->saved.area.data, stillness->world->saved.length);
    search_bytes(search, roots.held.area.data, roots.held.length);
    search_caches(search, space);
    if (!search_regions(search) || !search_spilled(search))
        return "some memory could not be read";
    return ph_is_still(stillness) ? NULL : "a thread did not stay stopped";
}

bool ph_witness(struct ph_stillness *stillness, struct ph_bits *held) {
    struct ph_persistent *heap = stillness->heap;
    const size_t extent = ph_slot_bytes(ph_slot_count(heap->space));
    if (!ph_bits_reserve(held, extent / PH_MIN_ALIGNMENT + 1))
        return ph_store_lacks_memory(&heap->store);
    const char *doubt = ph_sandbox_is_programs_own() ? ph_reason_confined : stillness->refusal;
    if (!doubt) {
        struct search search = {.held = held};
        /* A pointer just past the last block counts too. */
        ph_sieve_start(&search.sieve, ph_base(heap->space), extent + 1);
        ph_pages_open(&search.pages);
        doubt = search_all(&search, stillness);
        ph_pages_close(&search.pages);
    }
    return !doubt || PH_FAIL(&heap->store.trouble, EAGAIN,
                             "cannot be sure which blocks the program holds: %s", doubt);
}
