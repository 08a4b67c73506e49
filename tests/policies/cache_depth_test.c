#include "policies/heap/cache_depth.h"
#include "policies/heap/size_class.h"
#include "tests/heap/support/isolate.h"

static void check_depths(size_t size) {
    const size_t usual = ph_depth_default(size);
    const size_t most = ph_depth_max(size);
    assert_in_range(ph_depth_initial(size), 1, ph_min(usual, PH_INITIAL_DEPTH));
    assert_in_range(most, usual, UINT16_MAX);
    assert_int_equal(ph_depth_at_refill(ph_depth_initial(size), 0, size), usual);

    for (size_t depth = usual; depth <= most; depth++) {
        /* Deeper only if a permitted depth would have avoided the flush and the refill. */
        assert_int_equal(ph_depth_at_refill(depth, 0, size), depth);
        assert_in_range(ph_depth_at_refill(depth, 1, size), ph_min(depth + 1, most), most);
        assert_in_range(ph_depth_at_refill(depth, most, size), ph_min(depth + 1, most), most);
        assert_int_equal(ph_depth_at_refill(depth, 10 * most, size), depth);

        assert_int_equal(ph_depth_at_flush(depth, 1, size), depth);
        assert_int_equal(ph_depth_at_flush(depth, 10 * most, size), usual);
    }
}

ISOLATED_TEST(depths_of_every_class_move_as_stated_and_within_bounds) {
    for (size_t index = PH_CLASS_FIRST; index < PH_CLASS_END; index++)
        check_depths(ph_classes[index].size);
}

ISOLATED_TEST(a_batch_is_never_empty_and_always_fits) {
    for (size_t depth = 1; depth <= ph_depth_max(PH_MIN_ALIGNMENT); depth++) {
        assert_in_range(ph_depth_batch(depth, false), 1, ph_depth_batch(depth, true));
        assert_in_range(ph_depth_batch(depth, true), 1, depth);
    }
}

ISOLATED_TEST(misses_earn_a_budget_that_is_bounded_for_thread_and_process) {
    const size_t many = (size_t)1 << 40;
    const size_t most = ph_depth_growth_left(many, 0, 0, SIZE_MAX);
    assert_in_range(ph_depth_growth_left(0, 0, 0, SIZE_MAX), 1,
                    ph_depth_growth_left(1000, 0, 0, SIZE_MAX) - 1);
    assert_int_equal(ph_depth_growth_left(2 * many, 0, 0, SIZE_MAX), most);
    assert_int_equal(ph_depth_growth_left(many, most, most, SIZE_MAX), 0);

    const size_t last_resort = ph_depth_growth_left(many, 0, many, SIZE_MAX);
    assert_in_range(last_resort, 1, most / 8);
    assert_int_equal(ph_depth_growth_left(many, last_resort, many, SIZE_MAX), 0);
}

ISOLATED_TEST(a_limit_keeps_caches_small) {
    const size_t many = (size_t)1 << 40;
    assert_in_range(ph_depth_growth_left(many, 0, 0, 64 * PH_MIB), 1, 4 * PH_MIB);
    assert_true(ph_depth_is_cached(PH_MIN_ALIGNMENT, PH_MIB));
    assert_false(ph_depth_is_cached(PH_CLASS_MAX_SIZE, 64 * PH_MIB));
    assert_true(ph_depth_is_cached(PH_CLASS_MAX_SIZE, SIZE_MAX));
}
