/* realloc: a block stays, grows in place or moves, and keeps its space, kind, type and region. */
#include "policies/heap/resize.h"
#include "lib/heap/block.h"
#include "lib/heap/managed.h"
#include "lib/heap/sample.h"
#include "lib/heap/sites.h"
#include "lib/heap/type.h"

#include <errno.h>

/* Up to this size, a loop copies faster than a call to memcpy. */
enum { MAX_COPIED_INLINE = 64 };

static struct ph_space *const primary = &ph_primary_space;

PH_INLINE void *allocate_at(struct ph_heap_destination home, size_t size, bool may_borrow) {
    if (!ph_kinds[home.kind].is_managed)
        return ph_allocate_or_sample(home, size, PH_MIN_ALIGNMENT, may_borrow ? PH_MAY_BORROW : 0);
    void *block = ph_managed_allocate_cached(home.kind, size);
    return block ? block : ph_managed_allocate_slow(home.kind, size, PH_MIN_ALIGNMENT);
}

/* Copies `kept` bytes to the new block and frees the old one. */
static PH_NOINLINE void *finish_move(struct ph_space *space, void *moved, void *block,
                                     size_t kept) {
    memcpy(moved, block, kept);
    if (!ph_heap_free_cached(block) &&
        !ph_heap_free_cached_strict(block, ph_tag_at(primary, block)))
        ph_heap_free_tagged(block, ph_tag_at(space, block), space);
    return moved;
}

static PH_NOINLINE void *move(struct ph_heap_destination home, void *block, size_t usable,
                              size_t size) {
    const int saved_errno = errno;
    size_t capacity = ph_resize_capacity(usable, size);
    void *moved;
    /* A borrowed block with headroom could be so large that the next call would shrink it. */
    while (PH_UNLIKELY(!(moved = allocate_at(home, capacity, capacity == size)))) {
        if (capacity == size && size > usable)
            return NULL;
        /* While memory is short, a shrinking block stays and a growing one gets no headroom. */
        errno = saved_errno;
        if (size <= usable)
            return block;
        capacity = size;
    }
    /* The type comes before the contents, so that a pause between the two can repair them. */
    if (ph_kinds[home.kind].is_typed && !ph_type_assign(moved, ph_type_of(block)))
        return NULL;
    if (capacity != size)
        ph_sample_resized(moved, size);
    const size_t kept = ph_min(usable, size);
    ph_note_copy_source(home.space, block, kept);
    if (PH_UNLIKELY(home.space->backing->before_free)) {
        memcpy(moved, block, kept);
        ph_heap_free_in(home.space, block);
        return moved;
    }
    return finish_move(home.space, moved, block, kept);
}

PH_INLINE void *stay_or_move(struct ph_heap_destination home, void *block, size_t usable,
                             size_t size) {
    return ph_resize_stays(usable, size) ? block : move(home, block, usable, size);
}

static void *resize_large(struct ph_heap_destination home, void *block, size_t usable,
                          size_t size) {
    const size_t padded = ph_padded(home.kind, size);
    if (ph_large_is_sized_for(home.space, ph_slice_of(home.space, block), padded))
        return block;
    if (ph_kinds[home.kind].is_managed && size > usable)
        ph_managed_pace(home.kind, size - usable);
    return ph_resize_large(home, block, padded);
}

static PH_NOINLINE void *reallocate_by_run_info(struct ph_space *space, void *block, size_t size,
                                                size_t tag) {
    struct ph_block_info old = ph_block_check(space, block, tag);
    const struct ph_kind_descriptor *kind = &ph_kinds[old.home.kind];
    if (tag == PH_TAG_SAMPLED)
        old.home.arena = NULL; /* whether the new block is a sample is decided afresh */
    const bool has_site = old.home.kind == PH_KIND_MANAGED_MALLOC;
    const size_t site = has_site ? ph_site_suspend(block) : 0;
    const bool moves_by_copy = old.size_class || kind->is_typed || size <= PH_CLASS_MAX_SIZE / 2;
    char *resized = moves_by_copy ? stay_or_move(old.home, block, old.usable, size)
                                  : resize_large(old.home, block, old.usable, size);
    if (kind->is_from_gc_api && kind->is_scanned && resized == block && size < old.usable) {
        /* The block may grow again in place. A large one has been cut to within a slice. */
        const size_t tail = ph_heap_usable_size(block) + ph_end_padding(old.home.kind) - size;
        memset(resized + size, 0, moves_by_copy ? tail : ph_min(tail, PH_SLICE_SIZE));
    }
    if (resized == block)
        ph_sample_resized(block, size);
    if (!has_site)
        return resized;
    const bool has_moved = resized && resized != block;
    if (!has_moved || (moves_by_copy && ph_ignores_free()))
        ph_site_resume(block, site);
    if (has_moved)
        return ph_note_new_block(resized, size, PH_CALLER_FRAME);
    if (resized)
        ph_note_for_report(block, size, PH_CALLER_FRAME);
    return resized;
}

PH_INLINE void *reallocate(struct ph_space *space, void *block, size_t size) {
    const size_t tag = ph_tag_at(space, block);
    if (PH_UNLIKELY(!ph_is_class(tag)))
        return reallocate_by_run_info(space, block, size, tag);
    const struct ph_block_info old = ph_block_describe(space, block, tag);
    if (!space->is_strict || !ph_is_live(space, block))
        ph_check_live(space, ph_cache_for(old.home), tag, block);
    return stay_or_move(old.home, block, old.usable, size);
}

PH_NOINLINE void *ph_heap_reallocate_slow(void *block, size_t size) {
    return reallocate(primary, block, size);
}

/* A large block that grows in small steps mostly has room already, and needs no stack frame. */
static PH_NOINLINE void *reallocate_large(void *block, size_t size) {
    const ph_slice first = ph_large_run(primary, block);
    const bool is_plain = ph_run_info(primary, first)->kind == PH_KIND_MANUAL && !ph_options.sample;
    return is_plain && size > PH_CLASS_MAX_SIZE && ph_large_is_sized_for(primary, first, size)
               ? block
               : ph_heap_reallocate_slow(block, size);
}

/* The fast path. A short move between two bins of this thread's cache needs no stack frame. */
void *ph_heap_reallocate_found(void *block, size_t size, struct ph_lookup found) {
    const size_t tag = found.tag;
    struct ph_cache *cache = ph_thread_cache;
    if (PH_UNLIKELY(!ph_bin_approves(&cache->bins, tag, found.offset, block)))
        return tag == PH_TAG_MANAGED ? ph_realloc_managed(block, size, found.offset)
               : tag == PH_TAG_LARGE ? reallocate_large(block, size)
                                     : ph_heap_reallocate_slow(block, size);
    const size_t usable = ph_classes[tag].size;
    if (ph_resize_stays(usable, size))
        return block;
    const size_t capacity = ph_resize_capacity(usable, size);
    char *moved = capacity <= PH_CLASS_MAX_SIZE && ph_malloc_cache == cache
                      ? ph_cache_pop(cache, ph_class_of(capacity))
                      : NULL;
    if (PH_UNLIKELY(!moved))
        return ph_heap_reallocate_slow(block, size);

    const size_t kept = ph_min(usable, size);
    if (kept > MAX_COPIED_INLINE || PH_UNLIKELY(ph_bin_is_full(&cache->bins, tag)))
        return finish_move(primary, moved, block, kept);
#pragma GCC unroll 4
    for (size_t done = 0; done < MAX_COPIED_INLINE && done < kept; done += PH_MIN_ALIGNMENT)
        memcpy(moved + done, (char *)block + done, PH_MIN_ALIGNMENT);
    ph_bin_push(&cache->bins, PH_LENIENT, tag, block);
    return moved;
}

void *ph_heap_reallocate_in(struct ph_space *space, void *block, size_t size) {
    ph_freed_set_add(space, block);
    if (space->backing->read_only || !ph_heap_restore(space, block)) {
        errno = ENOMEM;
        return NULL;
    }
    const uint32_t refcount = ph_take_refcount(space, block);
    void *resized = reallocate(space, block, size);
    ph_give_refcount(space, resized ? resized : block, refcount);
    return resized;
}
