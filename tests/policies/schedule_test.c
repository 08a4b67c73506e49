#include "policies/gc/schedule.h"
#include "tests/heap/support/choices.h"
#include "tests/heap/support/isolate.h"

#define LIVE (1024 * PH_MIB)

/* The collector keeps its sizes to this. */
#define MOST (PTRDIFF_MAX / 4)

static size_t any_size(struct choices *choices) {
    return one_in(choices, 20) ? MOST : choose(choices, (size_t)1 << choose(choices, 45));
}

static struct ph_schedule usual_with(size_t lead) {
    return ph_schedule_concurrent(LIVE, LIVE, 2 * LIVE, lead, 0);
}

ISOLATED_TEST(the_stages_come_in_order_whatever_the_heap) {
    struct choices choices = {0};
    for (int round = 0; round < 100000; round++) {
        const size_t used = any_size(&choices), live = ph_min(any_size(&choices), used);
        const size_t earliest = any_size(&choices);
        const struct ph_schedule schedule =
            ph_schedule_concurrent(live, used, any_size(&choices), any_size(&choices), earliest);
        assert_true(schedule.start >= used && schedule.start >= earliest);
        assert_true(schedule.aim >= schedule.start && schedule.press > schedule.aim);
        /* Or the collector might never look while it is pressed. */
        assert_true(schedule.limit > schedule.press + PH_STEP_BYTES);
    }
}

ISOLATED_TEST(however_fast_the_program_the_limit_is_the_goal) {
    for (size_t lead = 0; lead < MOST; lead += 1 + lead / 2) {
        const struct ph_schedule schedule = usual_with(lead);
        assert_true(schedule.start > LIVE && schedule.limit <= 2 * LIVE);
    }
}

ISOLATED_TEST(a_cycle_starts_as_late_as_its_lead_allows) {
    for (size_t lead = 0; lead < LIVE / 2; lead += 1 + lead / 2)
        assert_int_equal(usual_with(lead).aim - usual_with(lead).start, lead);
}

ISOLATED_TEST(a_minimum_puts_off_the_whole_cycle_and_does_not_squeeze_it) {
    const struct ph_schedule free = usual_with(LIVE / 4);
    const struct ph_schedule late =
        ph_schedule_concurrent(LIVE, LIVE, 2 * LIVE, LIVE / 4, 3 * LIVE);
    assert_int_equal(late.start, 3 * LIVE);
    assert_int_equal(late.limit - late.start, free.limit - free.start);
}

ISOLATED_TEST(the_lead_has_a_margin_and_does_not_overflow) {
    assert_in_range(ph_runway(LIVE, PH_SECOND), LIVE + 1, 2 * LIVE);
    assert_in_range(ph_runway(LIVE, 0), 1, LIVE / 50);
    assert_int_equal(ph_runway(0, UINT64_MAX), 0);
    assert_int_equal(ph_runway(SIZE_MAX, UINT64_MAX), MOST);
}

ISOLATED_TEST(a_cycle_that_dragged_on_counts_only_so_far) {
    assert_true(ph_schedule_slowness(0, PH_SECOND) == 1 && ph_schedule_slowness(0, 0) == 1);
    assert_in_range(ph_schedule_slowness(2 * PH_SECOND, PH_SECOND) * 100, 199, 200);
    assert_in_range(ph_schedule_slowness(UINT64_MAX, PH_SECOND), 2, 10);
}

ISOLATED_TEST(a_hold_puts_off_a_stopped_cycle_by_a_little) {
    const struct ph_schedule schedule = ph_schedule_stop_the_world(LIVE, 2 * LIVE);
    assert_int_equal(schedule.start, 2 * LIVE);
    assert_in_range(schedule.press, 2 * LIVE + 1, 2 * LIVE + LIVE / 2);
    assert_int_equal(schedule.limit, schedule.press);
    assert_int_equal(ph_schedule_stop_the_world(0, SIZE_MAX - 1).limit, SIZE_MAX);
    assert_int_equal(ph_schedule_stop_the_world(LIVE, 0).limit, 0);
}

/* In thousandths of the way to the aim. The work goes at this percentage of the planned pace. */
static size_t first_time_behind(uint64_t pace) {
    const struct ph_schedule schedule = usual_with(LIVE / 2);
    size_t time = 0;
    while (!ph_schedule_is_behind(schedule,
                                  schedule.start + (schedule.aim - schedule.start) * time / 1000,
                                  time * PH_MILLISECOND * pace / 100, PH_SECOND))
        time++;
    return time;
}

ISOLATED_TEST(work_that_keeps_pace_is_left_alone_and_slower_work_is_helped_in_time) {
    assert_int_equal(first_time_behind(1000), 1000);
    assert_int_equal(first_time_behind(100), 1000);
    assert_in_range(first_time_behind(50), first_time_behind(0) + 1, 900);
    assert_in_range(first_time_behind(0), 1, 500);
}
