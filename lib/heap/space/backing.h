/*
 * What BACKS a space's pages: anonymous memory, or a persistent heap's file (lib/persist/).
 *
 * The heap learns of the differences only through this table and the space's `maps_file`. An
 * operation that a backing does not need is NULL.
 */
#pragma once

#include "lib/heap/space/space.h"

struct ph_backing {
    /* Maps new slices, as ph_map_at does. */
    enum ph_map_result (*map)(void *address, size_t size);
    /* Returns the pages of free slices to the system. False means that they are now unmapped. */
    bool (*release)(void *address, size_t size);
    /* As ph_release_pages_lazily. Without it no memory is lazy (policies/heap/retain.h). */
    bool (*release_lazily)(void *address, size_t size);
    /* As ph_unmap. Without it the space has no holes, and cannot step over an obstacle either. */
    bool (*unmap)(void *address, size_t size);
    /* As ph_remap. Without it a block that moves is copied. */
    bool (*remap)(void *from, size_t size, void *to, size_t larger_size);

    /* Whether the heap may take so many more bytes. The space's lock is held. */
    bool (*may_take)(const struct ph_backing *backing, size_t bytes);
    /* Runs at the end of an allocation's slow path, with no lock held. */
    void (*_Atomic pace)(void);
    /* Runs before the heap copies a block's bytes to another block. It must take no lock. */
    void (*before_copy)(const struct ph_space *space, const void *block, size_t size);
    /* Runs before a block is freed, and may write to it. No lock is held. */
    void (*_Atomic before_free)(struct ph_space *space, void *block);
    /*
     * Sets a block's number of references beyond the first, and returns the old number. No lock is
     * held. NULL until some block may have such references.
     */
    uint32_t (*_Atomic exchange_refcount)(const struct ph_backing *backing, const void *block,
                                          uint32_t count);
    atomic_bool watches_frees; /* set with either of those two */

    /*
     * For a backing that already holds blocks (lib/heap/span/restore.h). The first restores the run
     * at a slice. The second restores some runs that have room, and returns false if none is left.
     * Both take the lock of `abandoned_arena`, in which restored spans wait for a thread.
     */
    void (*restore_at)(const struct ph_backing *backing, ph_slice slice);
    bool (*restore_more)(const struct ph_backing *backing);
    struct ph_arena *_Atomic abandoned_arena;

    ph_slice file_end; /* the slices below map a file; written under every allocator lock */
    bool read_only;
};

extern PH_HIDDEN const struct ph_backing ph_anonymous_backing;

/* Safe while another thread closes the heap, because a backing is never freed. */
PH_INLINE bool ph_has_refcounts(const struct ph_space *space) {
    return __atomic_load_n(&space->backing, __ATOMIC_RELAXED)->exchange_refcount;
}

/* Whether every free must take the slow path. As safe as ph_has_refcounts. */
PH_INLINE bool ph_watches_frees(const struct ph_space *space) {
    return __atomic_load_n(&space->backing, __ATOMIC_RELAXED)->watches_frees;
}

/* Removes and returns the extra references of a block that is about to be freed or moved. */
static inline uint32_t ph_take_refcount(const struct ph_space *space, const void *block) {
    const struct ph_backing *backing = space->backing;
    return backing->exchange_refcount ? backing->exchange_refcount(backing, block, 0) : 0;
}

/* Gives the result of ph_take_refcount to the block that replaces the old one. */
static inline void ph_give_refcount(const struct ph_space *space, const void *block,
                                    uint32_t count) {
    if (count)
        space->backing->exchange_refcount(space->backing, block, count);
}

PH_INLINE void ph_note_copy_source(const struct ph_space *space, const void *block, size_t size) {
    if (PH_UNLIKELY(space->backing->before_copy))
        space->backing->before_copy(space, block, size);
}
