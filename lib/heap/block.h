/* Finds out what a block is from its address, for free, realloc and malloc_usable_size. */
#pragma once

#include "lib/heap/allocate.h"
#include "lib/heap/heap.h"
#include "lib/heap/space/backing.h"
#include "lib/heap/span/large.h"

struct ph_block_info {
    struct ph_heap_destination home;
    size_t size_class; /* 0 for a large block */
    size_t usable;
};

/* Takes no lock. Aborts if the tag is that of free memory, or no large block starts there. */
PH_INLINE struct ph_block_info ph_block_describe(struct ph_space *space, const void *block,
                                                 size_t tag) {
    if (ph_is_class(tag))
        return (struct ph_block_info){{space, PH_KIND_MANUAL, NULL}, tag, ph_classes[tag].size};
    const bool is_large = tag == PH_TAG_LARGE;
    if (!is_large && !ph_is_span(tag))
        ph_abort_not_live(block);
    const ph_slice first = is_large ? ph_large_run(space, block) : ph_span_first(space, block);
    const struct ph_run_info *run = ph_run_info(space, first);
    struct ph_heap_destination home = {space, run->kind, NULL};
    /* A managed span's owner is some thread. A large block has an owner only in a region. */
    if (tag != PH_TAG_MANAGED) {
        home.arena = atomic_load_explicit(&run->owner, memory_order_relaxed);
        if (!home.arena && !is_large)
            ph_abort_not_live(block);
    }
    const size_t size = is_large ? ph_large_size(space, first) : ph_span_class(run)->size;
    return (struct ph_block_info){home, is_large ? 0 : run->size_class,
                                  ph_unpadded(home.kind, size)};
}

/* As ph_block_describe, and also aborts if thread/check.h finds that a small block is not live. */
PH_INLINE struct ph_block_info ph_block_check(struct ph_space *space, const void *block,
                                              size_t tag) {
    const struct ph_block_info info = ph_block_describe(space, block, tag);
    if (info.size_class)
        ph_check_live(space, ph_cache_for(info.home), info.size_class, block);
    return info;
}
