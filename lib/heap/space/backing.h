/*
 * What changes for a space whose contents outlive the process in a file, its IMAGE.
 *
 * It has a fixed base, and never steps over an obstacle, unmaps a slice or moves a page. A released
 * page shows the file's bytes again, so no slice is known to be zero. It is exact (live.h), so that
 * no bad free reaches the file.
 *
 * The slices that it had before are foreign until their runs are RESTORED, which happens as they
 * are needed. Restored spans wait in the ATTIC, an arena of no thread's, until some thread takes
 * them.
 */
#pragma once

#include "lib/heap/space/extent.h"

struct ph_backing {
    /* These two take the attic's lock, which comes after any other arena's. */
    void (*restore_at)(struct ph_backing *backing, ph_slice slice);
    /* Some more runs that have room. False if there are none. */
    bool (*restore_more)(struct ph_backing *backing);
    /* With the space's lock. */
    bool (*may_take)(struct ph_backing *backing, size_t bytes);
    /*
     * With no lock: gives a block so many references beyond its first, and returns how many it had.
     * NULL until some block may have any.
     */
    uint32_t (*_Atomic exchange_refcount)(struct ph_backing *backing, const void *block,
                                          uint32_t count);
    /* After an allocation's slow path, with no lock. May be NULL. */
    void (*_Atomic pace)(void);

    struct ph_arena *abandoned_arena;
    ph_slice file_end; /* the slices below are mapped from the file. Written under every lock */
    bool read_only;
};

/* Another thread may be closing the heap; its image stays readable. */
PH_INLINE bool ph_has_refcounts(const struct ph_space *space) {
    const struct ph_backing *backing = __atomic_load_n(&space->backing, __ATOMIC_RELAXED);
    return backing && backing->exchange_refcount;
}

/* Before a block is freed or moved: its further references, which it no longer has. */
static inline uint32_t ph_take_refcount(const struct ph_space *space, const void *block) {
    return ph_has_refcounts(space) ? space->backing->exchange_refcount(space->backing, block, 0)
                                   : 0;
}

/* Hands those to the block that takes its place. */
static inline void ph_give_refcount(const struct ph_space *space, const void *block,
                                    uint32_t count) {
    if (count)
        space->backing->exchange_refcount(space->backing, block, count);
}

/*
 * A page that a block is moved out of is a SOURCE. It may have been damaged on disk, so the next
 * commit checks it. A slice's record has a bit for each of this many pages.
 */
enum { PH_SOURCE_PAGES = 16 };
void ph_note_source_pages(const struct ph_space *space, const void *block, size_t size);

/* Before the bytes are copied. It takes no lock. */
PH_INLINE void ph_note_copy_source(const struct ph_space *space, const void *block, size_t size) {
    if (PH_UNLIKELY(space->backing))
        ph_note_source_pages(space, block, size);
}

/*
 * Starts a space that is new or has ended, with `slices` that the caller has mapped and none that
 * is restored. Nobody else uses it yet. After a failure it must still be ended.
 */
enum ph_map_result ph_backing_attach(struct ph_space *space, struct ph_backing *backing,
                                     uintptr_t base, ph_slice slices);

/* With every lock: forgets all blocks, in caches too, and unmaps the slices. */
void ph_backing_detach(struct ph_space *space);

/* These three need the lock of `abandoned_arena`, and slices that are foreign. */
void ph_restore_free(struct ph_space *space, ph_slice from, ph_slice to);
void ph_restore_large(struct ph_space *space, ph_slice first, ph_slice length, uint16_t offset,
                      enum ph_kind kind);
/* `words` has a bit for each live block, and at least one. */
void ph_restore_span(struct ph_arena *abandoned_arena, ph_slice first, size_t size_class,
                     const uint64_t *words);

/* Without the space's lock: restores some more runs, unless a free extent has room already. */
bool ph_restore_for_room(struct ph_space *space, struct ph_shape shape);
