/*
 * Allocation of the kinds of block that the collector may reclaim. They are padded
 * (policies/heap/padding.h), and zeroed unless pointer-free, so that no stale word keeps garbage
 * alive.
 */
#pragma once

#include "lib/heap/allocate.h"
#include "lib/heap/space/hooks.h"
#include "policies/heap/padding.h"

#include <string.h>

/* The size of block that a request needs. One that is too large to succeed stays as it is. */
PH_INLINE size_t ph_padded(enum ph_kind kind, size_t request) {
    if (kind == PH_KIND_ORDINARY || request > PTRDIFF_MAX)
        return request;
    return kind == PH_KIND_WATCHED ? ph_with_lead(request) : request + PH_END_PADDING;
}

/* How much of a block the program may use. */
PH_INLINE size_t ph_unpadded(enum ph_kind kind, size_t size) {
    if (kind == PH_KIND_ORDINARY)
        return size;
    return size - PH_END_PADDING - (kind == PH_KIND_WATCHED ? ph_lead(size) : 0);
}

/* Four pieces that may overlap serve sizes from one piece up to four, without a branch. */
PH_INLINE void *ph_zero_in_pieces(char *block, size_t size, size_t piece) {
    const size_t last = size - piece, second = ph_min(piece, last);
    memset(block, 0, piece);
    memset(block + second, 0, piece);
    memset(block + last - second, 0, piece);
    memset(block + last, 0, piece);
    return block;
}

/* `size` is a class's. Where sizes vary, each further branch costs more than a dozen needless
 * stores. */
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

PH_INLINE void *ph_managed_pop(struct ph_cache *cache, enum ph_kind kind, size_t request) {
    if (PH_UNLIKELY(request > PH_CLASS_TABLE_MAX_SIZE - PH_END_PADDING - PH_MAX_LEAD))
        return NULL;
    const size_t size_class = ph_class_of(ph_padded(kind, request));
    void *block = ph_cache_pop(cache, size_class);
    if (PH_UNLIKELY(!block) || kind == PH_KIND_POINTER_FREE)
        return block;
    return ph_managed_zero(block, ph_classes[size_class].size);
}

/* A block from this thread's cache, or NULL: then call ph_managed_allocate_slow. */
PH_INLINE void *ph_managed_allocate_cached(enum ph_kind kind, size_t request) {
    /* A route is for malloc, and not for uncollectable blocks. */
    return ph_managed_pop(kind == PH_KIND_ORDINARY ? ph_usual_source(ph_thread_cache)
                                                   : ph_thread_sources[kind],
                          kind, request);
}

/* Takes ordinary blocks too, and zeroes them. It may run a cycle. Failure is NULL with ENOMEM. */
void *ph_managed_allocate_slow(enum ph_kind kind, size_t request, size_t alignment);

/* Gives the collector its turn, if that is due before the heap grows by `size`. */
void ph_managed_pace(enum ph_kind kind, size_t size);

/* malloc and its like under PHALLOC_GC. */
void *ph_watched_allocate(size_t request, const void *caller);
void *ph_watched_allocate_aligned(size_t request, size_t alignment, const void *caller);

PH_INLINE void *ph_watched_noted(void *block, size_t request, const void *caller) {
    void (*const note)(void *, size_t, const void *) =
        atomic_load_explicit(&ph_hooks.note, memory_order_relaxed);
    if (note && block)
        note(block, request, caller);
    return block;
}
