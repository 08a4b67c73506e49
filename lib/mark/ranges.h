/* Sets of addresses: vectors of ranges, and the ranges of a space's slices that have some tags. */
#pragma once

#include "lib/heap/space/space.h"
#include "lib/os/core/vector.h"
#include "lib/os/vm/maps.h"

/* Appends a range unless it is empty. False if memory has run out. */
bool ph_ranges_add(ph_range_vector *ranges, struct ph_range range);

/* Sorts the ranges, and joins those that overlap or touch. */
void ph_ranges_normalize(ph_range_vector *ranges);

/*
 * Returns the lowest part of `within` that none of the normalized ranges covers. If there is no
 * such part, returns an empty range at the end of `within`.
 */
struct ph_range ph_ranges_first_gap(const ph_range_vector *ranges, struct ph_range within);

/* Appends all such parts to another vector. False if memory has run out. */
bool ph_ranges_add_gaps(ph_range_vector *gaps, const ph_range_vector *ranges,
                        struct ph_range within);

/* Returns the mapping that has an address, or else the next one, or NULL. */
const struct ph_mapping *ph_mapping_from(const ph_mapping_vector *mappings, uintptr_t address);

/* Whether a slice with this tag is part of a span or a large block. */
static inline bool ph_is_taken(size_t tag) {
    return tag != PH_TAG_UNKNOWN && tag < PH_TAG_BUSY;
}

struct ph_slice_range {
    size_t from, to;
};

/* Advances `slices`, which starts zeroed, to the next consecutive slices with wanted tags. */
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
