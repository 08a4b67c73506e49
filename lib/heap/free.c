/* The slow path of free: checks a block, and returns it to the destination that it came from. */
#include "lib/heap/block.h"
#include "lib/heap/sample.h"
#include "lib/heap/sites.h"
#include "lib/heap/span/flush.h"
#include "lib/heap/type.h"
#include "lib/heap/upkeep.h"

/* Frees a block for which ph_cache_for has no cache of this thread's. */
static PH_NOINLINE void free_without_thread_cache(struct ph_heap_destination home,
                                                  size_t size_class, void *block) {
    struct ph_cache *cache = NULL;
    if (ph_region_of_arena(home.arena)) {
        ph_region_flush(ph_region_of_arena(home.arena), size_class, block);
        return;
    }
    if (home.arena)
        ph_hooks.sample_ended(block);
    else if (ph_thread_attach_to_free())
        cache = ph_own_cache(home.space, home.kind);
    if (cache) {
        if (!ph_cache_push(cache, size_class, block))
            ph_cache_push_slow(cache, size_class, block);
        return;
    }
    struct ph_arena *arena;
    /* This fallback arena always exists, and its remote free need not wait for the owner. */
    if (!home.arena && home.space == &ph_primary_space && home.kind == PH_KIND_MANUAL) {
        arena = ph_fallback_arena(home.space, home.kind);
        ph_lock(&arena->lock);
    } else {
        arena = ph_lock_owner(home.space, block);
    }
    ph_flush_blocks(arena, size_class, &block, 1);
    ph_unlock(&arena->lock);
}

PH_INLINE void free_small(struct ph_heap_destination home, size_t size_class, void *block) {
    struct ph_cache *cache = ph_cache_for(home);
    ph_check_free(home.space, cache, size_class, block);
    if (ph_cache_push(cache, size_class, block))
        return;
    if (PH_LIKELY(cache != ph_closed_cache && !home.arena))
        ph_cache_push_slow(cache, size_class, block);
    else
        free_without_thread_cache(home, size_class, block);
    ph_upkeep(home.space);
}

static PH_NOINLINE void free_in_class(void *block, size_t size_class, struct ph_space *space) {
    free_small((struct ph_heap_destination){space, PH_KIND_MANUAL, NULL}, size_class, block);
}

static PH_NOINLINE void free_by_run_info(void *block, size_t tag, struct ph_space *space) {
    const struct ph_block_info info = ph_block_describe(space, block, tag);
    if (info.home.kind == PH_KIND_MANAGED_MALLOC) {
        if (ph_ignores_free())
            return;
        ph_site_end(block);
    }
    ph_block_hook *const forget = ph_forget_hook(info.home.kind);
    if (forget) {
        ph_lock(&ph_collector_lock);
        forget(block);
        ph_unlock(&ph_collector_lock);
    }
    if (ph_kinds[info.home.kind].is_typed)
        ph_type_erase(block, ph_block_shift(info.size_class));
    if (info.size_class)
        free_small(info.home, info.size_class, block);
    else
        ph_free_large(block, space, info.home.arena);
}

/* The fast path of free for a region's block, whose class is in its span's run info. */
static PH_NOINLINE void free_in_region(void *block) {
    struct ph_space *space = &ph_primary_space;
    const struct ph_run_info *span = ph_span_at(space, block);
    const size_t offset = ph_offset_in_span(space, block);
    const struct ph_arena *owner = atomic_load_explicit(&span->owner, memory_order_relaxed);
    if (PH_UNLIKELY(!owner || !ph_bin_push_checked(&ph_region_cache_for(owner)->bins,
                                                   span->size_class, offset, block)))
        free_by_run_info(block, PH_TAG_REGION, space);
}

PH_NOINLINE void ph_heap_free_tagged(void *block, size_t tag, struct ph_space *space) {
    if (ph_is_class(tag))
        free_in_class(block, tag, space);
    else if (tag == PH_TAG_REGION)
        free_in_region(block);
    else
        free_by_run_info(block, tag, space);
}

void ph_heap_free_in(struct ph_space *space, void *block) {
    ph_freed_set_add(space, block);
    if (space->backing->read_only || !ph_heap_restore(space, block))
        return;
    ph_take_refcount(space, block);
    if (space->backing->before_free)
        space->backing->before_free(space, block);
    ph_heap_free_tagged(block, ph_tag_at(space, block), space);
}
