/* The choice of each cycle's plan, from costs that the test makes up. */
#include "lib/gc/planner.h"
#include "tests/heap/support/isolate.h"

#define LIVE (256 * PH_MIB)
#define MAJOR_WORK (100 * PH_MILLISECOND)
#define FAULT_COST PH_MICROSECOND

enum { CYCLES = 1000 };

/* Each test runs in a process of its own, and so has its own planner. */
static struct ph_planner *planner(void) {
    static struct ph_planner state;
    if (!state.work_per_byte)
        ph_planner_init(&state);
    return &state;
}

/* What a program's cycles cost. */
struct program {
    size_t live_bytes, dirty_pages;
    uint64_t major_work;
    unsigned failing; /* a bit for each barrier */
    bool misses_deadlines;
};

static const struct program quiet = {LIVE, 100, MAJOR_WORK, 0, false};

struct tally {
    size_t minors, missed_deadlines, tries[PH_BARRIERS], cycles[PH_BARRIERS];
};

static struct ph_heap_state heap_of(struct program program) {
    return (struct ph_heap_state){program.live_bytes, 2 * program.live_bytes, 0};
}

static struct tally run_for(struct program program, size_t cycles) {
    const struct ph_heap_state heap = heap_of(program);
    struct tally tally = {0};
    for (size_t done = 0; done < cycles;) {
        const struct ph_cycle_plan plan = ph_planner_plan(planner(), PH_CAUSE_GROWTH, heap);
        assert_true(!plan.is_minor || plan.barrier == PH_BARRIER_DIRTY_PAGES);
        tally.tries[plan.barrier]++;
        if (program.failing >> plan.barrier & 1) {
            ph_planner_note_failure(planner(), plan.barrier);
            continue;
        }
        if (plan.has_deadline && program.misses_deadlines) {
            ph_planner_note_missed_deadline(planner());
            tally.missed_deadlines++;
            continue;
        }
        /* A major cycle has only the faults of its own marking. */
        const size_t faults = program.dirty_pages / (plan.is_minor ? 1 : 100);
        const uint64_t work = program.major_work / (plan.is_minor ? 20 : 1);
        const struct ph_cycle_costs costs = {
            .is_minor = plan.is_minor,
            .live_bytes = program.live_bytes,
            .freed_bytes = program.live_bytes / 2,
            .work = work,
            .fault_time = faults * FAULT_COST,
        };
        ph_planner_learn(planner(), &plan, costs, heap);
        tally.minors += plan.is_minor;
        tally.cycles[plan.barrier]++;
        done++;
    }
    return tally;
}

static struct tally run(struct program program) {
    return run_for(program, CYCLES);
}

static struct program write_heavy(void) {
    struct program program = quiet;
    program.dirty_pages = 10 * LIVE / 4096;
    return program;
}

ISOLATED_TEST(generations_switch_off_while_faults_cost_more_than_they_save) {
    assert_in_range(run(quiet).minors, CYCLES * 8 / 10, CYCLES - CYCLES / 100);
    assert_in_range(run(write_heavy()).minors, 1, CYCLES / 20);
    assert_in_range(run(quiet).minors, CYCLES * 7 / 10, CYCLES);
}

ISOLATED_TEST(generations_stay_as_they_are_set) {
    ph_options.gc_generations = PH_GENERATIONS_ON;
    assert_in_range(run(write_heavy()).minors, CYCLES * 8 / 10, CYCLES);
    ph_options.gc_generations = PH_GENERATIONS_OFF;
    assert_int_equal(run(quiet).minors, 0);
}

ISOLATED_TEST(a_cycle_that_must_free_everything_is_major) {
    ph_options.gc_barrier = PH_BARRIER_DIRTY_PAGES;
    run_for(quiet, 1);
    const struct ph_heap_state heap = heap_of(quiet);
    assert_true(ph_planner_plan(planner(), PH_CAUSE_GROWTH, heap).is_minor);
    assert_false(ph_planner_plan(planner(), PH_CAUSE_EXPLICIT, heap).is_minor);
    assert_int_equal(ph_planner_plan(planner(), PH_CAUSE_OUT_OF_MEMORY, heap).barrier,
                     PH_BARRIER_NONE);
}

ISOLATED_TEST(a_barrier_that_fails_gives_way_to_the_next_and_is_seldom_tried_until_it_works) {
    struct program program = quiet;
    for (enum ph_barrier barrier = PH_BARRIER_DIRTY_PAGES; barrier < PH_BARRIER_NONE; barrier++) {
        program.failing |= 1U << barrier;
        const struct tally tally = run(program);
        assert_int_equal(tally.cycles[barrier + 1], CYCLES);
        assert_in_range(tally.tries[barrier], 2, CYCLES / 20);
    }
    assert_in_range(run(quiet).cycles[PH_BARRIER_DIRTY_PAGES], CYCLES * 9 / 10, CYCLES);
}

static const struct program tiny = {PH_MIB, 0, 100 * PH_MICROSECOND, 0, false};

ISOLATED_TEST(the_world_is_stopped_if_that_is_short_and_no_barrier_is_named) {
    assert_in_range(run(tiny).cycles[PH_BARRIER_NONE], CYCLES * 9 / 10, CYCLES);
    assert_true(ph_planner_plan(planner(), PH_CAUSE_GROWTH, heap_of(tiny)).has_deadline);
    ph_options.gc_barrier = PH_BARRIER_SNAPSHOT;
    assert_int_equal(run(tiny).cycles[PH_BARRIER_SNAPSHOT], CYCLES);
}

ISOLATED_TEST(one_pause_is_seldom_tried_while_it_misses_its_deadline) {
    struct program program = tiny;
    program.misses_deadlines = true;
    const struct tally tally = run(program);
    assert_int_equal(tally.cycles[PH_BARRIER_DIRTY_PAGES], CYCLES);
    assert_in_range(tally.missed_deadlines, 2, CYCLES / 20);
    assert_in_range(run(tiny).cycles[PH_BARRIER_NONE], CYCLES * 9 / 10, CYCLES);
}

ISOLATED_TEST(a_pause_has_no_deadline_if_there_is_no_barrier_to_go_on_with) {
    ph_options.gc_barrier = PH_BARRIER_NONE;
    assert_false(ph_planner_plan(planner(), PH_CAUSE_GROWTH, heap_of(tiny)).has_deadline);
    ph_options.gc_barrier = PH_BARRIER_AUTO;
    ph_planner_note_failure(planner(), PH_BARRIER_DIRTY_PAGES);
    ph_planner_note_failure(planner(), PH_BARRIER_SNAPSHOT);
    assert_false(ph_planner_plan(planner(), PH_CAUSE_GROWTH, heap_of(tiny)).has_deadline);
}

ISOLATED_TEST(no_rate_of_allocation_or_of_writes_costs_a_large_heap_its_barrier) {
    run_for(quiet, 1);
    ph_planner_note_allocation(planner(), LIVE, PH_MILLISECOND);
    const struct program hot = {LIVE, 100000000, MAJOR_WORK, 0, true};
    assert_int_equal(run(hot).cycles[PH_BARRIER_DIRTY_PAGES], CYCLES);
}

/* Returns the plan of a major cycle, for a program that allocates this much a second. */
static struct ph_cycle_plan plan_at(size_t allocation_rate) {
    ph_options.gc_generations = PH_GENERATIONS_OFF;
    if (!planner()->major_live)
        run_for(quiet, 1);
    ph_planner_note_allocation(planner(), allocation_rate, PH_SECOND);
    return ph_planner_plan(planner(), PH_CAUSE_GROWTH, heap_of(quiet));
}

ISOLATED_TEST(assists_grow_with_allocation_until_the_program_is_slowed_throughout) {
    assert_int_equal(plan_at(0).assist_percent, 0);
    struct ph_cycle_plan plan = {0};
    for (size_t rate = PH_MIB, last = 0; rate < (size_t)1 << 40; rate += rate / 2) {
        plan = plan_at(rate);
        assert_in_range(plan.assist_percent, last, 100);
        assert_true(plan.is_outrun || plan.assist_percent <= 50);
        assert_true(!plan.is_outrun || plan.assist_percent > 15);
        assert_int_equal(plan.is_outrun, plan.schedule.trigger == heap_of(quiet).goal);
        last = plan.assist_percent;
    }
    assert_true(plan.is_outrun);
}

ISOLATED_TEST(a_program_whose_writes_outran_the_marker_is_slowed_and_then_tried_again) {
    struct ph_cycle_costs costs = {.live_bytes = LIVE, .work = MAJOR_WORK, .is_outrun = true};
    size_t rate = PH_MIB, slowed = 0;
    while (plan_at(rate).assist_percent < 5)
        rate += rate / 4;
    for (size_t cycle = 0; cycle < 2 * (size_t)CYCLES; cycle++) {
        const struct ph_cycle_plan plan = plan_at(rate);
        costs.is_outrun = plan.is_outrun || cycle < CYCLES;
        ph_planner_learn(planner(), &plan, costs, heap_of(quiet));
        slowed += plan.is_outrun;
    }
    assert_in_range(slowed, CYCLES * 9 / 10, CYCLES + PH_MAX_BACKOFF);
}
