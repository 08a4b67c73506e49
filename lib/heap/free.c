/* Sends each block that the cache refused to where its sort is freed. */
#include "lib/heap/block.h"
#include "lib/heap/sample.h"
#include "lib/heap/space/hooks.h"
#include "lib/heap/thread/region_cache.h"

static struct ph_space *const ordinary = &ph_ordinary_space;

static PH_NOINLINE void free_small(struct ph_space *space, enum ph_kind kind, size_t size_class,
                                   void *block) {
    struct ph_cache *cache = space == ordinary ? ph_thread_caches[kind] : &ph_shared_cache;
    ph_check_free(space, cache, size_class, block);
    if (!ph_cache_push(cache, size_class, block))
        ph_supply_free(space, kind, size_class, block);
}

static PH_NOINLINE void free_by_record(struct ph_space *space, void *block, size_t tag) {
    const struct ph_run_info *record = ph_block_record(space, block, tag);
    const enum ph_kind kind = record->kind;
    if (kind == PH_KIND_WATCHED && ph_options.gc_test == PH_GC_TEST_IGNORE_FREE &&
        ph_options.gc == PH_GC_COLLECT)
        return;
    ph_forgetter *const forget = ph_forgetter_of(kind);
    if (forget) {
        ph_lock(&ph_collector_lock);
        forget(block);
        ph_unlock(&ph_collector_lock);
    }
    if (ph_region_of_run(record, tag))
        ph_region_free_large(ph_region_of_run(record, tag), block);
    else if (tag == PH_TAG_LARGE)
        ph_supply_free_large(space, block);
    else if (tag == PH_TAG_SAMPLED)
        ph_sample_free(record->size_class, block);
    else
        free_small(space, kind, record->size_class, block);
}

/* Every free under PHALLOC_GC comes this way, so the usual case needs no stack frame. */
PH_INLINE bool free_watched_cached(void *block) {
    const struct ph_run_info *record = ph_block_record(ordinary, block, PH_TAG_MANAGED);
    const size_t offset = ph_offset_in_span(ordinary, block);
    return record->kind == PH_KIND_WATCHED && ph_options.gc_test != PH_GC_TEST_IGNORE_FREE &&
           ph_bin_push(&ph_thread_caches[PH_KIND_WATCHED]->bins, record->size_class, offset, block);
}

PH_INLINE void free_in(struct ph_space *space, void *block) {
    const size_t tag = ph_tag_at(space, block);
    if (ph_is_class(tag))
        free_small(space, PH_KIND_ORDINARY, tag, block);
    else if (tag == PH_TAG_REGION)
        ph_region_free_small(block);
    else if (tag != PH_TAG_MANAGED || !free_watched_cached(block))
        free_by_record(space, block, tag);
}

void ph_heap_free_slow(void *block) {
    free_in(ordinary, block);
}

void ph_block_free(struct ph_space *space, void *block) {
    free_in(space, block);
}

void ph_heap_free_in(struct ph_space *space, void *block) {
    ph_freed_set_add(space, block);
    if (ph_is_read_only(space) || !ph_heap_restore(space, block))
        return;
    ph_take_refcount(space, block);
    free_in(space, block);
}
