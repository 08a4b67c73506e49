#include "policies/heap/retain.h"
#include "tests/heap/support/isolate.h"

#define BOUND PH_RETAIN_DEFAULT_BOUND
#define SWING (100 * PH_MIB)

static struct ph_retain_history history;
static uint64_t now = 1000 * PH_SECOND;

static void after(uint64_t time, struct ph_retain_demand since) {
    ph_retain_update(&history, now += time, since, 0, BOUND);
}

static size_t above_base(size_t live_bytes) {
    return ph_retain_budget(history.demand, live_bytes, BOUND) - PH_RETAIN_BASE;
}

static void refault_after(uint64_t time, size_t released, size_t refaulted) {
    after(0, (struct ph_retain_demand){0});
    history.released += released;
    after(time, (struct ph_retain_demand){.refaulted = refaulted});
}

ISOLATED_TEST(a_single_spike_leaves_the_budget_at_its_base) {
    refault_after(PH_MILLISECOND, SWING, 0);
    assert_int_equal(above_base(0), 0);
}

ISOLATED_TEST(memory_faulted_back_soon_enlarges_the_budget) {
    refault_after(PH_MILLISECOND, SWING, SWING);
    assert_in_range(above_base(0), SWING * 9 / 10, SWING);
}

ISOLATED_TEST(memory_faulted_back_much_later_does_not) {
    refault_after(20 * PH_SECOND, SWING, SWING);
    assert_in_range(above_base(0), 0, SWING / 100);
}

ISOLATED_TEST(a_release_counts_toward_demand_only_once) {
    refault_after(0, SWING, 2 * SWING);
    refault_after(0, 0, SWING);
    assert_int_equal(above_base(0), SWING);
}

ISOLATED_TEST(reuse_counts_only_up_to_the_live_size) {
    after(0, (struct ph_retain_demand){.reused = SWING});
    assert_int_equal(above_base(2 * SWING), SWING);
    assert_int_equal(above_base(SWING / 10), SWING / 10);
    assert_int_equal(above_base(0), 0);
}

ISOLATED_TEST(demand_decays_steadily_however_often_the_clock_is_read) {
    refault_after(0, SWING, SWING);
    after(0, (struct ph_retain_demand){.reused = SWING});
    struct ph_retain_history seldom = history;
    for (int step = 0; step < 10000; step++) {
        const size_t before = above_base(SWING);
        after(PH_MILLISECOND, (struct ph_retain_demand){0});
        assert_in_range(above_base(SWING), before * 9 / 10, before);
    }
    ph_retain_update(&seldom, now, (struct ph_retain_demand){0}, 0, BOUND);
    assert_memory_equal(&seldom.demand, &history.demand, sizeof seldom.demand);
    assert_in_range(history.demand.reused, 1, SWING - 1);
    assert_in_range(history.demand.refaulted, 1, SWING - 1);

    after(600 * PH_SECOND, (struct ph_retain_demand){0});
    assert_int_equal(history.demand.reused + history.demand.refaulted, 0);
}

ISOLATED_TEST(a_clock_that_goes_back_changes_nothing) {
    refault_after(0, SWING, SWING);
    ph_retain_update(&history, 0, (struct ph_retain_demand){0}, 0, BOUND);
    after(0, (struct ph_retain_demand){0});
    assert_int_equal(above_base(0), SWING);
}

ISOLATED_TEST(the_budget_keeps_to_its_bound) {
    refault_after(0, 10 * BOUND, 10 * BOUND);
    assert_int_equal(history.demand.refaulted, BOUND);
    for (size_t bound = BOUND; bound; bound /= 2)
        assert_int_equal(
            ph_retain_budget(history.demand, SWING, bound) + ph_retain_for_spans(bound), bound);
    assert_int_equal(ph_retain_budget(history.demand, SWING, 0), 0);

    assert_int_equal(ph_retain_bound(0, PH_RETAIN_AUTOMATIC), BOUND);
    assert_int_equal(ph_retain_bound(80 * BOUND, PH_RETAIN_AUTOMATIC), 10 * BOUND);
    assert_int_equal(ph_retain_bound(80 * BOUND, PH_MIB), PH_MIB);
}

ISOLATED_TEST(only_a_swing_passes_the_automatic_bound_and_only_so_far) {
    const struct ph_retain_demand since = {10 * BOUND, 10 * BOUND};
    const size_t most = BOUND - ph_retain_for_spans(BOUND);
    ph_retain_update(&history, now, since, 2 * BOUND, PH_RETAIN_AUTOMATIC);
    assert_int_equal(ph_retain_budget(history.demand, 2 * BOUND, PH_RETAIN_AUTOMATIC), most);

    history.released += 10 * BOUND;
    ph_retain_update(&history, now, since, 2 * BOUND, PH_RETAIN_AUTOMATIC);
    assert_int_equal(ph_retain_budget(history.demand, 2 * BOUND, PH_RETAIN_AUTOMATIC),
                     most + PH_RETAIN_MAX_REFAULTED);
}

ISOLATED_TEST(the_automatic_bound_holds_at_once_after_a_larger_one) {
    const struct ph_retain_demand demand = {100 * BOUND, 100 * BOUND};
    assert_in_range(ph_retain_budget(demand, 0, PH_RETAIN_AUTOMATIC), BOUND,
                    BOUND + PH_RETAIN_MAX_REFAULTED);
}

ISOLATED_TEST(a_span_is_worth_releasing_when_much_of_it_is_empty) {
    assert_false(ph_worth_releasing(0, 16));
    assert_false(ph_worth_releasing(1, 16));
    assert_true(ph_worth_releasing(15, 16));
    assert_true(ph_worth_releasing(16, 16));
}
