/* Routes each call that the cache could not serve to a class or a large block. */
#include "lib/heap/heap.h"

#include "lib/base/options.h"
#include "lib/heap/large.h"
#include "lib/heap/mapping.h"
#include "lib/heap/purge.h"
#include "lib/heap/put.h"
#include "policies/resize.h"

#include <errno.h>
#include <string.h>

enum {
    /* From here up, finding out which pages are zero already costs less than writing them. */
    LEAST_SIZE_TO_SKIP_ZEROING = 16384,
    /* Freeing a large block counts as this many calls to free (purge.h). */
    LARGE_EFFORT = 256,
    /* Giving memory up is unlikely to save a request this many times the size of the heap. */
    MOST_HOPEFUL_MULTIPLE = 64,
};

static struct ph_space *const space = &ph_ordinary_space;

static struct ph_cache *own_cache(void) {
    struct ph_cache *cache = ph_thread_cache;
    return PH_LIKELY(cache != &ph_shared_cache) ? cache : ph_thread_attach();
}

bool ph_heap_trim(size_t keep) {
    if (ph_thread_cache != &ph_shared_cache)
        ph_cache_close(ph_thread_cache);
    ph_lock_everything();
    const size_t released = ph_purge_all(space, keep);
    ph_unlock_everything();
    return released;
}

/* After a failure: gives up all that is kept for speed. False if that cannot help this size. */
static PH_COLD bool relieve(size_t size) {
    /* A wild size, such as a bad length field, should not cost the heap its caches. */
    ph_lock(&space->lock);
    const size_t mapped = ph_slot_bytes(space->mapped_slots);
    ph_unlock(&space->lock);
    if (size > ph_options.limit || size / MOST_HOPEFUL_MULTIPLE > mapped)
        return false;
    ph_lock_everything();
    ph_heap_trim(0);
    ph_mapping_shrink(space);
    ph_unlock_everything();
    return true;
}

static PH_COLD void *out_of_memory(void) {
    errno = ENOMEM;
    return NULL;
}

/* Allocating can collect an inbox, or leave less room under a limit. */
static void *after_purge(void *block) {
    ph_purge_if_due(space, 0);
    return block;
}

static PH_NOINLINE void *refill(size_t size_class) {
    /* Attaching may allocate, and so fill the bin. */
    struct ph_cache *cache = own_cache();
    void *block = ph_cache_pop(cache, size_class);
    if (!block)
        block = ph_cache_refill(cache, size_class);
    if (PH_UNLIKELY(!block) && relieve(0))
        block = ph_cache_refill(cache, size_class);
    return block ? after_purge(block) : out_of_memory();
}

PH_INLINE void *allocate_in_class(size_t size_class) {
    void *block = ph_cache_pop(ph_thread_cache, size_class);
    return PH_LIKELY(block) ? block : refill(size_class);
}

static PH_NOINLINE void *allocate_large(size_t size, size_t alignment, bool zeroed) {
    void *block = ph_large_allocate(space, size, alignment, zeroed);
    if (PH_UNLIKELY(!block) && relieve(size))
        block = ph_large_allocate(space, size, alignment, zeroed);
    return block ? after_purge(block) : out_of_memory();
}

PH_INLINE void *allocate(size_t size) {
    if (PH_UNLIKELY(size > PH_CLASS_MAX_SIZE))
        return allocate_large(size, PH_MIN_ALIGNMENT, false);
    return allocate_in_class(ph_class_of(size));
}

void *ph_heap_allocate_slow(size_t size) {
    return allocate(size);
}

static PH_NOINLINE void *allocate_zeroed_uncached(size_t size) {
    if (size > PH_CLASS_MAX_SIZE)
        return allocate_large(size, PH_MIN_ALIGNMENT, true);

    const size_t size_class = ph_class_of(size);
    struct ph_stretch dirty = {0, size};
    char *block = ph_cache_pop(ph_thread_cache, size_class);
    if (!block && size >= LEAST_SIZE_TO_SKIP_ZEROING)
        block = after_purge(ph_cache_take_one(own_cache(), size_class, &dirty));
    if (!block && !(block = refill(size_class)))
        return NULL;
    memset(block + dirty.from, 0, ph_excess(ph_min(dirty.to, size), dirty.from));
    return block;
}

void *ph_heap_allocate_zeroed(size_t size) {
    void *block = ph_heap_allocate_cached(size);
    return PH_LIKELY(block) ? memset(block, 0, size) : allocate_zeroed_uncached(size);
}

void *ph_heap_allocate_aligned(size_t size, size_t alignment) {
    if (alignment > PH_SLOT_SIZE || size > PH_CLASS_MAX_SIZE)
        return allocate_large(size, alignment, false);
    return allocate_in_class(ph_class_of(ph_round_up(ph_max(size, 1), alignment)));
}

/* Strict checks keep no block in a cache or an inbox, so its span knows whether it is live. */
static PH_NOINLINE void free_strictly(size_t size_class, void *block) {
    struct ph_arena *owner = ph_lock_owner(space, block);
    ph_put_blocks(owner, size_class, &block, 1);
    ph_unlock(&owner->lock);
}

/* Returns how many blocks went back to their spans. */
static size_t free_in_class(size_t size_class, void *block) {
    if (PH_UNLIKELY(ph_options.checks == PH_CHECKS_STRICT)) {
        free_strictly(size_class, block);
        return 1;
    }
    struct ph_cache *cache = ph_thread_cache;
    if (PH_UNLIKELY(cache == &ph_shared_cache) && ph_thread_frees_often()) {
        cache = ph_thread_attach();
        if (ph_cache_push(cache, size_class, block))
            return 0;
    }
    return ph_cache_flush(cache, size_class, block);
}

void ph_heap_free_slow(void *block) {
    const size_t tag = ph_tag_at(space, block);
    size_t effort = LARGE_EFFORT;
    if (ph_is_class(tag))
        effort = free_in_class(tag, block);
    else if (tag == PH_TAG_LARGE)
        ph_large_free(space, ph_large_run(space, block));
    else
        ph_abort_not_live(block);
    ph_purge_if_due(space, effort);
}

static PH_NOINLINE size_t checked_size(const void *block, size_t tag) {
    if (tag == PH_TAG_LARGE)
        return ph_large_size(space, ph_large_run(space, block));
    if (!ph_is_class(tag))
        ph_abort_not_live(block);
    ph_unlock(&ph_lock_owner(space, block)->lock);
    return ph_classes[tag].size;
}

PH_INLINE bool needs_check(size_t tag) {
    return !ph_is_class(tag) || ph_options.checks == PH_CHECKS_STRICT;
}

size_t ph_heap_usable_size(const void *block) {
    const size_t tag = ph_tag_at(space, block);
    return PH_UNLIKELY(needs_check(tag)) ? checked_size(block, tag) : ph_classes[tag].size;
}

static PH_NOINLINE void *resize_large(ph_slot first, size_t size) {
    void *resized = ph_large_resize(space, first, size);
    if (PH_UNLIKELY(!resized) && relieve(size))
        resized = ph_large_resize(space, first, size);
    ph_purge_if_due(space, LARGE_EFFORT);
    return resized ? resized : out_of_memory();
}

static PH_NOINLINE void *move(void *block, size_t usable, size_t size) {
    const size_t room = size > usable ? ph_resize_with_headroom(usable, size) : size;
    const int saved_errno = errno;
    void *moved = allocate(room);
    if (PH_UNLIKELY(!moved)) {
        /* Headroom is a luxury, and so is a smaller block. */
        errno = saved_errno;
        if (size <= usable)
            return block;
        if (!(moved = allocate(size)))
            return NULL;
    }
    memcpy(moved, block, ph_min(usable, size));
    if (!ph_heap_free_cached(block))
        ph_heap_free_slow(block);
    return moved;
}

PH_INLINE void *stay_or_move(void *block, size_t usable, size_t size) {
    return size <= usable && ph_resize_stays(usable, size) ? block : move(block, usable, size);
}

static PH_NOINLINE void *reallocate_checked(void *block, size_t size, size_t tag) {
    if (tag != PH_TAG_LARGE || size <= PH_CLASS_MAX_SIZE / 2)
        return stay_or_move(block, checked_size(block, tag), size);
    const ph_slot first = ph_large_run(space, block);
    return ph_large_is_sized_for(space, first, size) ? block : resize_large(first, size);
}

void *ph_heap_reallocate(void *block, size_t size) {
    const size_t tag = ph_tag_at(space, block);
    if (PH_UNLIKELY(needs_check(tag)))
        return reallocate_checked(block, size, tag);
    return stay_or_move(block, ph_classes[tag].size, size);
}

void ph_heap_configure(void) {
    struct ph_cache *cache = ph_thread_cache;
    if (cache != &ph_shared_cache) {
        ph_cache_close(cache);
        cache->opens_bins = ph_options.checks != PH_CHECKS_STRICT;
    }
}
