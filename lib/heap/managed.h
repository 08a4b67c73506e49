/*
 * Allocates the blocks that the collector may reclaim (space/kind.h). Each is padded, and zeroed if
 * it is scanned. The slow path is where the collector does its share of work.
 */
#pragma once

#include "lib/heap/allocate.h"
#include "lib/heap/space/hooks.h"

/* Zeroes from one to four times `piece` bytes without a branch, by four stores that may overlap. */
PH_INLINE void *ph_zero_in_pieces(char *block, size_t size, size_t piece) {
    const size_t last = size - piece, second = ph_min(piece, last);
    memset(block, 0, piece);
    memset(block + second, 0, piece);
    memset(block + last - second, 0, piece);
    memset(block + last, 0, piece);
    return block;
}

/* Zeroes a block of a class's size. Where sizes vary, a branch costs more than a dozen stores. */
PH_INLINE void *ph_managed_zero(char *block, size_t size) {
    if (PH_LIKELY(size <= 32)) {
        memset(block, 0, 16);
        memset(block + size - 16, 0, 16);
        return block;
    }
    if (size <= 64)
        return ph_zero_in_pieces(block, size, 16);
    return size <= 256 ? ph_zero_in_pieces(block, size, 64) : memset(block, 0, size);
}

/* Returns a block from a cache of the kind, ready for the program; or NULL. */
PH_INLINE void *ph_managed_pop(struct ph_cache *cache, enum ph_kind kind, size_t request) {
    if (PH_UNLIKELY(request > PH_CLASS_TABLE_MAX_SIZE - PH_END_PADDING - PH_MAX_LEAD))
        return NULL;
    const size_t size_class = ph_class_of(ph_padded(kind, request));
    void *block = ph_cache_pop(cache, size_class);
    if (PH_UNLIKELY(!block) || !ph_kinds[kind].is_scanned)
        return block;
    return ph_managed_zero(block, ph_classes[size_class].size);
}

/* Returns a block from this thread's cache, or NULL: then call ph_managed_allocate_slow. */
PH_INLINE void *ph_managed_allocate_cached(enum ph_kind kind, size_t request) {
    /* A route applies to malloc, and not to uncollectable blocks. */
    return ph_managed_pop(kind == PH_KIND_MANUAL ? ph_unless_sampling(ph_thread_cache)
                                                 : ph_fast_cache(kind),
                          kind, request);
}

/* Allocates a block of any kind, and may run a cycle. Failure is NULL with errno ENOMEM. */
void *ph_managed_allocate_slow(enum ph_kind kind, size_t request, size_t alignment);

/* Lets the collector work, if that is due before the heap grows by `size`. */
void ph_managed_pace(enum ph_kind kind, size_t size);
