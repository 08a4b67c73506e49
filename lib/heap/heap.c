/* Sends each request that the cache could not serve to a class, a large block or managed.c. */
#include "lib/heap/heap.h"

#include "lib/heap/block.h"
#include "lib/heap/sample.h"
#include "lib/heap/space/hooks.h"
#include "lib/heap/thread/region_cache.h"

#include <string.h>

struct ph_hooks ph_hooks;

static struct ph_space *const ordinary = &ph_ordinary_space;

/* Ordinary bins then stay closed, so every call comes this way. */
PH_INLINE bool is_watched(const struct ph_space *space) {
    return ph_options.gc != PH_GC_OFF && space == ordinary;
}

PH_INLINE bool is_sample(const struct ph_space *space, size_t size) {
    return space == ordinary && ph_sample_is_due(size);
}

PH_INLINE void *allocate(struct ph_space *space, size_t size, bool may_borrow) {
    if (PH_UNLIKELY(size > PH_CLASS_MAX_SIZE))
        return ph_supply_large(space, PH_KIND_ORDINARY, size, PH_MIN_ALIGNMENT, false);
    if (is_sample(space, size))
        return ph_sample_allocate(PH_KIND_ORDINARY, ph_class_of(size), size, 0);
    return ph_supply_in_class(space, PH_KIND_ORDINARY, ph_class_of(size),
                              may_borrow ? PH_MIN_ALIGNMENT : PH_NO_BORROWING);
}

void *ph_block_allocate(struct ph_space *space, size_t size, bool may_borrow) {
    return allocate(space, size, may_borrow);
}

PH_INLINE void *allocate_for(struct ph_space *space, size_t size, const void *caller) {
    if (ph_routed_region())
        return ph_region_allocate(ph_routed_region(), size, 1, false);
    return is_watched(space) ? ph_watched_allocate(size, caller) : allocate(space, size, true);
}

void *ph_heap_allocate_slow(size_t size) {
    void *block = ph_heap_allocate_cached_exact(size);
    return block ? block : ph_heap_allocate_for(size, PH_CALLER);
}

PH_NOINLINE void *ph_heap_allocate_for(size_t size, const void *caller) {
    return allocate_for(ph_routed_space(), size, caller);
}

PH_INLINE void *allocate_zeroed(struct ph_space *space, size_t size) {
    if (is_watched(space))
        return ph_watched_allocate(size, PH_CALLER);
    if (size > PH_CLASS_MAX_SIZE)
        return ph_supply_large(space, PH_KIND_ORDINARY, size, PH_MIN_ALIGNMENT, true);
    if (is_sample(space, size))
        return ph_sample_allocate(PH_KIND_ORDINARY, ph_class_of(size), size, size);
    return ph_supply_zeroed(space, PH_KIND_ORDINARY, ph_class_of(size), PH_MIN_ALIGNMENT, size);
}

void *ph_heap_allocate_zeroed(size_t size) {
    void *block = ph_heap_allocate_cached(size);
    if (PH_UNLIKELY(!block))
        block = ph_heap_allocate_cached_exact(size);
    if (PH_LIKELY(block))
        return memset(block, 0, size);
    return ph_routed_region() ? ph_region_allocate(ph_routed_region(), size, 1, true)
                              : allocate_zeroed(ph_routed_space(), size);
}

void *ph_heap_allocate_zeroed_in(struct ph_space *space, size_t size) {
    return allocate_zeroed(space, size);
}

static PH_NOINLINE void *allocate_aligned(struct ph_space *space, size_t size, size_t alignment) {
    if (is_watched(space))
        return ph_watched_allocate_aligned(size, alignment, PH_CALLER);
    if (ph_is_large(size, alignment))
        return ph_supply_large(space, PH_KIND_ORDINARY, size, alignment, false);
    if (is_sample(space, size))
        return ph_sample_allocate(PH_KIND_ORDINARY, ph_class_of_aligned(size, alignment), size, 0);
    return ph_supply_in_class(space, PH_KIND_ORDINARY, ph_class_of_aligned(size, alignment),
                              alignment);
}

void *ph_heap_allocate_aligned(size_t size, size_t alignment) {
    void *block = ph_is_large(size, alignment)
                      ? NULL
                      : ph_cache_take(ph_thread_source, ph_class_of_aligned(size, alignment));
    if (PH_LIKELY(block))
        return block;
    return ph_routed_region() ? ph_region_allocate(ph_routed_region(), size, alignment, false)
                              : allocate_aligned(ph_routed_space(), size, alignment);
}

void *ph_heap_allocate_aligned_in(struct ph_space *space, size_t size, size_t alignment) {
    return allocate_aligned(space, size, alignment);
}
