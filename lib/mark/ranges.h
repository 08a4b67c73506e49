/* Sets of addresses, kept as a buffer of struct ph_range. */
#pragma once

#include "lib/os/core/metadata.h"

static inline size_t ph_ranges_count(const struct ph_buffer *ranges) {
    return ranges->length / sizeof(struct ph_range);
}

static inline struct ph_range *ph_ranges_of(const struct ph_buffer *ranges) {
    return ranges->area.data;
}

/* Adds a range at the end, unless it is empty. False if memory has run out. */
bool ph_ranges_add(struct ph_buffer *ranges, struct ph_range range);

/* Puts the ranges in ascending order, and joins those that overlap or touch. */
void ph_ranges_normalize(struct ph_buffer *ranges);

/* Of tidy ranges: the lowest stretch of `within` that is in none. If empty, it is at the end. */
struct ph_range ph_ranges_first_gap(const struct ph_buffer *ranges, struct ph_range within);

static inline bool ph_ranges_contain(const struct ph_buffer *ranges, struct ph_range range) {
    return ph_ranges_first_gap(ranges, range).from == range.to;
}
