/* realloc: a block stays, grows in place or moves, and keeps its kind and its heap. */
#include "policies/heap/resize.h"
#include "lib/heap/block.h"
#include "lib/heap/sample.h"
#include "lib/heap/thread/region_cache.h"

#include <errno.h>
#include <string.h>

static struct ph_space *const ordinary = &ph_ordinary_space;

/* Where a block is, and so where it must stay when it is resized. */
struct home {
    struct ph_region *region; /* or NULL */
    enum ph_kind kind;
};

PH_INLINE void *allocate_at(struct ph_space *space, struct home home, size_t size,
                            bool may_borrow) {
    const enum ph_kind kind = home.kind;
    if (home.region)
        return ph_region_allocate(home.region, size, 1, false);
    if (kind == PH_KIND_ORDINARY)
        return ph_block_allocate(space, size, may_borrow);
    void *block = ph_managed_allocate_cached(kind, size);
    return block ? block : ph_managed_allocate_slow(kind, size, PH_MIN_ALIGNMENT);
}

static PH_NOINLINE void *finish_move(struct ph_space *space, void *moved, void *block,
                                     size_t kept) {
    memcpy(moved, block, kept);
    if (!ph_heap_free_cached(block) && !ph_heap_free_cached_exact(block))
        ph_block_free(space, block);
    return moved;
}

static PH_NOINLINE void *move(struct ph_space *space, void *block, size_t usable, size_t size,
                              struct home home) {
    const size_t room = ph_resize_capacity(usable, size);
    const int saved_errno = errno;
    /* With headroom and a loan, the block could be so large that the next call would shrink it. */
    void *moved = allocate_at(space, home, room, room == size);
    if (PH_UNLIKELY(!moved)) {
        /* Headroom is a luxury, and so is a smaller block. */
        errno = saved_errno;
        if (size <= usable)
            return block;
        if (!(moved = allocate_at(space, home, size, true)))
            return NULL;
    }
    if (room != size)
        ph_sample_resized(moved, size);
    const size_t kept = ph_min(usable, size);
    ph_note_copy_source(space, block, kept);
    return finish_move(space, moved, block, kept);
}

PH_INLINE void *stay_or_move(struct ph_space *space, void *block, size_t usable, size_t size,
                             struct home home) {
    return ph_resize_stays(usable, size) ? block : move(space, block, usable, size, home);
}

static void *resize_large(struct ph_space *space, void *block, size_t usable, size_t size,
                          struct home home) {
    const enum ph_kind kind = home.kind;
    const size_t padded = ph_padded(kind, size);
    if (ph_large_is_sized_for(space, ph_slice_of(space, block), padded))
        return block;
    if (home.region)
        return ph_region_resize_large(home.region, block, size);
    if (kind != PH_KIND_ORDINARY && size > usable)
        ph_managed_pace(kind, size - usable);
    return ph_supply_resize_large(space, kind, block, padded);
}

static PH_NOINLINE void *reallocate_by_record(struct ph_space *space, void *block, size_t size,
                                              size_t tag) {
    ph_block_check(space, block, tag);
    const struct ph_description old = ph_block_describe(space, block, tag);
    const struct home home = {ph_region_of_run(ph_block_record(space, block, tag), tag), old.kind};
    if (home.region && !ph_region_is_live(home.region))
        ph_abort_not_live(block);
    char *resized = tag != PH_TAG_LARGE || size <= PH_CLASS_MAX_SIZE / 2
                        ? stay_or_move(space, block, old.usable, size, home)
                        : resize_large(space, block, old.usable, size, home);
    if (old.kind == PH_KIND_COLLECTABLE && resized == block && size < old.usable) {
        /* It may grow again in place. Further on than this, it has never been in use. */
        const size_t spare = ph_heap_usable_size(block) + PH_END_PADDING - size;
        memset(resized + size, 0, tag == PH_TAG_LARGE ? ph_min(spare, PH_SLICE_SIZE) : spare);
    }
    if (resized == block)
        ph_sample_resized(block, size);
    return old.kind == PH_KIND_WATCHED ? ph_watched_noted(resized, size, PH_CALLER) : resized;
}

PH_INLINE void *reallocate(struct ph_space *space, void *block, size_t size) {
    const size_t tag = ph_tag_at(space, block);
    if (PH_UNLIKELY(!ph_is_class(tag)))
        return reallocate_by_record(space, block, size, tag);
    if (!space->is_exact || !ph_is_live(space, block))
        ph_check_live(space, ph_thread_cache, tag, block);
    return stay_or_move(space, block, ph_classes[tag].size, size,
                        (struct home){.kind = PH_KIND_ORDINARY});
}

static PH_NOINLINE void *reallocate_slow(void *block, size_t size) {
    return reallocate(ordinary, block, size);
}

/* A large block that creeps up mostly has the room already. That needs no stack frame either. */
static PH_NOINLINE void *reallocate_large(void *block, size_t size) {
    const ph_slice first = ph_large_run(ordinary, block);
    const struct ph_run_info *record = ph_run_info(ordinary, first);
    const bool is_plain = record->kind == PH_KIND_ORDINARY && !ph_options.sample &&
                          !ph_region_of_run(record, PH_TAG_LARGE);
    return is_plain && size > PH_CLASS_MAX_SIZE && ph_large_is_sized_for(ordinary, first, size)
               ? block
               : reallocate_slow(block, size);
}

/* Up to here a loop beats a call to memcpy. */
enum { MAX_COPIED_INLINE = 64 };

/* Between two blocks that this thread's cache can serve, a short move needs no stack frame. */
void *ph_heap_reallocate_found(void *block, size_t size, struct ph_lookup found) {
    const size_t tag = found.tag;
    struct ph_cache *cache = ph_thread_cache;
    if (PH_UNLIKELY(!ph_bin_approves(&cache->bins, tag, found.offset, block)))
        return tag == PH_TAG_LARGE ? reallocate_large(block, size) : reallocate_slow(block, size);
    const size_t usable = ph_classes[tag].size;
    if (ph_resize_stays(usable, size))
        return block;
    const size_t room = ph_resize_capacity(usable, size);
    char *moved = room <= PH_CLASS_MAX_SIZE && ph_thread_source == cache
                      ? ph_cache_pop(cache, ph_class_of(room))
                      : NULL;
    if (PH_UNLIKELY(!moved))
        return reallocate_slow(block, size);

    const size_t kept = ph_min(usable, size);
    if (kept > MAX_COPIED_INLINE)
        return finish_move(ordinary, moved, block, kept);
#pragma GCC unroll 4
    for (size_t done = 0; done < MAX_COPIED_INLINE && done < kept; done += PH_MIN_ALIGNMENT)
        memcpy(moved + done, (char *)block + done, PH_MIN_ALIGNMENT);
    return ph_cache_push(cache, tag, block) ? moved : finish_move(ordinary, moved, block, 0);
}

void *ph_heap_reallocate_in(struct ph_space *space, void *block, size_t size) {
    ph_freed_set_add(space, block);
    if (ph_is_read_only(space) || !ph_heap_restore(space, block)) {
        errno = ENOMEM;
        return NULL;
    }
    const uint32_t count = ph_take_refcount(space, block);
    void *resized = reallocate(space, block, size);
    ph_give_refcount(space, resized ? resized : block, count);
    return resized;
}
