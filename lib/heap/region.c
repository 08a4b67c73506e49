#include "lib/heap/region.h"

#include "lib/heap/allocate.h"
#include "lib/heap/space/list.h"
#include "lib/heap/span/arena.h"
#include "lib/heap/span/large.h"
#include "lib/heap/span/span_lists.h"
#include "lib/heap/upkeep.h"

static struct ph_space *const space = &ph_primary_space;

/* The regions that await reuse, the last to be destroyed first. Under the registry's lock. */
static struct ph_region *dead_regions;

static PH_NOINLINE struct ph_region *reuse_or_make_region(void) {
    ph_lock(&ph_registry_lock);
    struct ph_region *region = dead_regions;
    if (region)
        dead_regions = region->next_dead;
    else if ((region = ph_registry_allocate(sizeof *region)))
        ph_arena_start(&region->arena, space, PH_KIND_MANUAL, &ph_region_role);
    ph_unlock(&ph_registry_lock);
    return region;
}

struct ph_region *ph_region_create(void) {
    struct ph_thread *self = ph_thread_attach();
    struct ph_region *region = self->dead_region;
    if (region)
        self->dead_region = NULL;
    else if (!(region = reuse_or_make_region()))
        return NULL;
    atomic_store_explicit(&region->is_live, true, memory_order_relaxed);
    return region;
}

/* A thread keeps the last region that it destroyed, so using one at a time takes no shared lock. */
static void keep_for_reuse(struct ph_region *region) {
    struct ph_region *older = region;
    if (ph_is_attached()) {
        older = ph_self()->dead_region;
        ph_self()->dead_region = region;
    }
    if (!older)
        return;
    ph_lock(&ph_registry_lock);
    older->next_dead = dead_regions;
    dead_regions = older;
    ph_unlock(&ph_registry_lock);
}

void ph_region_add_large(struct ph_region *region, const void *block) {
    ph_assert_held(&region->arena.lock);
    const ph_slice first = ph_large_run(space, block);
    atomic_store(&ph_run_info(space, first)->owner, &region->arena);
    ph_list_append(space, &region->large_blocks, PH_BY_SIZE, first);
}

void ph_region_remove_large(struct ph_region *region, ph_slice first) {
    ph_assert_held(&region->arena.lock);
    if (atomic_exchange(&ph_run_info(space, first)->owner, NULL) != &region->arena)
        ph_abort_not_live(ph_large_block(space, first));
    ph_list_remove(space, &region->large_blocks, PH_BY_SIZE, first);
}

/* Empties the spans on a list, which takes them off that list. */
static void empty_spans(struct ph_arena *arena, const struct ph_list *list) {
    while (list->first) {
        struct ph_run_info *span = ph_run_info(space, list->first);
        ph_arena_add_to_total(arena, &space->small_bytes, &arena->unpublished_small,
                              -((size_t)span->used * ph_span_class(span)->size));
        const size_t words = ph_span_words(span);
        for (size_t word = 0; word < words && span->used; word++)
            ph_span_sweep_word(space, span, word, *ph_used_word(space, span->first, word));
        ph_span_review_state(arena, span);
    }
}

/* Frees all of a region's blocks. */
static void free_all(struct ph_region *region) {
    struct ph_arena *arena = &region->arena;
    empty_spans(arena, &arena->full);
    for (size_t word = 0; word < sizeof region->used_classes / sizeof(uint64_t); word++) {
        PH_FOR_EACH_BIT (bit, region->used_classes[word])
            empty_spans(arena, &arena->by_class[word * PH_WORD_BITS + bit].partial);
        region->used_classes[word] = 0;
    }
    for (ph_slice first; (first = region->large_blocks.first);) {
        ph_region_remove_large(region, first);
        ph_large_free(space, first);
    }
    /* Unpublished bytes are few in one arena, but would add up over many dead regions. */
    ph_arena_publish_all(arena);
}

bool ph_region_destroy(struct ph_region *region) {
    ph_lock(&region->arena.lock);
    if (!ph_region_drop_caches(region)) {
        ph_unlock(&region->arena.lock);
        return false;
    }
    free_all(region);
    atomic_store_explicit(&region->is_live, false, memory_order_relaxed);
    ph_unlock(&region->arena.lock);
    keep_for_reuse(region);
    ph_upkeep(space);
    return true;
}

/* Needs no lock, for the same reason as ph_heap_find. */
struct ph_region *ph_region_at(const void *address) {
    const size_t tag = ph_tag_at(space, address);
    if (tag != PH_TAG_REGION && tag != PH_TAG_LARGE)
        return NULL;
    const ph_slice first = ph_run_first(space, ph_slice_of(space, address));
    if (ph_tag(space, first) != tag)
        return NULL;
    struct ph_region *region = ph_region_of_arena(ph_run_info(space, first)->owner);
    return region && ph_region_is_live(region) ? region : NULL;
}

void *ph_region_allocate(struct ph_region *region, size_t size, size_t alignment, bool zeroed) {
    const struct ph_heap_destination to = {space, PH_KIND_MANUAL, &region->arena};
    return ph_allocate(to, size, alignment, zeroed ? PH_ZEROED : 0);
}

size_t ph_region_bytes(struct ph_region *region) {
    size_t slices = 0;
    ph_lock(&region->arena.lock);
    for (size_t size_class = PH_CLASS_FIRST; size_class < PH_CLASS_END; size_class++)
        slices +=
            (size_t)region->arena.by_class[size_class].spans * ph_classes[size_class].span_slices;
    for (ph_slice run = region->large_blocks.first; run;
         run = ph_link(space, run, PH_BY_SIZE)->next)
        slices += ph_run_length(space, run);
    const size_t bytes = ph_slice_bytes(slices) - region->arena.empty_bytes;
    ph_unlock(&region->arena.lock);
    return bytes;
}
