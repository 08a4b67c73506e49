/* Other processes on the idle processors, on a clock that the test moves. */
#include "policies/gc/contention.h"
#include "tests/heap/support/isolate.h"

#define TICK (4 * PH_MILLISECOND)

struct machine {
    size_t idle, busy; /* the second are among the first */
    uint64_t now, lost;
    struct ph_contention crowding;
};

/* A worker on a busy processor tells of its loss a tick later. */
static size_t tick(struct machine *machine) {
    machine->now += TICK;
    machine->lost += TICK * ph_excess(machine->busy, machine->crowding.taken);
    machine->crowding =
        ph_contention_update(machine->crowding, machine->now, machine->lost, machine->idle);
    return machine->crowding.taken;
}

/* Returns the percentage of that time for which it had the number right. */
static size_t run_for(struct machine *machine, uint64_t time) {
    size_t right = 0;
    for (uint64_t passed = 0; passed < time; passed += TICK) {
        assert_in_range(tick(machine), 0, machine->idle);
        right += machine->crowding.taken == machine->busy;
    }
    return right * TICK * 100 / time;
}

ISOLATED_TEST(busy_processors_are_counted_and_seldom_tried_until_they_are_free) {
    for (size_t idle = 1; idle < 200; idle = 2 * idle + 1) {
        struct machine machine = {.idle = idle, .now = PH_SECOND};
        assert_int_equal(run_for(&machine, PH_SECOND), 100);
        machine.busy = (idle + 1) / 2;
        assert_in_range(run_for(&machine, 10 * PH_SECOND), 95, 99);
        machine.busy = 0;
        run_for(&machine, PH_SECOND);
        assert_int_equal(run_for(&machine, PH_SECOND), 100);
    }
}

ISOLATED_TEST(a_passing_task_costs_one_short_rest_whatever_came_before) {
    struct machine machine = {.idle = 1, .busy = 1, .now = PH_SECOND};
    run_for(&machine, 10 * PH_SECOND);
    for (int round = 0; round < 10; round++) {
        machine.busy = 0;
        run_for(&machine, PH_SECOND);
        machine.busy = 1;
        while (!tick(&machine))
            continue;
        machine.busy = 0;
        run_for(&machine, PH_CROWDING_REST);
        assert_int_equal(machine.crowding.taken, 0);
    }
}

ISOLATED_TEST(small_losses_do_not_add_up) {
    struct machine machine = {.idle = 1, .now = PH_SECOND};
    for (int round = 0; round < 1000; round++) {
        machine.lost += TICK / 3;
        assert_int_equal(tick(&machine), 0);
    }
}

ISOLATED_TEST(processors_that_the_program_itself_takes_are_not_counted) {
    struct machine machine = {.idle = 3, .busy = 3, .now = PH_SECOND};
    run_for(&machine, PH_SECOND);
    machine.idle = 0;
    assert_int_equal(tick(&machine), 0);
}
