#include "lib/persist/commit/process_roots.h"

#include "lib/heap/span/arena.h"
#include "lib/heap/thread/thread.h"
#include "lib/mark/roots.h"
#include "lib/mark/slice_ranges.h"
#include "lib/os/process/sandbox.h"
#include "lib/os/stop/world.h"
#include "lib/os/vm/pointer_filter.h"

/* Under the collector's lock. */
static struct ph_roots roots;

struct search {
    struct ph_bitset *held;
    struct ph_pointer_filter filter;
    struct ph_page_reader pages;
};

static void hold(void *context, const size_t *places, size_t count) {
    const struct search *search = context;
    for (size_t index = 0; index < count; index++)
        ph_bitset_add(search->held, places[index] / PH_MIN_ALIGNMENT,
                      places[index] / PH_MIN_ALIGNMENT + 1);
}

static void search_bytes(void *context, const char *bytes, size_t size) {
    ph_filter_run(&((struct search *)context)->filter, bytes, size, hold, context);
}

static bool search_region(struct search *search, uintptr_t from, uintptr_t to,
                          enum ph_access access) {
    return from >= to ||
           ph_page_reader_visit(&search->pages, (struct ph_scan_range){from, to, access},
                                search_bytes, search);
}

/* The slices whose runs have not been restored are among the regions, but are no roots. */
static bool search_regions(struct search *search) {
    const uintptr_t base = search->filter.base, end = base + search->filter.extent - 1;
    const struct ph_scan_range *scan_ranges = roots.scan_ranges.area.data;
    for (size_t index = 0; index < roots.scan_ranges.length / sizeof *scan_ranges; index++) {
        const struct ph_scan_range region = scan_ranges[index];
        if (!search_region(search, region.from, ph_min(region.to, base), region.access) ||
            !search_region(search, ph_max(region.from, end), region.to, region.access))
            return false;
    }
    return true;
}

/* Under PHALLOC_PERSIST the ordinary heap has pages that are only in its file. */
static bool search_spilled(struct search *search) {
    const struct ph_space *space = &ph_ordinary_space;
    for (struct ph_slice_range slices = {0};
         space->backing->maps_file && ph_next_slice_range(space, ph_is_taken, &slices);) {
        const struct ph_range range = ph_addresses_of(space, slices);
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
            const void *block = ph_cache_contents(cache, size_class).in_transit;
            search_bytes(search, (const char *)&block, sizeof block);
        }
    }
}

/* NULL, or why it is not sure. */
static const char *search_all(struct search *search, const struct ph_commit_pause *pause) {
    const struct ph_space *space = pause->heap->space;
    const char *doubt = ph_roots_find(&roots, space, &search->pages, NULL, 0);
    if (doubt)
        return doubt;
    if (!pause->is_alone && ph_world_unsaved(pause->world))
        return ph_world_unsaved(pause->world);
    if (!pause->is_alone)
        search_bytes(search, pause->world->saved.area.data, pause->world->saved.length);
    search_bytes(search, roots.held.area.data, roots.held.length);
    search_caches(search, space);
    if (!search_regions(search) || !search_spilled(search))
        return "some memory could not be read";
    return ph_threads_stayed_stopped(pause) ? NULL : "a thread did not stay stopped";
}

bool ph_find_process_roots(struct ph_commit_pause *pause, struct ph_bitset *held) {
    struct ph_persistent *heap = pause->heap;
    const size_t extent = ph_slice_bytes(ph_slice_count(heap->space));
    if (!ph_bitset_reserve(held, extent / PH_MIN_ALIGNMENT + 1))
        return ph_pager_fail_no_memory(&heap->pager);
    const char *doubt = ph_sandbox_is_self_imposed() ? ph_reason_confined : pause->refusal;
    if (!doubt) {
        struct search search = {.held = held};
        /* A pointer just past the last block counts too. */
        ph_filter_init(&search.filter, ph_base(heap->space), extent + 1);
        ph_page_reader_open(&search.pages);
        doubt = search_all(&search, pause);
        ph_page_reader_close(&search.pages);
    }
    return !doubt || PH_FAIL(&heap->pager.error, EAGAIN,
                             "cannot be sure which blocks the program holds: %s", doubt);
}
