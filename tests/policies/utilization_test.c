/* The sharing of time, on a clock that the test moves. */
#include "policies/gc/rounds.h"
#include "policies/gc/utilization.h"
#include "tests/heap/support/choices.h"
#include "tests/heap/support/isolate.h"

enum { STALLS = 1000 };

static const struct ph_latency_goal defaults = {PH_MILLISECOND, 70};
static struct ph_stall stalls[STALLS];

static struct ph_latency_goal any_goal(struct choices *choices) {
    const uint64_t most = 10 * PH_MICROSECOND << choose(choices, 20);
    return (struct ph_latency_goal){10 * PH_MICROSECOND + choose(choices, most),
                                    1 + choose(choices, 99)};
}

/* Of the window that ends with a stall. They come in order of their ends, and may overlap. */
static uint64_t lost_in_window(size_t last) {
    const uint64_t horizon = ph_excess(stalls[last].end, PH_UTILIZATION_WINDOW);
    uint64_t lost = 0;
    for (size_t index = last + 1; index-- > 0 && stalls[index].end > horizon;) {
        const uint64_t from = ph_max(stalls[index].start, index ? stalls[index - 1].end : 0);
        lost += stalls[index].end - ph_max(from, horizon);
    }
    return lost;
}

/* A collector that takes all that it may. Returns its share in thousandths. */
static uint64_t stall_greedily(struct ph_latency_goal goal, struct choices *choices) {
    uint64_t allowed = PH_SECOND, total = 0;
    for (size_t index = 0; index < STALLS; index++) {
        const uint64_t start =
            allowed + (choices && one_in(choices, 9) ? choose(choices, PH_UTILIZATION_WINDOW) : 0);
        const uint64_t length = choices ? 1 + choose(choices, ph_quantum(goal)) : ph_quantum(goal);
        stalls[index] = (struct ph_stall){start, start + length};
        allowed = ph_next_assist_time(goal, allowed, start, start + length);
        assert_true(allowed >= start + length);
        total += length;
    }
    return total * 1000 / (allowed - PH_SECOND);
}

ISOLATED_TEST(the_program_keeps_its_share_of_every_window) {
    struct choices choices = {0};
    for (int round = 0; round < 300; round++) {
        const struct ph_latency_goal goal = any_goal(&choices);
        stall_greedily(goal, round % 2 ? &choices : NULL);
        for (size_t index = 0; index < STALLS; index++)
            assert_true(lost_in_window(index) * 100 <=
                        (100 - goal.utilization_percent) * PH_UTILIZATION_WINDOW);
    }
}

ISOLATED_TEST(the_collector_gets_its_budget) {
    struct choices choices = {0};
    for (int round = 0; round < 300; round++) {
        const struct ph_latency_goal goal = any_goal(&choices);
        const uint64_t budget = ph_assist_budget(goal) * 1000 / PH_UTILIZATION_WINDOW;
        assert_in_range(stall_greedily(goal, NULL), budget - 1, budget + 1);
    }
}

ISOLATED_TEST(no_quantum_passes_the_target_unless_that_is_too_short_for_one) {
    struct choices choices = {0};
    for (int round = 0; round < 10000; round++) {
        const struct ph_latency_goal goal = any_goal(&choices);
        const uint64_t most = ph_max(goal.pause, PH_MIN_QUANTUM);
        assert_in_range(ph_quantum(goal), PH_MIN_QUANTUM, most);
        assert_in_range(ph_max_assist_time(goal), ph_quantum(goal), most);
    }
}

ISOLATED_TEST(a_stall_that_came_early_delays_the_next_assist_but_debts_are_soon_forgotten) {
    const uint64_t now = PH_SECOND, length = 100 * PH_MICROSECOND;
    uint64_t allowed = ph_next_assist_time(defaults, 0, now, now + length);
    assert_true(ph_next_assist_time(defaults, allowed, now + length, now + 2 * length) >
                allowed + length);
    for (uint64_t start = now; start < 2 * now; start += length)
        allowed = ph_next_assist_time(defaults, allowed, start, start + length);
    assert_in_range(allowed, 2 * now, 2 * now + PH_UTILIZATION_WINDOW);
    assert_in_range(ph_next_assist_time(defaults, 0, now, 100 * now), 100 * now,
                    100 * now + PH_UTILIZATION_WINDOW);
}

ISOLATED_TEST(a_long_pause_is_followed_by_a_delay_of_under_a_window) {
    for (uint64_t end = PH_SECOND + defaults.pause; end < 2 * PH_SECOND; end += PH_MILLISECOND)
        assert_in_range(ph_next_assist_time(defaults, 0, PH_SECOND, end),
                        end + PH_UTILIZATION_WINDOW / 2, end + PH_UTILIZATION_WINDOW);
}

ISOLATED_TEST(a_pause_always_has_some_time_to_mark) {
    const uint64_t target = PH_MILLISECOND;
    for (uint64_t spent = 0; spent < 100 * target; spent += 1 + spent / 8) {
        const uint64_t time = ph_time_to_mark(target, spent);
        assert_in_range(time, target / 10, ph_max(target, spent));
        assert_true(spent > target / 2 || spent + time <= target);
    }
}

ISOLATED_TEST(a_processor_is_idle_only_if_the_program_leaves_it_alone) {
    assert_int_equal(ph_idle_processors(1, 0, PH_SECOND), 0);
    assert_int_equal(ph_idle_processors(4, 0, PH_SECOND), 3);
    assert_int_equal(ph_idle_processors(4, PH_SECOND + PH_MILLISECOND, PH_SECOND), 3);
    assert_int_equal(ph_idle_processors(4, 2 * PH_SECOND - PH_MILLISECOND, PH_SECOND), 2);
    assert_int_equal(ph_idle_processors(4, 9 * PH_SECOND, PH_SECOND), 0);
    assert_int_equal(ph_idle_processors(4, PH_SECOND, 0), 0);
}

ISOLATED_TEST(a_processor_is_contended_if_its_worker_loses_half_of_its_time) {
    assert_int_equal(ph_contended_processors(0, 0), 0);
    assert_int_equal(ph_contended_processors(PH_SECOND / 3, PH_SECOND), 0);
    assert_int_equal(ph_contended_processors(PH_SECOND / 2, PH_SECOND), 1);
    assert_int_equal(ph_contended_processors(63 * PH_SECOND, PH_SECOND), 63);
}

ISOLATED_TEST(work_takes_as_long_as_its_share_of_the_processors_allows) {
    assert_int_equal(ph_marking_duration(defaults, PH_SECOND, 4, 2), PH_SECOND / 2);
    const uint64_t alone = ph_marking_duration(defaults, PH_SECOND, 1, 0);
    assert_in_range(alone * stall_greedily(defaults, NULL) / 1000, PH_SECOND / 100 * 98,
                    PH_SECOND / 100 * 102);
    assert_in_range(ph_marking_duration(defaults, PH_SECOND, 2, 0), alone / 2 - 9, alone / 2 + 9);
}

/* Threads that wait for one another report stalls that overlap. */
static void compare_with_every_stall(uint64_t spacing, bool must_be_exact) {
    struct choices choices = {.seed = spacing};
    struct ph_recent_stalls recent = {0};
    uint64_t now = 0;
    for (size_t index = 0; index < STALLS; index++) {
        now +=
            spacing + choose(&choices, one_in(&choices, 400) ? 3 * PH_UTILIZATION_WINDOW : spacing);
        const uint64_t length =
            choose(&choices, one_in(&choices, 20) ? 3 * PH_UTILIZATION_WINDOW : spacing);
        stalls[index] = (struct ph_stall){ph_excess(now, length), now};
        const uint64_t exact = lost_in_window(index);
        assert_in_range(ph_stalls_add(&recent, stalls[index]), exact,
                        must_be_exact ? exact : PH_UTILIZATION_WINDOW);
    }
}

ISOLATED_TEST(the_time_lost_in_a_window_is_exact) {
    for (uint64_t spacing = 100 * PH_MICROSECOND; spacing < 2 * PH_UTILIZATION_WINDOW;
         spacing += spacing / 4)
        compare_with_every_stall(spacing, true);
}

ISOLATED_TEST(with_too_many_stalls_to_remember_it_is_never_understated) {
    for (uint64_t spacing = 100; spacing < 100 * PH_MICROSECOND; spacing += spacing / 4)
        compare_with_every_stall(spacing, false);
}
