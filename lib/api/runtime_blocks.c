#include "lib/api/runtime_blocks.h"

#include "lib/api/allocation.h"
#include "lib/api/runtime.h"
#include "lib/api/types.h"
#include "lib/heap/heap.h"
#include "lib/heap/span/arena.h"
#include "policies/heap/resize.h"

static struct ph_space *const space = &ph_primary_space;

/* Freeing a block of any other class need not take the collector's lock to look for one. */
static atomic_bool has_had_finalizer[PH_CLASS_END];

/* Allocation. */

PH_INLINE void *allocate_as(enum ph_kind kind, size_t size) {
    void *block = ph_managed_allocate_cached(kind, size);
    return PH_LIKELY(block) ? block : ph_gc_allocate_slow(size, kind, PH_MIN_ALIGNMENT);
}

void *ph_runtime_allocate_scanned(size_t size) {
    return allocate_as(PH_KIND_UNPADDED, size);
}

void *ph_runtime_allocate_pointer_free(size_t size) {
    return allocate_as(PH_KIND_UNPADDED_POINTER_FREE, size);
}

void *ph_runtime_allocate_typed(const struct ph_type *type, size_t size) {
    void *block = ph_typed_allocate_cached(type, size);
    return PH_LIKELY(block) ? block : ph_gc_allocate_typed_slow(type, size);
}

/* Takes blocks straight from the spans, in the reverse of their order. They are not zeroed. */
static size_t take_batch(enum ph_kind kind, size_t size, void **blocks) {
    struct ph_arena *arena = ph_fast_cache(kind)->arena;
    if (size > PH_LIST_BYTES / 2)
        return 0;
    const size_t size_class = ph_class_of(size);
    const size_t count = PH_LIST_BYTES / ph_classes[size_class].size - 1;
    size_t taken = 0;
    if (!arena || space->is_strict) {
        while (taken < count && (blocks[taken] = allocate_as(kind, size)))
            taken++;
        return taken;
    }
    ph_lock(&arena->lock);
    taken = ph_arena_take(arena, size_class, blocks, count);
    ph_unlock(&arena->lock);
    return taken;
}

/* The first block takes the slow path, where the collector works. The stack holds the others. */
void ph_runtime_allocate_list(size_t size, bool is_scanned, void **list) {
    const enum ph_kind kind = is_scanned ? PH_KIND_UNPADDED : PH_KIND_UNPADDED_POINTER_FREE;
    void *blocks[PH_LIST_BYTES / PH_MIN_ALIGNMENT];
    void **const first = ph_gc_allocate_slow(size, kind, PH_MIN_ALIGNMENT), **last = first;
    const size_t count = first ? take_batch(kind, size, blocks) : 0;
    const size_t whole = count ? ph_classes[ph_class_of(size)].size : 0;
    for (size_t index = count; index--;)
        last = *last = is_scanned ? ph_managed_zero(blocks[index], whole) : blocks[index];
    if (last)
        *last = NULL;
    *list = first;
    explicit_bzero(blocks, count * sizeof *blocks);
}

/* Freeing and resizing. */

/* Returns the span of a block that this thread's cache could take with no more ado, or NULL. */
PH_INLINE const struct ph_run_info *cacheable_span(const void *block) {
    struct ph_lookup found;
    if (!ph_look_up(space, block, &found) || found.tag != PH_TAG_MANAGED)
        return NULL;
    const struct ph_run_info *span =
        ph_run_info(space, ph_slice_of(space, (const char *)block - found.offset));
    const struct ph_bins *bins = &ph_cache_of_kind(span->kind)->bins;
    return (span->kind == PH_KIND_UNPADDED || span->kind == PH_KIND_UNPADDED_POINTER_FREE) &&
                   !atomic_load_explicit(&has_had_finalizer[span->size_class],
                                         memory_order_relaxed) &&
                   !ph_bin_is_full(bins, span->size_class) &&
                   ph_bin_approves(bins, span->size_class, found.offset, block)
               ? span
               : NULL;
}

PH_INLINE void push(const struct ph_run_info *span, void *block) {
    ph_bin_push(&ph_cache_of_kind(span->kind)->bins, PH_LENIENT, span->size_class, block);
}

size_t ph_runtime_free_cached(void *block) {
    const struct ph_run_info *span = cacheable_span(block);
    if (PH_UNLIKELY(!span))
        return 0;
    const size_t size = ph_span_class(span)->size;
    push(span, block);
    return size;
}

void *ph_runtime_resize_cached(void *block, size_t size, size_t *old_size) {
    const struct ph_run_info *span = cacheable_span(block);
    if (PH_UNLIKELY(!span))
        return NULL;
    const size_t usable = *old_size = ph_span_class(span)->size;
    const bool is_scanned = span->kind == PH_KIND_UNPADDED;
    if (ph_resize_stays(usable, size)) {
        if (is_scanned)
            memset((char *)block + size, 0, usable - size);
        return block;
    }
    const size_t capacity = ph_resize_capacity(usable, size);
    void *moved = is_scanned ? ph_managed_allocate_cached(PH_KIND_UNPADDED, capacity)
                             : ph_managed_allocate_cached(PH_KIND_UNPADDED_POINTER_FREE, capacity);
    if (PH_UNLIKELY(!moved))
        return NULL;
    memcpy(moved, block, ph_min(usable, size));
    push(span, block);
    return moved;
}

bool ph_runtime_swap_finalizer(void *block, struct ph_finalizer *finalizer) {
    if (finalizer->run && ph_is_span(ph_tag_at(space, block)))
        atomic_store_explicit(&has_had_finalizer[ph_span_at(space, block)->size_class], true,
                              memory_order_relaxed);
    ph_lock_briefly(&ph_collector_lock);
    const bool is_done = ph_finalizers_swap(block, finalizer);
    ph_unlock_briefly(&ph_collector_lock);
    return is_done;
}
