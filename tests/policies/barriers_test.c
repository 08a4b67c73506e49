#include "policies/gc/barriers.h"
#include "tests/heap/support/isolate.h"

static const struct ph_latency_goal timing = {PH_MILLISECOND, 70};
static const struct ph_barrier_trial good = {.running_time = PH_SECOND,
                                             .paused = 200 * PH_MILLISECOND,
                                             .longest_pause = 10 * PH_MILLISECOND,
                                             .pause_without = 100 * PH_MILLISECOND};

static bool rests_after(struct ph_barrier_trial first, struct ph_barrier_trial second) {
    const struct ph_barrier_score merit =
        ph_barrier_score_update((struct ph_barrier_score){0}, timing, first);
    return ph_barrier_score_update(merit, timing, second).rest.left;
}

ISOLATED_TEST(one_long_pause_is_forgiven_and_two_in_a_row_are_not) {
    struct ph_barrier_trial bad = good;
    bad.longest_pause = bad.pause_without;
    assert_false(rests_after(good, good) || rests_after(good, bad) || rests_after(bad, good));
    assert_true(rests_after(bad, bad));
}

ISOLATED_TEST(only_a_major_cycle_answers_for_its_faults) {
    struct ph_barrier_trial faulty = good;
    faulty.dirty_pages = faulty.running_time / PH_COST_OF_A_DIRTY_PAGE / 2;
    assert_true(rests_after(good, faulty));
    faulty.is_minor = true;
    assert_false(rests_after(good, faulty));
}

ISOLATED_TEST(a_small_heap_is_better_stopped_than_stalled_for_as_long) {
    struct ph_barrier_trial small = good;
    small.longest_pause = small.paused = timing.pause;
    small.pause_without = 2 * timing.pause;
    assert_false(rests_after(good, small));
    small.paused = small.pause_without;
    assert_true(rests_after(good, small));
}

ISOLATED_TEST(rests_lengthen_up_to_a_bound_and_all_end) {
    struct ph_backoff rest = {0};
    size_t last = 0;
    for (int failures = 0; failures < 100; failures++) {
        ph_backoff_fail(&rest);
        size_t length = 0;
        for (; rest.left; length++)
            ph_backoff_count_down(&rest);
        assert_in_range(length, ph_min(last + 1, PH_MAX_BACKOFF), PH_MAX_BACKOFF);
        last = length;
        ph_backoff_count_down(&rest);
        assert_int_equal(rest.left, 0);
    }
}
