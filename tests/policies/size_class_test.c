#include "policies/arithmetic.h"
#include "policies/heap/size_class.h"
#include "tests/heap/support/isolate.h"

static size_t span_bytes(const struct ph_class *size_class) {
    return (size_t)size_class->span_slices * PH_SLICE_SIZE;
}

ISOLATED_TEST(classes_rise_from_the_least_alignment_to_the_greatest_size) {
    assert_int_equal(ph_classes[0].size, 0);
    assert_int_equal(ph_classes[PH_CLASS_FIRST].size, PH_MIN_ALIGNMENT);
    assert_int_equal(ph_classes[PH_CLASS_END - 1].size, PH_CLASS_MAX_SIZE);
    for (size_t index = PH_CLASS_FIRST; index < PH_CLASS_END; index++) {
        assert_true(ph_classes[index].size > ph_classes[index - 1].size);
        assert_int_equal(ph_classes[index].size % PH_MIN_ALIGNMENT, 0);
    }
}

ISOLATED_TEST(every_size_gets_the_smallest_class_that_holds_it_and_wastes_little) {
    assert_int_equal(ph_class_of(0), PH_CLASS_FIRST);
    for (size_t size = 1; size <= PH_CLASS_MAX_SIZE; size++) {
        const size_t index = ph_class_of(size);
        assert_in_range(index, PH_CLASS_FIRST, PH_CLASS_END - 1);
        assert_in_range(size, ph_classes[index - 1].size + 1, ph_classes[index].size);
        assert_in_range(ph_classes[index].size - size, 0, ph_max(PH_MIN_ALIGNMENT - 1, size / 8));
    }
}

ISOLATED_TEST(a_multiple_of_a_power_of_two_gets_a_class_that_is_one_too) {
    for (size_t alignment = 1; alignment <= PH_CLASS_MAX_SIZE; alignment *= 2)
        for (size_t size = alignment; size <= PH_CLASS_MAX_SIZE; size += alignment)
            assert_int_equal(ph_classes[ph_class_of(size)].size % alignment, 0);
}

ISOLATED_TEST(a_span_is_the_fewest_slices_that_leave_a_sixteenth_unused) {
    for (size_t index = PH_CLASS_FIRST; index < PH_CLASS_END; index++) {
        const struct ph_class *size_class = &ph_classes[index];
        const size_t bytes = span_bytes(size_class);
        assert_int_equal(size_class->span_blocks, bytes / size_class->size);
        assert_in_range(bytes % size_class->size, 0, bytes / 16);
        for (size_t fewer = PH_SLICE_SIZE; fewer < bytes; fewer += PH_SLICE_SIZE)
            assert_true(fewer % size_class->size > fewer / 16);
        /* Its bitmap has room for a slice of the smallest blocks. */
        assert_in_range(size_class->span_blocks, 1, PH_SLICE_SIZE / PH_MIN_ALIGNMENT);
    }
}

ISOLATED_TEST(the_reciprocal_and_the_start_test_are_exact_for_every_offset_in_a_span) {
    for (size_t index = PH_CLASS_FIRST; index < PH_CLASS_END; index++) {
        const struct ph_class *size_class = &ph_classes[index];
        for (uint32_t offset = 0; offset <= span_bytes(size_class); offset++) {
            const bool is_start = offset % size_class->size == 0 &&
                                  offset / size_class->size < size_class->span_blocks;
            if (ph_class_block_at(size_class, offset) != offset / size_class->size ||
                ph_passes_start_test(size_class->start_test, offset) != is_start)
                fail_msg("offset %u among blocks of %u bytes", offset, size_class->size);
        }
    }
}
