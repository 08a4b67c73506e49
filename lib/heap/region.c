#include "lib/heap/region.h"

#include "lib/heap/allocate.h"
#include "lib/heap/reclaim/purge.h"
#include "lib/heap/space/list.h"
#include "lib/heap/span/arena.h"
#include "lib/heap/span/large.h"
#include "lib/heap/span/span_lists.h"
#include "lib/heap/thread/check.h"
#include "lib/heap/thread/region_cache.h"

#include <string.h>

enum {
    /* Regions are mapped in batches that double from this, to keep the mappings few. */
    FIRST_BATCH = 16,
    /* The end of a run counts as this many calls to free (purge.h). */
    RUN_EFFORT = 64,
};

static struct ph_space *const space = &ph_ordinary_space;

struct ph_lock ph_regions_lock = PH_LOCK_INIT(PH_RANK_REGION_POOL);

static struct {
    struct ph_region *dead; /* the last to die first */
    struct ph_region *unused;
    size_t unused_count, made;
} pool;

/* Life and death. */

static struct ph_region *make_region(void) {
    if (!pool.unused_count) {
        const size_t count = ph_max(pool.made, FIRST_BATCH);
        if (!(pool.unused = ph_map(ph_round_up(count * sizeof *pool.unused, ph_page_size()))))
            return NULL;
        pool.unused_count = count;
    }
    struct ph_region *region = pool.unused++;
    pool.unused_count--;
    pool.made++;
    ph_arena_start(&region->arena, space, PH_KIND_ORDINARY, &ph_region_role);
    return region;
}

static PH_NOINLINE struct ph_region *take_from_pool(void) {
    ph_lock(&ph_regions_lock);
    struct ph_region *region = pool.dead;
    if (region)
        pool.dead = region->next_dead;
    else
        region = make_region();
    ph_unlock(&ph_regions_lock);
    return region;
}

struct ph_region *ph_region_create(void) {
    struct ph_region_caches *own = &ph_thread_own_cache(space, PH_KIND_ORDINARY)->for_regions;
    struct ph_region *region = own->dead;
    if (region)
        own->dead = NULL;
    else if (!(region = take_from_pool()))
        return NULL;
    atomic_store_explicit(&region->is_live, true, memory_order_relaxed);
    return region;
}

/* A thread keeps the last that it destroyed, and so shares nothing while it has one at a time. */
static void bury(struct ph_region *region) {
    struct ph_region *older = region;
    if (ph_thread_cache != &ph_shared_cache) {
        older = ph_thread_cache->for_regions.dead;
        ph_thread_cache->for_regions.dead = region;
    }
    if (!older)
        return;
    ph_lock(&ph_regions_lock);
    older->next_dead = pool.dead;
    pool.dead = older;
    ph_unlock(&ph_regions_lock);
}

static void adopt_large(struct ph_region *region, const void *block) {
    const ph_slice first = ph_large_run(space, block);
    atomic_store(&ph_run_info(space, first)->owner, &region->arena);
    ph_list_append(space, &region->large, PH_BY_SIZE, first);
}

static void disown_large(struct ph_region *region, ph_slice first) {
    if (atomic_exchange(&ph_run_info(space, first)->owner, NULL) != &region->arena)
        ph_abort_not_live(ph_large_block(space, first));
    ph_list_remove(space, &region->large, PH_BY_SIZE, first);
}

static void free_large(struct ph_region *region, ph_slice first) {
    disown_large(region, first);
    ph_large_free(space, first);
}

/* Empties the spans on a list, which takes them off it. Returns how many. */
static size_t empty_spans(struct ph_arena *arena, const struct ph_list *list) {
    size_t count = 0;
    for (; list->first; count++) {
        struct ph_run_info *span = ph_run_info(space, list->first);
        ph_arena_add_to_total(arena, &space->small_bytes, &arena->unpublished_small,
                              -((size_t)span->used * ph_span_class(span)->size));
        const size_t words = ph_span_words(span);
        for (size_t word = 0; word < words && span->used; word++)
            ph_span_sweep_word(space, span, word, *ph_used_word(space, span->first, word));
        ph_span_review_state(arena, span);
    }
    return count;
}

/* Returns how many runs there were. */
static size_t free_all(struct ph_region *region) {
    struct ph_arena *arena = &region->arena;
    size_t runs = empty_spans(arena, &arena->full);
    for (size_t word = 0; word < sizeof region->classes / sizeof *region->classes; word++) {
        PH_FOR_EACH_BIT (bit, region->classes[word])
            runs += empty_spans(arena, &arena->by_class[word * PH_WORD_BITS + bit].partial);
        region->classes[word] = 0;
    }
    for (; region->large.first; runs++)
        free_large(region, region->large.first);
    /* However little each keeps, the dead together must stay within the cushion. */
    ph_arena_publish_idle(arena);
    /* Nor may their errors add up to a heap that is not there. */
    if (arena->unpublished_small)
        ph_add(&space->small_bytes, arena->unpublished_small);
    arena->unpublished_small = 0;
    return runs;
}

bool ph_region_destroy(struct ph_region *region) {
    ph_lock(&region->arena.lock);
    if (!ph_region_drop_caches(region)) {
        ph_unlock(&region->arena.lock);
        return false;
    }
    const size_t runs = free_all(region);
    atomic_store_explicit(&region->is_live, false, memory_order_relaxed);
    ph_unlock(&region->arena.lock);
    bury(region);
    ph_purge_if_due(space, runs * RUN_EFFORT);
    return true;
}

/* Blocks. */

/* With no lock, as ph_heap_find is. */
struct ph_region *ph_region_at(const void *address) {
    const size_t tag = ph_tag_at(space, address);
    if (tag != PH_TAG_REGION && tag != PH_TAG_LARGE)
        return NULL;
    const ph_slice first = ph_run_first(space, ph_slice_of(space, address));
    struct ph_region *region =
        ph_tag(space, first) == tag ? ph_region_of_run(ph_run_info(space, first), tag) : NULL;
    return region && region->arena.role.span_tag == PH_TAG_REGION && ph_region_is_live(region)
               ? region
               : NULL;
}

/* The region's lock makes a pause or a fork wait for a call on a large block (supply.c). */
static void *try_large(struct ph_region *region, size_t size, size_t alignment, bool zeroed) {
    ph_lock(&region->arena.lock);
    void *block = ph_large_allocate(&region->arena, PH_KIND_ORDINARY, size, alignment, zeroed);
    if (block)
        adopt_large(region, block);
    ph_unlock(&region->arena.lock);
    return block;
}

static void *try_allocate(struct ph_region *region, size_t size, size_t alignment, bool zeroed) {
    if (ph_is_large(size, alignment))
        return try_large(region, size, alignment, zeroed);
    void *block = ph_region_take(region, ph_class_of_aligned(size, alignment));
    return block && zeroed ? memset(block, 0, size) : block;
}

static PH_NOINLINE void *allocate_uncached(struct ph_region *region, size_t size, size_t alignment,
                                           bool zeroed) {
    void *block = try_allocate(region, size, alignment, zeroed);
    for (struct ph_relief relief = {0};
         PH_UNLIKELY(!block) && ph_supply_relieve(space, &relief, size);)
        block = try_allocate(region, size, alignment, zeroed);
    return ph_supply_conclude(space, block);
}

void *ph_region_allocate(struct ph_region *region, size_t size, size_t alignment, bool zeroed) {
    struct ph_cache *cache = ph_is_large(size, alignment) ? NULL : ph_region_cache(region);
    void *block = cache ? ph_cache_take(cache, ph_class_of_aligned(size, alignment)) : NULL;
    if (!block)
        return allocate_uncached(region, size, alignment, zeroed);
    return zeroed ? memset(block, 0, size) : block;
}

static PH_NOINLINE void free_uncached(struct ph_region *region, struct ph_cache *cache,
                                      size_t size_class, void *block) {
    if (!region || !ph_region_is_live(region))
        ph_abort_not_live(block);
    ph_check_free(space, cache ? cache : &ph_shared_cache, size_class, block);
    if (!cache || !ph_cache_push(cache, size_class, block))
        ph_purge_if_due(space, ph_region_put(region, size_class, block));
}

void ph_region_free_small(void *block) {
    const struct ph_run_info *span = ph_span_at(space, block);
    const size_t offset = ph_offset_in_span(space, block);
    struct ph_region *region = ph_region_of_run(span, PH_TAG_REGION);
    struct ph_cache *cache = PH_LIKELY(region) ? ph_region_cache(region) : NULL;
    if (PH_UNLIKELY(!cache || !ph_bin_push(&cache->bins, span->size_class, offset, block)))
        free_uncached(region, cache, span->size_class, block);
}

void ph_region_free_large(struct ph_region *region, void *block) {
    ph_lock(&region->arena.lock);
    free_large(region, ph_large_run(space, block));
    ph_unlock(&region->arena.lock);
    ph_purge_if_due(space, RUN_EFFORT);
}

static void *try_resize(struct ph_region *region, void *block, size_t size) {
    ph_lock(&region->arena.lock);
    const ph_slice first = ph_large_run(space, block);
    disown_large(region, first);
    void *resized = ph_large_resize(&region->arena, first, size);
    adopt_large(region, resized ? resized : block);
    ph_unlock(&region->arena.lock);
    return resized;
}

void *ph_region_resize_large(struct ph_region *region, void *block, size_t size) {
    void *resized = try_resize(region, block, size);
    for (struct ph_relief relief = {0};
         PH_UNLIKELY(!resized) && ph_supply_relieve(space, &relief, size);)
        resized = try_resize(region, block, size);
    return ph_supply_conclude(space, resized);
}

size_t ph_region_bytes(struct ph_region *region) {
    size_t slices = 0;
    ph_lock(&region->arena.lock);
    for (size_t size_class = PH_CLASS_FIRST; size_class < PH_CLASS_END; size_class++)
        slices +=
            (size_t)region->arena.by_class[size_class].spans * ph_classes[size_class].span_slices;
    for (ph_slice run = region->large.first; run; run = ph_link(space, run, PH_BY_SIZE)->next)
        slices += ph_run_length(space, run);
    const size_t bytes = ph_slice_bytes(slices) - region->arena.empty_bytes;
    ph_unlock(&region->arena.lock);
    return bytes;
}
