#include "policies/heap/resize.h"
#include "tests/heap/support/isolate.h"

static size_t usable_for(size_t size) {
    return size <= PH_CLASS_MAX_SIZE ? ph_classes[ph_class_of(size)].size : size;
}

ISOLATED_TEST(a_block_that_creeps_up_is_copied_a_linear_amount) {
    size_t copied = 0;
    for (size_t usable = PH_MIN_ALIGNMENT; usable < (size_t)1 << 44;) {
        copied += usable;
        const size_t room = ph_resize_capacity(usable, usable + 1);
        assert_in_range(room, usable + 1, 2 * usable);
        usable = usable_for(room);
        assert_in_range(copied, 0, 8 * usable);
    }
}

ISOLATED_TEST(a_block_that_leaps_gets_no_headroom) {
    assert_int_equal(ph_resize_capacity(PH_KIB, PH_MIB), PH_MIB);
    assert_int_equal(ph_resize_capacity(PH_MIB, SIZE_MAX), SIZE_MAX);
}

ISOLATED_TEST(a_block_stays_for_the_size_that_it_was_given_for) {
    for (size_t size = 1; size <= PH_CLASS_MAX_SIZE; size++)
        assert_true(ph_resize_stays(usable_for(size), size));
    for (size_t index = PH_CLASS_FIRST; index < PH_CLASS_END; index++) {
        const size_t size = ph_classes[index].size + 1;
        assert_true(ph_resize_stays(usable_for(ph_resize_capacity(size - 1, size)), size));
    }
}

ISOLATED_TEST(a_block_that_shrinks_far_does_not_stay) {
    for (size_t usable = 256; usable <= PH_CLASS_MAX_SIZE; usable *= 2)
        assert_false(ph_resize_stays(usable, usable / 4));
}

ISOLATED_TEST(only_large_blocks_are_remapped_and_never_more_than_a_few_thousand) {
    assert_false(ph_resize_remaps(PH_SLICE_SIZE, false, 0));
    assert_true(ph_resize_remaps(1024 * PH_MIB, true, 0));
    for (size_t bytes = PH_SLICE_SIZE; bytes <= 1024 * PH_MIB; bytes *= 2) {
        assert_true(ph_resize_remaps(bytes, false, 0) >= ph_resize_remaps(bytes, true, 0));
        assert_false(ph_resize_remaps(bytes, false, 10000 * bytes));
        assert_false(ph_deserves_mapping(bytes, 0, 10000 * bytes));
    }
}
