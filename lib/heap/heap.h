/* The heap as the layers above see it. Any function may be a process's or a thread's first call. */
#pragma once

#include "lib/base/counters.h"
#include "lib/heap/thread/check.h"
#include "lib/heap/thread/route.h"

/* A block from this thread's cache, or NULL: then call ph_heap_allocate_slow. */
PH_INLINE void *ph_heap_allocate_cached(size_t size) {
    if (PH_UNLIKELY(size > PH_CLASS_TABLE_MAX_SIZE))
        return NULL;
    return ph_cache_pop(ph_thread_source, ph_class_of(size));
}

/* False if the cache does not take the block, as with NULL and foreign pointers. */
PH_INLINE bool ph_heap_free_cached(void *block) {
    struct ph_lookup found;
    return ph_look_up(&ph_ordinary_space, block, &found) &&
           ph_bin_push(&ph_thread_cache->bins, found.tag, found.offset, block);
}

/* Those two fail at once in an exact space (live.h). These two fail at once in any other. */

PH_INLINE void *ph_heap_allocate_cached_exact(size_t size) {
    struct ph_cache *cache = ph_thread_source;
    return cache->is_exact && PH_LIKELY(size <= PH_CLASS_MAX_SIZE)
               ? ph_cache_pop_exact(cache, ph_class_of(size))
               : NULL;
}

PH_INLINE bool ph_heap_free_cached_exact(void *block) {
    const struct ph_space *space = &ph_ordinary_space;
    return space->is_exact &&
           ph_cache_push_exact(space, ph_thread_cache, ph_tag_at(space, block), block);
}

/* Whether the address is in memory that the ordinary space has mapped. Safe on any value. */
PH_INLINE bool ph_heap_contains(const void *address) {
    return ph_is_mapped(ph_tag_at(&ph_ordinary_space, address));
}

/* Allocation takes any size, 0 and SIZE_MAX included. Failure is NULL with errno ENOMEM. */
void *ph_heap_allocate_slow(size_t size);
void *ph_heap_allocate_zeroed(size_t size);
void *ph_heap_allocate_aligned(size_t size, size_t alignment); /* any power of two */

/* ph_heap_allocate_slow for a function that does not jump to it, and so must name its own caller.
 */
void *ph_heap_allocate_for(size_t size, const void *caller);

/* In a given space, wherever malloc is routed. */
void *ph_heap_allocate_zeroed_in(struct ph_space *space, size_t size);
void *ph_heap_allocate_aligned_in(struct ph_space *space, size_t size, size_t alignment);

/* These need ph_heap_contains(block). They abort, with one line, if they see that it is not live.
 */
void ph_heap_free_slow(void *block); /* keeps errno */
size_t ph_heap_usable_size(const void *block);
/* size > 0, and failure leaves the block. */
void *ph_heap_reallocate_found(void *block, size_t size, struct ph_lookup found);

static inline void *ph_heap_reallocate(void *block, size_t size) {
    struct ph_lookup found = {0};
    ph_look_up(&ph_ordinary_space, block, &found);
    return ph_heap_reallocate_found(block, size, found);
}

/* The same for a block of a space that is known, as from ph_secondary_space_at. One that is
 * read-only stays as it is. */
void ph_heap_free_in(struct ph_space *space, void *block);
void *ph_heap_reallocate_in(struct ph_space *space, void *block, size_t size);
size_t ph_heap_usable_size_in(struct ph_space *space, const void *block);

/* Those begin with this. False if the block's run cannot be restored, as its heap has then noted.
 */
bool ph_heap_restore(struct ph_space *space, const void *block);

/* The block that holds any address, and its usable size. NULL if its span says that it is free. */
void *ph_heap_find(const void *address, size_t *usable, enum ph_kind *kind);

/* Returns empty pages to the system, but for about `keep` bytes of free extents. True if any was
 * returned. */
bool ph_heap_trim(size_t keep);

/* Walks the heap and fills in every counter. */
void ph_heap_count(struct ph_counters *counters);

/* Class 0 stands for the large blocks, each of which counts as a span. */
struct ph_class_count {
    uint64_t spans, span_bytes, resident_bytes;
    uint64_t blocks, cached_blocks; /* `blocks` are live or cached */
};

/* The same, and adds to the classes' counts if they are not NULL. */
void ph_heap_count_classes(struct ph_counters *counters, struct ph_class_count *classes);

/* Takes up ph_options. Until then the heap runs on the defaults. */
void ph_heap_configure(void);
/* Registers the fork handlers. */
void ph_heap_guard_fork(void);
