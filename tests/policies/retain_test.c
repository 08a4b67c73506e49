#include "policies/heap/retain.h"
#include "tests/heap/support/isolate.h"

#define SWING (100 * PH_MIB)
#define AFTER_A_SPIKE (PH_RETAIN_MINIMUM + PH_RETAIN_BASE)
#define WHILE_BUSY (PH_RETAIN_MINIMUM + PH_RETAIN_WHILE_BUSY)

static struct ph_retain_history history;
static uint64_t now;

static void wait_for(uint64_t time, size_t live) {
    ph_retain_update(
        &history, now += time,
        (struct ph_retain_activity){.taken = live, .peak = ph_max(history.peak, live)});
}

/* The heap grows by `bytes` that it has had before, and releases them again. */
static void swing(size_t live, size_t bytes, int times) {
    while (times--) {
        const struct ph_retain_activity activity = {.refaulted_in_extents = bytes,
                                                    .taken = live,
                                                    .peak = live + bytes,
                                                    .greatest_fall = bytes};
        ph_retain_update(&history, now, activity);
        history.released += bytes;
    }
}

static struct ph_retain_situation situation_with(size_t live) {
    return (struct ph_retain_situation){
        .used_bytes = live, .fall = ph_excess(history.peak, live), .bound = PH_RETAIN_AUTOMATIC};
}

static struct ph_retain_budget budget_with(size_t live) {
    return ph_retain_budget(history.demand, situation_with(live));
}

ISOLATED_TEST(a_single_spike_leaves_the_base) {
    swing(0, SWING, 1);
    assert_int_equal(budget_with(0).total, AFTER_A_SPIKE);
}

ISOLATED_TEST(so_do_a_few_spikes_above_a_much_smaller_heap) {
    swing(SWING / 10, SWING, 2);
    assert_in_range(budget_with(SWING / 10).total, 0, WHILE_BUSY);
}

ISOLATED_TEST(a_heap_near_its_peak_is_trusted_with_more) {
    swing(0, SWING, 1);
    assert_int_equal(budget_with(SWING).total, WHILE_BUSY);
}

ISOLATED_TEST(only_a_swing_that_is_repeated_often_is_kept_and_then_lazily) {
    swing(0, SWING, 3);
    assert_in_range(budget_with(0).total, 0, WHILE_BUSY);
    swing(0, SWING, 1);
    assert_in_range(budget_with(0).total, SWING, 2 * SWING + WHILE_BUSY);
    assert_int_equal(budget_with(0).dirty, WHILE_BUSY);
}

ISOLATED_TEST(a_swing_that_is_repeated_slowly_is_not_kept) {
    for (int round = 0; round < 100; round++) {
        wait_for(2 * PH_SECOND, 0);
        swing(0, SWING, 1);
        assert_in_range(budget_with(0).total, 0, AFTER_A_SPIKE);
    }
}

ISOLATED_TEST(a_long_loop_does_not_pay_for_a_larger_spike) {
    swing(0, PH_MIB, 10000);
    swing(0, SWING, 1);
    assert_in_range(budget_with(0).total, 0, WHILE_BUSY);
}

ISOLATED_TEST(gaps_in_a_churning_heap_stay_only_if_they_are_refilled_and_while_it_is_large) {
    ph_retain_update(&history, now, (struct ph_retain_activity){.reused_in_arenas = 2 * SWING});
    struct ph_retain_situation unused = situation_with(SWING);
    unused.idle_in_arenas = SWING;
    assert_in_range(ph_retain_budget(history.demand, unused).dirty, 0, SWING / 2);

    history.released = SWING;
    ph_retain_update(&history, now, (struct ph_retain_activity){.refaulted_in_spans = SWING / 4});
    struct ph_retain_situation situation = situation_with(SWING);
    situation.idle_in_arenas = SWING;
    assert_in_range(ph_retain_budget(history.demand, situation).dirty, SWING, 2 * SWING);
    situation.used_bytes = 0;
    assert_int_equal(ph_retain_budget(history.demand, situation).dirty, WHILE_BUSY);
}

ISOLATED_TEST(pressure_leaves_no_dirty_memory_in_proportion_to_the_heap) {
    swing(10 * SWING, SWING, 10);
    struct ph_retain_situation situation = situation_with(10 * SWING);
    situation.idle_in_arenas = SWING;
    const size_t for_caches = ph_retain_for_caches(situation, SIZE_MAX);
    assert_true(ph_retain_budget(history.demand, situation).dirty > SWING);
    situation.is_pressed = true;
    assert_int_equal(ph_retain_budget(history.demand, situation).dirty, WHILE_BUSY);
    assert_in_range(ph_retain_for_caches(situation, SIZE_MAX), 0, for_caches / 10);
}

ISOLATED_TEST(ten_quiet_seconds_leave_next_to_nothing_however_often_the_clock_is_read) {
    swing(SWING, 100 * SWING, 100);
    const struct ph_retain_history start = history;
    for (uint64_t period = PH_MILLISECOND; period <= 10 * PH_SECOND; period *= 10) {
        history = start;
        for (now = 0; now < 10 * PH_SECOND;)
            wait_for(period, SWING);
        assert_in_range(budget_with(SWING).total, 0, 2 * PH_MIB);
    }
}

ISOLATED_TEST(a_clock_that_goes_back_changes_nothing) {
    wait_for(1000 * PH_SECOND, 0);
    swing(0, SWING, 10);
    const size_t before = budget_with(0).total;
    now = 0;
    wait_for(0, 0);
    assert_int_equal(budget_with(0).total, before);
}

ISOLATED_TEST(the_budget_keeps_to_its_bounds) {
    const size_t most = PH_RETAIN_DEFAULT_BOUND;
    swing(0, 10 * most, 10);
    struct ph_retain_situation situation = situation_with(0);
    assert_int_equal(ph_retain_budget(history.demand, situation).total, most);
    for (situation.bound = 4 * most; situation.bound; situation.bound /= 2) {
        const struct ph_retain_budget budget = ph_retain_budget(history.demand, situation);
        assert_int_equal(budget.total, situation.bound);
        assert_true(budget.dirty <= budget.total);
    }
    assert_int_equal(ph_retain_for_allowances(situation, SIZE_MAX), 0);
    assert_int_equal(ph_retain_for_caches(situation, 64 * PH_MIB), 2 * PH_MIB);
    assert_int_equal(ph_retain_bound(80 * most, PH_RETAIN_AUTOMATIC), 10 * most);
}

ISOLATED_TEST(a_span_is_worth_releasing_when_much_of_it_is_empty) {
    assert_false(ph_worth_releasing(0, 16));
    assert_false(ph_worth_releasing(1, 16));
    assert_true(ph_worth_releasing(15, 16));
    assert_true(ph_worth_releasing(16, 16));
}
