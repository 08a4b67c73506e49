/* Routes each call that the cache could not serve to a class, a large block or managed.c. */
#include "lib/heap/heap.h"

#include "lib/base/options.h"
#include "lib/heap/hooks.h"
#include "lib/heap/image.h"
#include "lib/heap/large.h"
#include "lib/heap/managed.h"
#include "lib/heap/put.h"
#include "lib/heap/region_cache.h"
#include "lib/heap/sample.h"
#include "policies/resize.h"

#include <errno.h>
#include <string.h>

struct ph_hooks ph_hooks;
struct ph_lock ph_collector_lock, ph_images_lock;

static struct ph_space *const ordinary = &ph_ordinary_space;

/* Ordinary bins then stay closed, so every call comes this way. */
PH_INLINE bool is_watched(const struct ph_space *space) {
    return ph_options.gc != PH_GC_OFF && space == ordinary;
}

PH_INLINE bool is_sample(const struct ph_space *space, size_t size) {
    return space == ordinary && ph_sample_is_due(size);
}

#define CALLER __builtin_return_address(0)

PH_INLINE void *allocate(struct ph_space *space, size_t size) {
    if (PH_UNLIKELY(size > PH_CLASS_MAX_SIZE))
        return ph_supply_large(space, PH_KIND_ORDINARY, size, PH_MIN_ALIGNMENT, false);
    if (is_sample(space, size))
        return ph_sample_allocate(PH_KIND_ORDINARY, ph_class_of(size), size, 0);
    return ph_supply_in_class(space, PH_KIND_ORDINARY, ph_class_of(size));
}

PH_INLINE void *allocate_for(struct ph_space *space, size_t size, const void *caller) {
    if (ph_routed_region())
        return ph_region_allocate(ph_routed_region(), size, 1, false);
    return is_watched(space) ? ph_watched_allocate(size, caller) : allocate(space, size);
}

void *ph_heap_allocate_slow(size_t size) {
    return allocate_for(ph_routed_space(), size, CALLER);
}

void *ph_heap_allocate_for(size_t size, const void *caller) {
    return allocate_for(ph_routed_space(), size, caller);
}

PH_INLINE void *allocate_zeroed(struct ph_space *space, size_t size) {
    if (is_watched(space))
        return ph_watched_allocate(size, CALLER);
    if (size > PH_CLASS_MAX_SIZE)
        return ph_supply_large(space, PH_KIND_ORDINARY, size, PH_MIN_ALIGNMENT, true);
    if (is_sample(space, size))
        return ph_sample_allocate(PH_KIND_ORDINARY, ph_class_of(size), size, size);
    return ph_supply_zeroed(space, PH_KIND_ORDINARY, ph_class_of(size), size);
}

void *ph_heap_allocate_zeroed(size_t size) {
    void *block = ph_heap_allocate_cached(size);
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
        return ph_watched_allocate_aligned(size, alignment, CALLER);
    if (ph_is_large(size, alignment))
        return ph_supply_large(space, PH_KIND_ORDINARY, size, alignment, false);
    if (is_sample(space, size))
        return ph_sample_allocate(PH_KIND_ORDINARY, ph_class_of_aligned(size, alignment), size, 0);
    return ph_supply_in_class(space, PH_KIND_ORDINARY, ph_class_of_aligned(size, alignment));
}

void *ph_heap_allocate_aligned(size_t size, size_t alignment) {
    void *block = ph_is_large(size, alignment)
                      ? NULL
                      : ph_cache_pop(ph_thread_source, ph_class_of_aligned(size, alignment));
    if (PH_LIKELY(block))
        return block;
    return ph_routed_region() ? ph_region_allocate(ph_routed_region(), size, alignment, false)
                              : allocate_aligned(ph_routed_space(), size, alignment);
}

void *ph_heap_allocate_aligned_in(struct ph_space *space, size_t size, size_t alignment) {
    return allocate_aligned(space, size, alignment);
}

/* Of a block that has no class for a tag, and so has a record that says what it is. */
PH_INLINE const struct ph_record *record_of(struct ph_space *space, const void *block, size_t tag) {
    if (PH_LIKELY(tag == PH_TAG_MANAGED) || tag == PH_TAG_SAMPLED || tag == PH_TAG_REGION)
        return ph_record(space, ph_run_first(space, ph_slot_of(space, block)));
    if (tag != PH_TAG_LARGE)
        ph_abort_not_live(block);
    return ph_record(space, ph_large_run(space, block));
}

static PH_NOINLINE void free_by_record(struct ph_space *space, void *block, size_t tag) {
    const struct ph_record *record = record_of(space, block, tag);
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
    else if (!ph_cache_push(ph_thread_caches[kind], record->size_class, block))
        ph_supply_free(space, kind, record->size_class, block);
}

/* Every free under PHALLOC_GC comes this way, so the usual case needs no stack frame. */
PH_INLINE bool free_watched_cached(void *block) {
    const struct ph_record *record = record_of(ordinary, block, PH_TAG_MANAGED);
    return record->kind == PH_KIND_WATCHED && ph_options.gc_test != PH_GC_TEST_IGNORE_FREE &&
           ph_cache_push(ph_thread_caches[PH_KIND_WATCHED], record->size_class, block);
}

PH_INLINE void free_in(struct ph_space *space, void *block) {
    const size_t tag = ph_tag_at(space, block);
    if (ph_is_class(tag))
        ph_supply_free(space, PH_KIND_ORDINARY, tag, block);
    else if (tag == PH_TAG_REGION)
        ph_region_free_small(block);
    else if (tag != PH_TAG_MANAGED || !free_watched_cached(block))
        free_by_record(space, block, tag);
}

void ph_heap_free_slow(void *block) {
    free_in(ordinary, block);
}

struct description {
    enum ph_kind kind;
    size_t usable;
};

PH_INLINE struct description describe(struct ph_space *space, const void *block, size_t tag) {
    if (PH_UNLIKELY(ph_options.checks == PH_CHECKS_STRICT) && ph_is_span(tag))
        ph_unlock(&ph_lock_owner(space, block)->lock);
    if (ph_is_class(tag))
        return (struct description){PH_KIND_ORDINARY, ph_classes[tag].size};
    const struct ph_record *record = record_of(space, block, tag);
    const size_t size = tag == PH_TAG_LARGE ? ph_large_size(space, ph_slot_of(space, block))
                                            : ph_span_class(record)->size;
    return (struct description){record->kind, ph_unpadded(record->kind, size)};
}

static PH_NOINLINE size_t checked_size(struct ph_space *space, const void *block, size_t tag) {
    return describe(space, block, tag).usable;
}

PH_INLINE bool needs_check(size_t tag) {
    return !ph_is_class(tag) || ph_options.checks == PH_CHECKS_STRICT;
}

PH_INLINE size_t usable_size(struct ph_space *space, const void *block) {
    const size_t tag = ph_tag_at(space, block);
    return PH_UNLIKELY(needs_check(tag)) ? checked_size(space, block, tag) : ph_classes[tag].size;
}

size_t ph_heap_usable_size(const void *block) {
    return usable_size(ordinary, block);
}

/* Where a block is, and so where it must stay when it is resized. */
struct home {
    struct ph_region_heap *region; /* or NULL */
    enum ph_kind kind;
};

PH_INLINE void *allocate_at(struct ph_space *space, struct home home, size_t size) {
    const enum ph_kind kind = home.kind;
    if (home.region)
        return ph_region_allocate(home.region, size, 1, false);
    if (kind == PH_KIND_ORDINARY)
        return allocate(space, size);
    void *block = ph_managed_allocate_cached(kind, size);
    return block ? block : ph_managed_allocate_slow(kind, size, PH_MIN_ALIGNMENT);
}

static PH_NOINLINE void *finish_move(struct ph_space *space, void *moved, void *block,
                                     size_t kept) {
    memcpy(moved, block, kept);
    if (!ph_heap_free_cached(block))
        free_in(space, block);
    return moved;
}

static PH_NOINLINE void *move(struct ph_space *space, void *block, size_t usable, size_t size,
                              struct home home) {
    const size_t room = ph_resize_room(usable, size);
    const int saved_errno = errno;
    void *moved = allocate_at(space, home, room);
    if (PH_UNLIKELY(!moved)) {
        /* Headroom is a luxury, and so is a smaller block. */
        errno = saved_errno;
        if (size <= usable)
            return block;
        if (!(moved = allocate_at(space, home, size)))
            return NULL;
    }
    if (room != size)
        ph_sample_resized(moved, size);
    return finish_move(space, moved, block, ph_min(usable, size));
}

PH_INLINE void *stay_or_move(struct ph_space *space, void *block, size_t usable, size_t size,
                             struct home home) {
    return ph_resize_stays(usable, size) ? block : move(space, block, usable, size, home);
}

static void *resize_large(struct ph_space *space, void *block, size_t usable, size_t size,
                          struct home home) {
    const enum ph_kind kind = home.kind;
    const size_t padded = ph_padded(kind, size);
    if (ph_large_is_sized_for(space, ph_slot_of(space, block), padded))
        return block;
    if (home.region)
        return ph_region_resize_large(home.region, block, size);
    if (kind != PH_KIND_ORDINARY && size > usable)
        ph_managed_pace(kind, size - usable);
    return ph_supply_resize_large(space, kind, block, padded);
}

static PH_NOINLINE void *reallocate_checked(struct ph_space *space, void *block, size_t size,
                                            size_t tag) {
    const struct description old = describe(space, block, tag);
    const struct home home = {
        ph_is_class(tag) ? NULL : ph_region_of_run(record_of(space, block, tag), tag), old.kind};
    if (home.region && !ph_region_is_live(home.region))
        ph_abort_not_live(block);
    char *resized = tag != PH_TAG_LARGE || size <= PH_CLASS_MAX_SIZE / 2
                        ? stay_or_move(space, block, old.usable, size, home)
                        : resize_large(space, block, old.usable, size, home);
    if (old.kind == PH_KIND_COLLECTABLE && resized == block && size < old.usable) {
        /* It may grow again in place. Further on than this, it has never been in use. */
        const size_t spare = ph_heap_usable_size(block) + PH_END_PADDING - size;
        memset(resized + size, 0, tag == PH_TAG_LARGE ? ph_min(spare, PH_SLOT_SIZE) : spare);
    }
    if (resized == block)
        ph_sample_resized(block, size);
    return old.kind == PH_KIND_WATCHED ? ph_watched_noted(resized, size, CALLER) : resized;
}

PH_INLINE void *reallocate(struct ph_space *space, void *block, size_t size) {
    const size_t tag = ph_tag_at(space, block);
    if (PH_UNLIKELY(needs_check(tag)))
        return reallocate_checked(space, block, size, tag);
    return stay_or_move(space, block, ph_classes[tag].size, size,
                        (struct home){.kind = PH_KIND_ORDINARY});
}

static PH_NOINLINE void *reallocate_slow(void *block, size_t size) {
    return reallocate(ordinary, block, size);
}

/* Up to here a loop beats a call to memcpy. */
enum { MOST_COPIED_INLINE = 64 };

/* Between two blocks that this thread's cache can serve, a short move needs no stack frame. */
void *ph_heap_reallocate(void *block, size_t size) {
    const size_t tag = ph_tag_at(ordinary, block);
    if (PH_UNLIKELY(needs_check(tag)))
        return reallocate_slow(block, size);
    const size_t usable = ph_classes[tag].size;
    if (ph_resize_stays(usable, size))
        return block;
    const size_t room = ph_resize_room(usable, size);
    struct ph_cache *cache = ph_thread_cache;
    char *moved = room <= PH_CLASS_MAX_SIZE && ph_thread_source == cache
                      ? ph_cache_pop(cache, ph_class_of(room))
                      : NULL;
    if (PH_UNLIKELY(!moved))
        return reallocate_slow(block, size);

    const size_t kept = ph_min(usable, size);
    if (kept > MOST_COPIED_INLINE)
        return finish_move(ordinary, moved, block, kept);
#pragma GCC unroll 4
    for (size_t done = 0; done < MOST_COPIED_INLINE && done < kept; done += PH_MIN_ALIGNMENT)
        memcpy(moved + done, (char *)block + done, PH_MIN_ALIGNMENT);
    return ph_cache_push(cache, tag, block) ? moved : finish_move(ordinary, moved, block, 0);
}

bool ph_heap_restore(struct ph_space *space, const void *block) {
    if (space->image && ph_tag_at(space, block) == PH_TAG_FOREIGN)
        space->image->restore_at(space->image, ph_slot_of(space, block));
    const bool restored = ph_tag_at(space, block) != PH_TAG_FOREIGN;
    atomic_thread_fence(memory_order_acquire);
    return restored;
}

static bool is_read_only(const struct ph_space *space) {
    return space->image && space->image->read_only;
}

void ph_heap_free_in(struct ph_space *space, void *block) {
    ph_watch_note(space, block);
    if (!is_read_only(space) && ph_heap_restore(space, block))
        free_in(space, block);
}

void *ph_heap_reallocate_in(struct ph_space *space, void *block, size_t size) {
    ph_watch_note(space, block);
    if (!is_read_only(space) && ph_heap_restore(space, block))
        return reallocate(space, block, size);
    errno = ENOMEM;
    return NULL;
}

size_t ph_heap_usable_size_in(struct ph_space *space, const void *block) {
    return ph_heap_restore(space, block) ? usable_size(space, block) : 0;
}

/* With no lock: another thread can change only what describes blocks that the caller lacks. */
void *ph_heap_find(const void *address, size_t *usable, enum ph_kind *kind) {
    const struct ph_space *space = ordinary;
    const size_t tag = ph_tag_at(space, address);
    if (tag != PH_TAG_LARGE && !ph_is_span(tag))
        return NULL;
    const ph_slot first = ph_run_first(space, ph_slot_of(space, address));
    if (ph_tag(space, first) != tag)
        return NULL;
    const struct ph_record *record = ph_record(space, first);
    *kind = record->kind;
    if (tag == PH_TAG_LARGE) {
        if (!ph_holds_large_block(space, first))
            return NULL;
        *usable = ph_unpadded(*kind, ph_large_size(space, first));
        char *block = ph_large_block(space, first);
        return (const char *)address >= block ? block : NULL;
    }
    const struct ph_class *size_class = ph_span_class(record);
    char *start = ph_slot_address(space, first);
    const size_t index = ph_class_block_at(size_class, (size_t)((const char *)address - start));
    if (index >= size_class->span_blocks ||
        !(*ph_used_word(space, first, index / PH_WORD_BITS) & ph_bit(index)))
        return NULL;
    *usable = ph_unpadded(*kind, size_class->size);
    return start + index * size_class->size;
}
