/* What the heap knows of a block that the program holds, and the steps that realloc is made of. */
#pragma once

#include "lib/heap/heap.h"
#include "lib/heap/managed.h"
#include "lib/heap/space/backing.h"
#include "lib/heap/span/large.h"

/* Of a block that has no class for a tag, and so has a record that says what it is. */
PH_INLINE const struct ph_run_info *ph_block_record(struct ph_space *space, const void *block,
                                                    size_t tag) {
    if (PH_LIKELY(tag == PH_TAG_MANAGED) || tag == PH_TAG_SAMPLED || tag == PH_TAG_REGION)
        return ph_span_at(space, block);
    if (tag != PH_TAG_LARGE)
        ph_abort_not_live(block);
    return ph_run_info(space, ph_large_run(space, block));
}

struct ph_description {
    enum ph_kind kind;
    size_t usable;
};

PH_INLINE struct ph_description ph_block_describe(struct ph_space *space, const void *block,
                                                  size_t tag) {
    if (ph_is_class(tag))
        return (struct ph_description){PH_KIND_ORDINARY, ph_classes[tag].size};
    const struct ph_run_info *record = ph_block_record(space, block, tag);
    const size_t size = tag == PH_TAG_LARGE ? ph_large_size(space, ph_slice_of(space, block))
                                            : ph_span_class(record)->size;
    return (struct ph_description){record->kind, ph_unpadded(record->kind, size)};
}

/* Aborts if check.h finds that a block of a span is not live. Does nothing for other tags. */
void ph_block_check(struct ph_space *space, const void *block, size_t tag);

static inline bool ph_is_read_only(const struct ph_space *space) {
    return space->backing->read_only;
}

/* An ordinary block in a given space, whatever malloc would do. */
void *ph_block_allocate(struct ph_space *space, size_t size, bool may_borrow);

/* For a block of any sort whose run has been restored. */
void ph_block_free(struct ph_space *space, void *block);
