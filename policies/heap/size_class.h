/*
 * Size classes, and the span that each is carved from.
 *
 * Classes step by 16 bytes up to 256, and from there by an eighth of the last power of two:
 *
 *     16 32 ... 256 | 288 320 ... 512 | 576 640 ... 1024 | ... | 144K 160K ... 256K
 *
 * so a request's class is at most 15 bytes or an eighth larger. A span is the fewest slices that
 * leave no more than a sixteenth unused at the tail.
 *
 * A size that is a multiple of a power of two falls in a class that is a multiple of it too. Spans
 * start on slice boundaries, so that is all that aligned allocation needs.
 */
#pragma once

#include "policies/arithmetic.h"

enum {
    /* Address space is handed out in slices, each the size of the largest page that Linux uses. */
    PH_SLICE_SHIFT = 16,
    PH_SLICE_SIZE = 1 << PH_SLICE_SHIFT,

    PH_MIN_ALIGNMENT = 16,

    /* Class 0 is unused, so that a zero byte in a table names no class. */
    PH_CLASS_FIRST = 1,
    PH_CLASS_END = 97,
    PH_CLASS_MAX_SIZE = 256 * 1024,

    /* Sizes up to here find their class in a table of a few cache lines. */
    PH_CLASS_TABLE_MAX_SIZE = 4096,

    /* Enough that multiplying any offset in a span by the reciprocal divides it exactly. */
    PH_RECIPROCAL_SHIFT = 44,
};

/*
 * Tells with one multiplication whether a block starts at an offset in a span. The multiplier m is
 * just over 2^64 / size. Modulo 2^64, the offset of block i gives i times the small excess m *
 * size, and an offset within a block gives at least m. The bound is what the end of the last block
 * gives. Zeroes make a test that no offset passes.
 */
struct ph_start_test {
    uint64_t multiplier, bound;
};

static inline bool ph_passes_start_test(struct ph_start_test test, size_t offset) {
    return offset * test.multiplier < test.bound;
}

struct ph_class {
    uint64_t reciprocal; /* 2^PH_RECIPROCAL_SHIFT / size, rounded up */
    uint32_t size;
    uint16_t span_blocks;
    uint16_t span_slices;
    struct ph_start_test start_test;
};

#pragma GCC visibility push(hidden)
extern const struct ph_class ph_classes[PH_CLASS_END];
extern const uint8_t ph_class_table[PH_CLASS_TABLE_MAX_SIZE / PH_MIN_ALIGNMENT + 1];
#pragma GCC visibility pop

/* The class of a size above 128: eight for each power of two, told apart by the next three bits. */
#define PH_LOG2(value) (63 - __builtin_clzll(value))
#define PH_GEOMETRIC_CLASS(size) \
    ((size_t)(PH_LOG2((size)-1) - 7) * 8 + (((size)-1) >> (PH_LOG2((size)-1) - 3)) + 1)

/* Returns the smallest class that holds `size`, which is at most PH_CLASS_MAX_SIZE. */
static inline size_t ph_class_of(size_t size) {
    if (size <= PH_CLASS_TABLE_MAX_SIZE)
        return ph_class_table[(size + PH_MIN_ALIGNMENT - 1) / PH_MIN_ALIGNMENT];
    return PH_GEOMETRIC_CLASS(size);
}

/* Returns the index of the block that contains an offset in its span. */
static inline size_t ph_class_block_at(const struct ph_class *size_class, size_t offset) {
    return offset * size_class->reciprocal >> PH_RECIPROCAL_SHIFT;
}
