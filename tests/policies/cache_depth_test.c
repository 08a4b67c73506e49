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

ISOLATED_TEST(the_allowed_depth_is_the_greatest_whose_charge_fits) {
    for (size_t index = PH_CLASS_FIRST; index < PH_CLASS_END; index++) {
        const size_t size = ph_classes[index].size, others = 100 * PH_KIB;
        for (size_t available = 0; available < 16 * PH_MIB; available += available + PH_KIB) {
            const size_t depth = ph_depth_allowed(size, others, available);
            assert_true(ph_depth_shared(others + ph_depth_charge(depth, size)) <= available);
            assert_true(ph_depth_shared(others + ph_depth_charge(depth + 1, size)) > available);
        }
        assert_int_equal(ph_depth_allowed(size, PH_MIB, 0), ph_depth_free(size));
        assert_true(ph_depth_charge(ph_depth_allowed(size, 0, SIZE_MAX / 2), size) <=
                    PH_MAX_CACHE_BYTES);
    }
}

ISOLATED_TEST(a_limit_keeps_caches_small) {
    assert_true(ph_depth_is_cached(PH_MIN_ALIGNMENT, PH_MIB));
    assert_false(ph_depth_is_cached(PH_CLASS_MAX_SIZE, 64 * PH_MIB));
    assert_true(ph_depth_is_cached(PH_CLASS_MAX_SIZE, SIZE_MAX));
}
