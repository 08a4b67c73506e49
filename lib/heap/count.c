/* Fills in the heap's counters by walking it, so that the fast paths need count nothing. */
#include "lib/base/options.h"
#include "lib/heap/heap.h"
#include "lib/heap/reclaim/purge.h"
#include "lib/heap/region.h"
#include "lib/heap/space/hooks.h"
#include "lib/heap/span/arena.h"
#include "lib/heap/span/walk.h"
#include "lib/heap/thread/cached_blocks.h"

static void count_run(const struct ph_space *space, struct ph_run run,
                      struct ph_counters *counters) {
    const struct ph_run_contents contents = ph_walk_contents(space, run);
    counters->allocated_blocks += contents.count;
    counters->allocated_bytes += contents.count * contents.size;
    if (contents.count && ph_region_of_run(ph_run_info(space, run.first), run.tag))
        counters->region_bytes += contents.count * contents.size;

    if (ph_is_span(run.tag)) {
        const struct ph_run_info *span = ph_run_info(space, run.first);
        counters->spans++;
        counters->resident_bytes += ph_count_bits(span->touched_pages) << span->page_shift;
        if (span->state != PH_SPAN_FULL)
            counters->retained_bytes += ph_count_bits(ph_span_empty_pages(space, span))
                                        << span->page_shift;
    } else if (contents.count) {
        counters->large_blocks++;
        counters->large_bytes += contents.size;
        counters->resident_bytes += ph_slice_bytes(run.length);
    } else if (run.tag == PH_TAG_RESIDENT || run.tag == PH_TAG_LARGE) {
        counters->retained_bytes += ph_slice_bytes(run.length);
        counters->resident_bytes += ph_slice_bytes(run.length);
    }
}

static void count_run_in_class(const struct ph_space *space, struct ph_run run,
                               struct ph_class_count *classes) {
    const bool is_span = ph_is_span(run.tag);
    if (!is_span && !ph_holds_large_block(space, run.first))
        return;
    const struct ph_run_info *info = ph_run_info(space, run.first);
    struct ph_class_count *count = &classes[is_span ? info->size_class : 0];
    count->spans++;
    count->span_bytes += ph_slice_bytes(run.length);
    count->resident_bytes += is_span ? ph_count_bits(info->touched_pages) << info->page_shift
                                     : ph_slice_bytes(run.length);
    count->blocks += ph_walk_contents(space, run).count;
}

static void count_activity(const struct ph_arena *arena, struct ph_counters *counters) {
    counters->large_allocations += arena->large_allocations;
    counters->refills += arena->refills;
    counters->flushes += arena->flushes;
    counters->remote_frees += arena->remote_frees;
}

static void count_arena(struct ph_arena *arena, struct ph_counters *counters) {
    counters->threads += arena->kind == PH_KIND_ORDINARY && arena->role.is_peer &&
                         !atomic_load_explicit(&arena->abandoned, memory_order_relaxed);
    count_activity(arena, counters);
}

static void count_bin(struct ph_cached_bin bin, struct ph_counters *counters,
                      struct ph_class_count *classes) {
    const size_t count = ph_cache_count(bin.cache, bin.size_class);
    const size_t bytes = count * ph_classes[bin.size_class].size;
    counters->cached_blocks += count;
    counters->cached_bytes += bytes;
    if (ph_region_of_arena(bin.cache->arena))
        counters->region_bytes = ph_excess(counters->region_bytes, bytes);
    if (classes)
        classes[bin.size_class].cached_blocks += count;
}

void ph_heap_count(struct ph_counters *counters) {
    ph_heap_count_classes(counters, NULL);
}

void ph_heap_count_classes(struct ph_counters *counters, struct ph_class_count *classes) {
    struct ph_space *space = &ph_ordinary_space;
    *counters = (struct ph_counters){0};
    if (ph_hooks.count)
        ph_hooks.count(counters);
    ph_count_persist(counters);

    ph_lock_everything();
    counters->cushion_bytes =
        ph_purge_update_budget(space) + ph_retain_for_spans(ph_options.retain);
    counters->mapped_bytes = ph_slice_bytes(space->mapped_slices);
    counters->remaps = space->remaps;
    counters->releases = space->releases;
    counters->released_bytes = space->released_bytes;
    counters->huge_page_bytes = space->huge_page_bytes;
    for (struct ph_run run = {0}; ph_walk_next_run(space, &run);) {
        count_run(space, run, counters);
        if (classes)
            count_run_in_class(space, run, classes);
    }
    for (struct ph_arena *arena = ph_first_arena(space); arena; arena = arena->next)
        count_arena(arena, counters);
    for (struct ph_cached_bin bin = {0}; ph_next_cached_bin(space, &bin);)
        count_bin(bin, counters, classes);
    for (struct ph_arena *arena = ph_first_region_arena(space); arena; arena = arena->next) {
        counters->regions += ph_region_is_live(ph_region_of_arena(arena));
        count_activity(arena, counters);
    }
    ph_unlock_everything();

    /*
     * The walk counted cached blocks as allocated. Their number can be too high, since fast paths
     * keep running and a block on its way between two caches can be seen in both.
     */
    counters->allocated_blocks = ph_excess(counters->allocated_blocks, counters->cached_blocks);
    counters->allocated_bytes = ph_excess(counters->allocated_bytes, counters->cached_bytes);
}
