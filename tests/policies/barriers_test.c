#include "policies/gc/cycle_plan.h"
#include "tests/heap/support/isolate.h"

#define HEADROOM (16 * PH_MIB)

static const struct ph_latency_goal goal = {PH_MILLISECOND, 70};

ISOLATED_TEST(one_pause_suffices_if_it_meets_the_target) {
    assert_true(ph_one_pause_suffices(goal, goal.pause, 0, HEADROOM));
    assert_false(ph_one_pause_suffices(goal, goal.pause + 1, 0, HEADROOM));
}

ISOLATED_TEST(allocation_that_outruns_the_marker_justifies_one_pause_only_in_a_small_heap) {
    const uint64_t small = PH_SMALL_HEAP_PAUSES * goal.pause;
    assert_true(ph_one_pause_suffices(goal, small, 3 * HEADROOM, HEADROOM));
    assert_false(ph_one_pause_suffices(goal, small, HEADROOM, HEADROOM));
    assert_false(ph_one_pause_suffices(goal, small + 1, SIZE_MAX, HEADROOM));
}

ISOLATED_TEST(a_small_heap_is_better_stopped_than_stalled_for_as_long) {
    assert_false(ph_barrier_was_futile(goal, goal.pause, 2 * goal.pause));
    assert_true(ph_barrier_was_futile(goal, 2 * goal.pause, 2 * goal.pause));
    assert_false(ph_barrier_was_futile(goal, PH_SECOND, 100 * goal.pause));
}

ISOLATED_TEST(faults_may_take_the_time_that_the_program_gives_up_and_no_more) {
    assert_true(ph_faults_are_affordable(goal, 300 * PH_MILLISECOND, PH_SECOND));
    assert_false(ph_faults_are_affordable(goal, 301 * PH_MILLISECOND, PH_SECOND));
    assert_true(ph_faults_are_affordable(goal, 0, 0));
}

ISOLATED_TEST(backoffs_lengthen_up_to_a_bound_and_all_end) {
    struct ph_backoff backoff = {0};
    size_t last = 0;
    for (int failures = 0; failures < 100; failures++) {
        ph_backoff_fail(&backoff);
        size_t length = 0;
        for (; backoff.cycles_left; length++)
            ph_backoff_count_down(&backoff);
        assert_in_range(length, ph_min(last + 1, PH_MAX_BACKOFF), PH_MAX_BACKOFF);
        last = length;
        ph_backoff_count_down(&backoff);
        assert_int_equal(backoff.cycles_left, 0);
    }
}
