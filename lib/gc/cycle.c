#include "lib/gc/cycle.h"

#include "lib/gc/mode/recollapse.h"
#include "lib/gc/mode/tracking.h"
#include "lib/gc/stats.h"
#include "lib/gc/sweep.h"
#include "lib/gc/weak/finalizers.h"
#include "lib/heap/space/mapping.h"
#include "lib/heap/thread/thread.h"
#include "lib/os/core/clock.h"
#include "lib/os/process/marker_process.h"
#include "lib/os/process/processors.h"

struct ph_cycle ph_cycle;

static struct ph_space *const space = &ph_ordinary_space;
static struct ph_cycle *const cycle = &ph_cycle;

static struct {
    struct ph_sweep sweep;
    struct ph_goal_inputs facts; /* of the last major cycle */
    size_t lingering_bytes;      /* of its live ones: what only finalizers have kept */
    size_t grown_bytes;
    uint64_t marked_at, stalled_since, running_time;
    atomic_bool has_forked;
    bool knows_obstacle; /* since the lock was taken */
    struct ph_skip obstacle;
} state;

/* It costs system calls, and most turns of a sweep have no need of it. */
static struct ph_skip obstacle(void) {
    if (!state.knows_obstacle)
        state.obstacle = ph_pause_check_preconditions();
    state.knows_obstacle = true;
    return state.obstacle;
}

static const struct ph_mode *steps(void) {
    return cycle->course.barrier == PH_BARRIER_DIRTY_PAGES ? &ph_dirty_pages_mode
           : cycle->course.barrier == PH_BARRIER_SNAPSHOT  ? &ph_snapshot_mode
                                                           : &ph_stop_the_world_mode;
}

static struct ph_heap_state standing(void) {
    const size_t never = PTRDIFF_MAX / 4; /* and sums of these cannot overflow */
    return (struct ph_heap_state){cycle->live_bytes, ph_min(ph_load(&cycle->goal), never),
                                  ph_min(ph_load(&cycle->min_bytes), never)};
}

static void set_goal(size_t goal) {
    atomic_store_explicit(&cycle->goal, goal, memory_order_relaxed);
    if (ph_cycle_is_between())
        cycle->course = ph_planner_plan(PH_CAUSE_GROWTH, standing());
}

/* Room for new garbage that lingers for a cycle would make for more of it each time. */
static size_t next_goal(void) {
    struct ph_goal_inputs facts = state.facts;
    const size_t passing = ph_min(state.lingering_bytes, facts.grown_bytes);
    facts.live_bytes = ph_excess(facts.live_bytes, passing);
    facts.unread_bytes = ph_min(facts.unread_bytes, facts.live_bytes);
    const size_t goal = ph_heap_goal(ph_cycle_pacing(), facts);
    return goal + ph_min(passing, SIZE_MAX - goal);
}

void ph_cycle_configure(struct ph_pacing pacing, bool plain_stacks) {
    atomic_store_explicit(&cycle->growth_percent, pacing.growth_percent, memory_order_relaxed);
    atomic_store_explicit(&cycle->min_bytes, pacing.min_bytes, memory_order_relaxed);
    cycle->plain_stacks = plain_stacks;
    if (!state.marked_at)
        state.marked_at = ph_now();
    set_goal(next_goal());
}

void ph_cycle_note_stall(uint64_t length) {
    state.stalled_since += length;
}

static void note_allocation(size_t used) {
    state.grown_bytes = ph_excess(used, cycle->live_bytes);
    /* One thread's stall is not always another's. */
    const uint64_t elapsed = ph_now() - state.marked_at;
    state.running_time = ph_max(ph_excess(elapsed, state.stalled_since), elapsed / 4);
    ph_planner_note_allocation(state.grown_bytes, state.running_time);
}

static void drop_deputy(void) {
    if (obstacle().reason) {
        ph_marker_process_abandon();
        return;
    }
    ph_marker_process_stop();
    ph_snapshot_discard();
}

static void end_marking(enum ph_phase next, bool is_sure) {
    ph_mapping_defer_unmap(space, false);
    cycle->phase = next;
    if (cycle->occasion != PH_CAUSE_GROWTH) {
        cycle->last_thorough = cycle->begun;
        cycle->last_was_sure = is_sure;
    }
}

/* With nothing known of the live data, the next is tried when the heap has grown by as much again.
 */
static void skip(struct ph_skip skip) {
    drop_deputy();
    ph_stats_cycle_skipped(skip);
    end_marking(PH_PHASE_IDLE, false);
    const size_t used = ph_used_bytes(space);
    set_goal(ph_heap_goal_from_use(ph_cycle_pacing(), used));
    cycle->course.schedule = ph_schedule_stop_the_world(used, ph_load(&cycle->goal));
}

static void start_sweep(void) {
    const struct ph_marking *marking = &cycle->marking;
    note_allocation(ph_used_bytes(space));
    state.marked_at = ph_now();
    state.stalled_since = 0;
    state.sweep = (struct ph_sweep){.table = marking->table,
                                    .tracker = marking->tracker,
                                    .keeps_marks = cycle->course.keeps_marks};
    if (!marking->is_minor)
        state.facts.unread_bytes =
            marking->pause.untouched_bytes + marking->table->pointer_free_bytes;
    ph_stats_end_marking(cycle->course.barrier, marking);
    end_marking(PH_PHASE_SWEEPING, true);
}

static void end_sweep(void) {
    const struct ph_marking *marking = &cycle->marking;
    const struct ph_cycle_plan course = cycle->course;
    const size_t live = ph_excess(marking->pause.used_bytes, state.sweep.freed_bytes);
    const struct ph_cycle_costs outcome = ph_stats_end_cycle(live);
    ph_planner_learn(&course, marking, outcome, standing());
    cycle->live_bytes = live;
    if (!marking->is_minor) {
        state.facts = (struct ph_goal_inputs){
            .live_bytes = live,
            .root_bytes = marking->pause.root_bytes,
            .grown_bytes = state.grown_bytes,
            .running_time = state.running_time,
            .work = outcome.work,
            .unread_bytes = ph_excess(state.facts.unread_bytes, state.sweep.pointer_free_bytes),
        };
        state.lingering_bytes = marking->lingering_bytes;
    }
    if (course.barrier != PH_BARRIER_NONE)
        drop_deputy();
    const bool mends =
        course.barrier == PH_BARRIER_SNAPSHOT && !obstacle().reason && ph_recollapse_start();
    cycle->phase = mends ? PH_PHASE_RECOLLAPSING : PH_PHASE_IDLE;
    set_goal(next_goal());
    ph_stats_log_cycle(course.barrier, marking, ph_load(&cycle->goal));
}

void ph_cycle_sweep(size_t slices, size_t bytes) {
    if (cycle->phase != PH_PHASE_SWEEPING)
        return;
    const uint64_t start = ph_now();
    const size_t freed = state.sweep.freed_bytes;
    const bool goes_on = ph_sweep_step(&state.sweep, slices, bytes);
    ph_stats_add_freed(state.sweep.freed_bytes - freed);
    ph_stats_add_work(ph_now() - start);
    if (!goes_on)
        end_sweep();
}

static void start_marking(void) {
    drop_deputy();
    ph_processors_refresh();
    ph_planner_sample_processors();
    cycle->course = ph_planner_plan(cycle->occasion, standing());
    cycle->marking = (struct ph_marking){
        .pause.traced_kinds = ph_traced_kinds(ph_options.gc == PH_GC_COLLECT),
        .pause.mark_more_roots = ph_finalizers_mark_roots,
        .pause.trims_stacks = cycle->plain_stacks,
        .pause_target = ph_options.gc_pause,
        .is_minor = cycle->course.is_minor,
        .expects_survivors = cycle->course.expects_survivors,
    };
    ph_mapping_defer_unmap(space, cycle->course.barrier == PH_BARRIER_DIRTY_PAGES);
    ph_stats_begin_cycle();
    steps()->start(&cycle->marking);
}

/* After each step. */
static void review(void) {
    const struct ph_marking *marking = &cycle->marking;
    while (marking->failure && !marking->pause.skip.reason) {
        ph_stats_barrier_failed(cycle->course.barrier, marking->failure);
        ph_planner_note_failure(cycle->course.barrier);
        ph_tracking_close();
        start_marking();
    }
    if (marking->pause.skip.reason)
        skip(marking->pause.skip);
    else if (marking->next == PH_STEP_NONE)
        start_sweep();
}

void ph_cycle_begin(enum ph_cycle_cause occasion) {
    cycle->phase = PH_PHASE_MARKING;
    cycle->occasion = occasion;
    cycle->begun++;
    if (obstacle().reason) {
        skip(obstacle());
        return;
    }
    if (!ph_collector_cycles_done())
        note_allocation(ph_used_bytes(space));
    start_marking();
    review();
}

bool ph_cycle_awaits_deputy(void) {
    return (cycle->phase == PH_PHASE_RECOLLAPSING || cycle->marking.next == PH_STEP_RECEIVE) &&
           ph_marker_process_poll() == PH_MARKER_BUSY;
}

/* While the threads are stopped, all the processor time that the process uses is the workers'. */
static void timed_step(struct ph_marking *marking) {
    const bool is_pause = marking->next == PH_STEP_PAUSE;
    const bool has_crew = cycle->course.barrier == PH_BARRIER_NONE;
    const uint64_t start = ph_now(), used = has_crew ? ph_process_cpu_time(0) : 0;
    steps()->step(marking);
    const uint64_t length = ph_now() - start;
    ph_stats_add_work(
        has_crew ? ph_clamp(ph_process_cpu_time(0) - used, 1, length * ph_processor_count())
                 : length);
    if (is_pause)
        ph_stats_add_pause(length);
}

void ph_cycle_step(void) {
    struct ph_marking *marking = &cycle->marking;
    if (cycle->phase == PH_PHASE_RECOLLAPSING) {
        ph_cycle_settle();
        return;
    }
    if (marking->next == PH_STEP_RECEIVE && ph_marker_process_poll() != PH_MARKER_DONE)
        ph_marking_fail(marking, "the helper process has died");
    else
        timed_step(marking);
    review();
}

void ph_cycle_settle(void) {
    ph_cycle_sweep(SIZE_MAX, SIZE_MAX);
    if (cycle->phase == PH_PHASE_IDLE)
        return;
    drop_deputy();
    ph_mapping_defer_unmap(space, false);
    cycle->phase = PH_PHASE_IDLE;
    set_goal(ph_load(&cycle->goal));
}

void ph_cycle_end_deputy(void) {
    if (cycle->phase != PH_PHASE_SWEEPING)
        ph_cycle_settle();
    else if (!obstacle().reason)
        ph_marker_process_stop();
}

/* The fork may have come from a signal handler in the middle of a step, so the rest must wait. */
void ph_cycle_forked(void) {
    ph_pause_start();
    ph_tracking_close();
    state.has_forked = true;
}

void ph_cycle_check_process(void) {
    state.knows_obstacle = false;
    if (state.has_forked) {
        state.has_forked = false;
        ph_marker_process_forked();
        if (cycle->phase != PH_PHASE_SWEEPING)
            ph_cycle_settle();
    }
    if (cycle->phase == PH_PHASE_MARKING && obstacle().reason)
        skip(obstacle());
    else if (cycle->phase == PH_PHASE_RECOLLAPSING && obstacle().reason)
        ph_cycle_settle();
}
