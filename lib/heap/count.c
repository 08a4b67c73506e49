/* Fills in the heap's counters on demand, so that the fast paths need count nothing. */
#include "lib/heap/heap.h"
#include "lib/heap/reclaim/purge.h"
#include "lib/heap/region.h"
#include "lib/heap/space/hooks.h"
#include "lib/heap/span/arena.h"
#include "lib/heap/span/large.h"
#include "lib/heap/span/span_lists.h"
#include "lib/heap/span/walk.h"
#include "lib/heap/thread/cached_blocks.h"

static void count_run(const struct ph_space *space, struct ph_run run, struct ph_counters *counters,
                      struct ph_class_count *classes) {
    const struct ph_run_info *info = ph_run_info(space, run.first);
    size_t size_class = 0, blocks = 1, bytes, resident = ph_slice_bytes(run.length);
    if (ph_is_span(run.tag)) {
        size_class = info->size_class;
        blocks = info->used;
        PH_FOR_EACH_BIT (word, atomic_load(&info->remote_words))
            blocks -= ph_count_bits(ph_remote_bits(space, run.first, word));
        bytes = blocks * ph_classes[size_class].size;
        resident = ph_count_bits(info->touched_pages) << info->page_shift;
        counters->spans++;
        if (info->kind == PH_KIND_MOVABLE && blocks) {
            counters->movable_bytes += bytes;
            counters->movable_span_bytes += ph_slice_bytes(run.length);
        }
        if (info->state != PH_RUN_UNAVAILABLE)
            counters->retained_bytes += ph_count_bits(ph_span_empty_pages(space, info))
                                        << info->page_shift;
    } else if (ph_holds_large_block(space, run.first)) {
        bytes = ph_large_size(space, run.first);
        counters->large_blocks++;
        counters->large_bytes += bytes;
    } else {
        /* A large run that holds no block is cached. */
        if (run.tag == PH_TAG_RESIDENT || run.tag == PH_TAG_LARGE) {
            counters->retained_bytes += resident;
            counters->resident_bytes += resident;
        }
        return;
    }
    counters->allocated_blocks += blocks;
    counters->allocated_bytes += bytes;
    counters->resident_bytes += resident;
    if (ph_region_of_arena(atomic_load_explicit(&info->owner, memory_order_relaxed)))
        counters->region_bytes += bytes;
    if (classes) {
        classes[size_class].spans++;
        classes[size_class].span_bytes += ph_slice_bytes(run.length);
        classes[size_class].resident_bytes += resident;
        classes[size_class].blocks += blocks;
    }
}

static void count_arena(struct ph_arena *arena, struct ph_counters *counters) {
    const struct ph_region *region = ph_region_of_arena(arena);
    counters->regions += region && ph_region_is_live(region);
    counters->threads +=
        arena->kind == PH_KIND_MANUAL && arena->role.is_peer && !ph_is_abandoned(arena);
    counters->large_allocations += arena->large_allocations;
    counters->refills += arena->refills;
    counters->flushes += arena->flushes;
    counters->drains += arena->drains;
    counters->remote_frees += arena->remote_frees;
}

static void count_bin(struct ph_cached_bin bin, struct ph_counters *counters,
                      struct ph_class_count *classes) {
    const size_t count = ph_cached_count(bin);
    const size_t bytes = count * ph_classes[bin.size_class].size;
    counters->cached_blocks += count;
    counters->cached_bytes += bytes;
    if (ph_region_of_arena(bin.cache->arena))
        counters->region_bytes = ph_excess(counters->region_bytes, bytes);
    if (classes)
        classes[bin.size_class].cached_blocks += count;
}

void ph_heap_count(struct ph_counters *counters, struct ph_class_count *classes) {
    struct ph_space *space = &ph_primary_space;
    *counters = (struct ph_counters){0};
    if (ph_hooks.count)
        ph_hooks.count(counters);
    ph_count_persist(counters);
    ph_count_compact(counters);
    counters->merged_bytes = ph_load(&space->merged_bytes);

    ph_lock_allocator();
    counters->cushion_bytes = ph_purge_update_budget(space).total;
    counters->lazy_bytes = ph_lazy_bytes(space);
    counters->mapped_bytes = ph_slice_bytes(space->mapped_slices);
    counters->remaps = space->remaps;
    counters->releases = space->releases;
    counters->released_bytes = space->released_bytes;
    counters->shortages = space->shortages;
    counters->huge_page_bytes = space->huge_page_bytes;
    for (struct ph_run run = {0}; ph_walk_next_run(space, &run);)
        count_run(space, run, counters, classes);
    for (struct ph_arena *arena = ph_first_arena(space); arena;
         arena = ph_next_of_all_arenas(space, arena))
        count_arena(arena, counters);
    for (struct ph_cached_bin bin = {0}; ph_next_cached_bin(space, &bin);)
        count_bin(bin, counters, classes);
    ph_unlock_allocator();

    /*
     * The walk counted cached blocks as allocated. Their number can be too high, since fast paths
     * keep running and a block on its way between two caches can be seen in both.
     */
    counters->allocated_blocks = ph_excess(counters->allocated_blocks, counters->cached_blocks);
    counters->allocated_bytes = ph_excess(counters->allocated_bytes, counters->cached_bytes);
}

/* An estimate brings the totals up to date for the caller, and for so many arenas and caches. */
enum { MAX_ESTIMATED = 32 };

/* These two pass over an arena that is locked, since its thread is changing the totals anyway. */

static size_t publish_and_count_cached_runs(struct ph_arena *arena) {
    if (!ph_try_lock(&arena->lock))
        return 0;
    ph_arena_publish_all(arena);
    const size_t bytes = arena->cached_run_bytes;
    ph_unlock(&arena->lock);
    return bytes;
}

static void count_cache(const struct ph_cache *cache, struct ph_counters *counters) {
    if (ph_cache_use(cache) == PH_CACHE_CLOSED || !ph_try_lock(&cache->arena->lock))
        return;
    for (size_t size_class = PH_CLASS_FIRST; size_class < PH_CLASS_END; size_class++)
        if (ph_cache_floor(cache, size_class))
            count_bin((struct ph_cached_bin){.cache = cache, .size_class = size_class}, counters,
                      NULL);
    ph_unlock(&cache->arena->lock);
}

void ph_heap_estimate(struct ph_counters *counters) {
    struct ph_space *space = &ph_primary_space;
    const struct ph_cache *own = ph_thread_cache;
    *counters = (struct ph_counters){0};

    size_t in_cached_runs = own->arena ? publish_and_count_cached_runs(own->arena) : 0;
    struct ph_arena *arena = ph_first_arena(space);
    for (int left = MAX_ESTIMATED; arena && left--; arena = ph_next_of_all_arenas(space, arena))
        in_cached_runs += arena == own->arena ? 0 : publish_and_count_cached_runs(arena);

    count_cache(own, counters);
    const struct ph_cache *cache = space->caches;
    for (int left = MAX_ESTIMATED; cache && left--; cache = cache->next)
        if (cache != own)
            count_cache(cache, counters);

    counters->allocated_bytes =
        ph_excess(ph_used_bytes(space), counters->cached_bytes + in_cached_runs);
    counters->retained_bytes = ph_idle_bytes(space);
}
