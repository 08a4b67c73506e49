/* Stretches of a space's slices whose tags are in some set. */
#pragma once

#include "lib/heap/space/space.h"
#include "lib/os/core/metadata.h"

/* In a span or a large block. */
static inline bool ph_is_taken(size_t tag) {
    return tag != PH_TAG_FOREIGN && tag < PH_TAG_BUSY;
}

struct ph_slice_range {
    size_t from, to;
};

/* Moves on to the next stretch. It starts zeroed. */
PH_INLINE bool ph_next_slice_range(const struct ph_space *space, bool (*is_wanted)(size_t tag),
                                   struct ph_slice_range *slices) {
    const size_t count = ph_slice_count(space);
    const uint8_t *tags = ph_tags(space);
    size_t slice = slices->to;
    while (slice < count && !is_wanted(tags[slice]))
        slice++;
    slices->from = slice;
    while (slice < count && is_wanted(tags[slice]))
        slice++;
    slices->to = slice;
    return slices->from < slices->to;
}

static inline struct ph_range ph_addresses_of(const struct ph_space *space,
                                              struct ph_slice_range slices) {
    return (struct ph_range){(uintptr_t)ph_slice_address(space, slices.from),
                             (uintptr_t)ph_slice_address(space, slices.to)};
}
