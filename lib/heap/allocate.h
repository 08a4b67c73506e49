/*
 * What a cache cannot do, for blocks of any space and kind. Sizes include any padding. An
 * allocation that fails has first given up all that the heap could spare, and returns NULL with
 * errno ENOMEM.
 */
#pragma once

#include "lib/heap/thread/thread.h"

/* The alignment says which larger classes may lend the block (cache.h). */
void *ph_supply_refill(struct ph_space *space, enum ph_kind kind, size_t size_class,
                       size_t alignment);

PH_INLINE void *ph_supply_in_class(struct ph_space *space, enum ph_kind kind, size_t size_class,
                                   size_t alignment) {
    void *block =
        space == &ph_ordinary_space ? ph_cache_take(ph_thread_caches[kind], size_class) : NULL;
    return PH_LIKELY(block) ? block : ph_supply_refill(space, kind, size_class, alignment);
}

/* Likewise a block whose first `size` bytes are zero. */
void *ph_supply_zeroed(struct ph_space *space, enum ph_kind kind, size_t size_class,
                       size_t alignment, size_t size);

void *ph_supply_large(struct ph_space *space, enum ph_kind kind, size_t size, size_t alignment,
                      bool zeroed);
void *ph_supply_resize_large(struct ph_space *space, enum ph_kind kind, void *block, size_t size);

/* For a block that ph_check_free has passed and this thread's cache has refused. */
void ph_supply_free(struct ph_space *space, enum ph_kind kind, size_t size_class, void *block);
void ph_supply_free_large(struct ph_space *space, void *block);

/* What has been done for one request. It starts zeroed. */
struct ph_relief {
    size_t count;
    uint64_t reclaimed;
};

/* After a failure: gives up all that is kept for speed. False if that cannot help this size. */
bool ph_supply_relieve(struct ph_space *space, struct ph_relief *relief, size_t size);

/* Ends an allocation's slow path, with no lock. Returns the block, which is NULL after a failure.
 */
void *ph_supply_conclude(struct ph_space *space, void *block);

/* Whether a request needs a large block; and if it does not, its class. */
static inline bool ph_is_large(size_t size, size_t alignment) {
    return alignment > PH_SLICE_SIZE || size > PH_CLASS_MAX_SIZE;
}

static inline size_t ph_class_of_aligned(size_t size, size_t alignment) {
    return ph_class_of(ph_round_up(ph_max(size, 1), alignment));
}
