/*
 * A UNIT is the part of a span that is merged as one: a quarter, a half or all of it. Its MASK has
 * a bit for each GRANULE of 16 bytes that a used block covers, so that classes need not match.
 */
#pragma once

#include "lib/heap/span/span.h"
#include "lib/os/vm/pagemap.h"

enum {
    PH_GRANULE = PH_MIN_ALIGNMENT,
    PH_MAX_MASK_WORDS = PH_SLICE_SIZE / PH_GRANULE / PH_WORD_BITS,
    PH_QUARTER_WORDS = PH_MAX_MASK_WORDS / PH_QUARTERS,
};

/* Spans that can be merged are one slice long. */
struct ph_unit {
    ph_slice slice;
    uint8_t first_quarter, quarters;
};

static inline size_t ph_unit_size(struct ph_unit unit) {
    return unit.quarters * (size_t)PH_QUARTER_SIZE;
}

static inline size_t ph_unit_words(struct ph_unit unit) {
    return unit.quarters * (size_t)PH_QUARTER_WORDS;
}

static inline size_t ph_unit_offset(struct ph_unit unit) {
    return unit.first_quarter * (size_t)PH_QUARTER_SIZE;
}

/* Returns the unit's bits of its span's `merged_quarters`. */
static inline uint8_t ph_unit_bits(struct ph_unit unit) {
    return (uint8_t)(ph_bits_below(unit.quarters) << unit.first_quarter);
}

/* Quarters are numbered through the whole space. */
static inline size_t ph_unit_first_quarter(struct ph_unit unit) {
    return (size_t)unit.slice * PH_QUARTERS + unit.first_quarter;
}

bool ph_quarter_is_merged(size_t quarter);

char *ph_unit_address(struct ph_unit unit);

static inline struct ph_range ph_unit_range(struct ph_unit unit) {
    const uintptr_t from = (uintptr_t)ph_unit_address(unit);
    return (struct ph_range){from, from + ph_unit_size(unit)};
}

/*
 * The next two are exact under every allocator lock. Without those they are safe on any slice of
 * the primary space, and give a hint.
 */

/* Whether a slice is a span that is worth merging, with some part still unmerged. */
bool ph_span_may_merge(ph_slice slice);

/* Fills ph_unit_words(unit) words. Returns false if the slice is not a span of small blocks. */
bool ph_unit_read_mask(struct ph_unit unit, uint64_t *mask);

/*
 * Whether merging would free the unit's `used_pages`. It would not free those that another process
 * holds too, and would have to fetch any that are swapped out, and remove guards.
 */
bool ph_unit_owns_pages(struct ph_unit unit, uint64_t used_pages, int pagemap);

/* Gives a unit anonymous pages with the mask's granules from `bytes`. False if it is unchanged. */
bool ph_unit_restore(struct ph_unit unit, const char *bytes, const uint64_t *mask);

static inline bool ph_masks_overlap(const uint64_t *first, const uint64_t *second, size_t words) {
    /* A unit has a multiple of eight words, and testing those together avoids most branches. */
    for (size_t line = 0; line < words; line += PH_LINE_WORDS) {
        uint64_t common = 0;
#pragma GCC unroll 8
        for (size_t word = 0; word < PH_LINE_WORDS; word++)
            common |= first[line + word] & second[line + word];
        if (common)
            return true;
    }
    return false;
}

static inline void ph_mask_add(uint64_t *to, const uint64_t *mask, size_t words) {
    for (size_t word = 0; word < words; word++)
        to[word] |= mask[word];
}

/* Returns a bit for each page on which the mask has a granule. */
uint64_t ph_mask_pages(const uint64_t *mask, size_t words);

/* Copies the granules of a mask. */
void ph_mask_copy(char *to, const char *from, const uint64_t *mask, size_t words);
