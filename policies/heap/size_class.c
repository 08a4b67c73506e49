/* The tables are constant expressions, so they cost nothing at start-up and are shared. */
#include "policies/heap/size_class.h"

#define TIMES_4(entry, n) entry(n), entry((n) + 1), entry((n) + 2), entry((n) + 3)
#define TIMES_16(entry, n) \
    TIMES_4(entry, n), TIMES_4(entry, (n) + 4), TIMES_4(entry, (n) + 8), TIMES_4(entry, (n) + 12)
#define TIMES_32(entry, n) TIMES_16(entry, n), TIMES_16(entry, (n) + 16)
#define TIMES_96(entry, n) TIMES_32(entry, n), TIMES_32(entry, (n) + 32), TIMES_32(entry, (n) + 64)

#define SIZE(size_class)                   \
    ((size_class) <= 8 ? 16 * (size_class) \
                       : (9 + ((size_class)-1) % 8) << (((size_class)-1) / 8 + 3))

#define FITS(size, slices) ((slices)*PH_SLICE_SIZE % (size) <= (slices)*PH_SLICE_SIZE / 16)
#define FIRST_FIT(size, n, otherwise) \
    (FITS(size, n) ? (n) : FITS(size, (n) + 1) ? (n) + 1 : (otherwise))
#define SLICES(size)   \
    FIRST_FIT(size, 1, \
              FIRST_FIT(size, 3, FIRST_FIT(size, 5, FIRST_FIT(size, 7, FIRST_FIT(size, 9, 11)))))

#define BLOCKS(size) (SLICES(size) * PH_SLICE_SIZE / (size))
#define MULTIPLIER(size) (UINT64_MAX / (size) + 2)
#define BOUND(size) (MULTIPLIER(size) * (size)*BLOCKS(size))

#define CLASS(size_class)                                                                \
    {                                                                                    \
        .reciprocal = ((UINT64_C(1) << PH_RECIPROCAL_SHIFT) - 1) / SIZE(size_class) + 1, \
        .size = SIZE(size_class), .span_blocks = BLOCKS(SIZE(size_class)),               \
        .start_test = {MULTIPLIER(SIZE(size_class)), BOUND(SIZE(size_class))},           \
        .span_slices = SLICES(SIZE(size_class)),                                         \
    }

const struct ph_class ph_classes[PH_CLASS_END] = {{0}, TIMES_96(CLASS, PH_CLASS_FIRST)};

#define LINEAR_CLASS_OF(units) (units)
#define CLASS_OF(units) PH_GEOMETRIC_CLASS((size_t)(units)*PH_MIN_ALIGNMENT)

/* Size 0 takes the first class, so that it too gets a block of its own. */
const uint8_t ph_class_table[] = {
    PH_CLASS_FIRST,         TIMES_16(LINEAR_CLASS_OF, 1), TIMES_16(CLASS_OF, 17),
    TIMES_32(CLASS_OF, 33), TIMES_96(CLASS_OF, 65),       TIMES_96(CLASS_OF, 161),
};
