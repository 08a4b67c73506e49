/*
 * One collection cycle. The collector has no thread of its own: threads that allocate take the
 * cycle's steps in short assists (pacer.h), and hand long marking jobs to a helper, the MARKER
 * PROCESS. The MARKER is the code that traces blocks (lib/mark/mark.h), there or in a pause.
 *
 * 1. BEGIN, when the heap's use reaches the trigger, the program asks, or memory runs out. The
 *    planner chooses a barrier, and whether the cycle is minor, from what earlier cycles cost.
 *
 * 2. MARK. A mark table starts with a bit for every allocated block. The marker clears the bit of
 *    each block that a root leads to, taking any value that looks like a pointer for one. The roots
 *    are the registers, all memory outside the heap, the blocks that cannot be collected, and what
 *    the kernel holds. The barrier decides how the marker copes with the program's writes:
 *      dirty-pages   The marker runs beside the program, and rescans the pages that the kernel saw
 *                    written, in ever shorter rounds. The last round is made in a pause.
 *      snapshot      One pause clones the process, and the marker works in the clone.
 *      none          The threads stay stopped for the whole marking.
 *    Weak links to unreached blocks are then cleared. Unreached blocks that have finalizers are
 *    queued, and marked with all that they lead to. The bits that remain set are the garbage.
 *
 * 3. SWEEP. Each assist frees the garbage in some slices, on bitmaps alone. The program cannot
 *    reach garbage, and blocks allocated since the marking have no bit, so no pause is needed.
 *
 * 4. END. What is left is the live size, which sets the next heap goal and trigger. After a
 *    snapshot, a marker process also RECOLLAPSES (restores) the huge pages that copying has split.
 *
 * A program that outruns the marker gets a late cycle, and is slowed throughout it (planner.h).
 *
 * A small heap is first tried with `none` and a deadline, and starts again with a barrier if it
 * misses that. If a barrier fails, the marking starts again with the one listed below it. If
 * a thread cannot be stopped or a root cannot be read, the cycle is SKIPPED: it reclaims nothing,
 * is counted, and says why. The next cycle is then tried when the heap has grown again.
 */
#include "lib/gc/cycle.h"

#include "lib/base/locks.h"
#include "lib/gc/move/evacuate.h"
#include "lib/gc/probation/probation.h"
#include "lib/heap/space/mapping.h"
#include "lib/heap/thread/thread.h"
#include "lib/mark/client.h"
#include "lib/os/core/clock.h"
#include "lib/os/process/marker_process.h"
#include "lib/os/process/processors.h"

static struct ph_space *const space = &ph_primary_space;

/* Returns whether a pause's preconditions hold. The check costs system calls, so it is cached. */
static bool may_make_system_calls(struct ph_cycle *cycle) {
    if (!cycle->has_checked_preconditions)
        cycle->unmet_precondition = ph_pause_check_preconditions();
    cycle->has_checked_preconditions = true;
    return !cycle->unmet_precondition.reason;
}

static void release_marker_process(struct ph_cycle *cycle) {
    if (may_make_system_calls(cycle)) {
        ph_marker_process_stop();
        ph_snapshot_discard();
    } else {
        ph_marker_process_abandon();
    }
}

static struct ph_heap_state heap_state(const struct ph_cycle *cycle) {
    return (struct ph_heap_state){cycle->live_bytes,
                                  ph_min(ph_load(&cycle->goal), PH_MAX_SCHEDULED_BYTES),
                                  ph_min(ph_options.gc_min, PH_MAX_SCHEDULED_BYTES)};
}

/*
 * Plans a cycle that was put off until the goal. A program that has since slowed down gets a runway
 * beyond the goal, if a short one will do. Otherwise it is slowed after all.
 */
static struct ph_cycle_plan plan_at_goal(const struct ph_cycle *cycle, enum ph_cycle_cause cause) {
    struct ph_heap_state heap = heap_state(cycle);
    struct ph_cycle_plan plan = ph_planner_plan(&cycle->planner, cause, heap);
    const size_t old = ph_min(cycle->planner.major_live, heap.live_bytes);
    if (plan.barrier == PH_BARRIER_DIRTY_PAGES && !ph_runway_is_short(plan.schedule, old)) {
        plan.is_outrun = true;
        plan.schedule = ph_schedule_outrun(old, heap.goal);
        return plan;
    }
    heap.min_bytes = ph_max(heap.min_bytes, ph_min(heap.goal, ph_used_bytes(space)));
    return ph_planner_plan(&cycle->planner, cause, heap);
}

static void make_plan(struct ph_cycle *cycle, enum ph_cycle_cause cause) {
    cycle->plan = cycle->phase == PH_PHASE_MARKING && cycle->plan.is_outrun
                      ? plan_at_goal(cycle, cause)
                      : ph_planner_plan(&cycle->planner, cause, heap_state(cycle));
    cycle->plan.schedule = ph_probation_schedule(cycle->plan.schedule);
}

static void set_goal(struct ph_cycle *cycle, size_t goal) {
    atomic_store_explicit(&cycle->goal, goal, memory_order_relaxed);
    /* Faulting in a huge page can take milliseconds. Only a snapshot's pause needs them more. */
    atomic_store_explicit(&space->avoids_huge_pages, ph_planner_tracks_writes(&cycle->planner),
                          memory_order_relaxed);
    if (ph_cycle_can_begin(cycle))
        make_plan(cycle, PH_CAUSE_GROWTH);
}

static void measure_allocation(struct ph_cycle *cycle) {
    const uint64_t elapsed = ph_now() - cycle->marked_at;
    cycle->grown_bytes = ph_excess(ph_used_bytes(space), cycle->live_bytes);
    /* Other threads may have run while one was stalled, so some of the time always counts. */
    cycle->running_time = ph_max(ph_excess(elapsed, cycle->stalled_time), elapsed / 4);
    ph_planner_note_allocation(&cycle->planner, cycle->grown_bytes, cycle->running_time);
}

/* The write tracker is opened in a pause, and this part would make that a long one. */
static void prepare_for_tracker(const struct ph_cycle *cycle) {
    if (ph_planner_tracks_writes(&cycle->planner) && !ph_pause_check_preconditions().reason)
        ph_kept_fds_prepare();
}

void ph_cycle_init(struct ph_cycle *cycle) {
    ph_pause_start();
    if (!ph_root_policy_is_narrow(0))
        ph_kernel_roots_start_late();
    ph_planner_init(&cycle->planner);
    prepare_for_tracker(cycle);
    cycle->marked_at = ph_now();
    ph_cycle_update_goal(cycle);
}

void ph_cycle_update_goal(struct ph_cycle *cycle) {
    set_goal(cycle, ph_probation_goal(ph_heap_goal(ph_current_pacing(), cycle->last_major)));
}

/* Beginning and marking. */

static void start_marking(struct ph_cycle *cycle) {
    release_marker_process(cycle);
    ph_planner_reset_processors(&cycle->planner);
    make_plan(cycle, cycle->cause);
    const unsigned traced_kinds = ph_probation_begin_marking(cycle->cause != PH_CAUSE_GROWTH);
    if (ph_is_survey(traced_kinds))
        cycle->plan.is_minor = cycle->plan.keeps_marks = false;
    cycle->marking = (struct ph_marking){
        .pause.traced_kinds = traced_kinds | ph_root_policy_tracing(traced_kinds),
        .pause.mark_more_roots = ph_weak_mark_roots,
        .pause.trims_stacks = cycle->trims_stacks,
        .tracking = &cycle->tracking,
        .has_deadline = cycle->plan.has_deadline,
        .is_minor = cycle->plan.is_minor,
        .is_outrun = cycle->plan.is_outrun && cycle->cause == PH_CAUSE_GROWTH,
        .expects_survivors = cycle->plan.expects_survivors,
        .moves_until_use = cycle->plan.schedule.goal,
    };
    ph_evacuation_end();
    if (cycle->plan.barrier != PH_BARRIER_SNAPSHOT && !cycle->plan.is_minor)
        ph_evacuation_choose(traced_kinds, cycle->live_bytes, cycle->cause != PH_CAUSE_GROWTH);
    /* Under `dirty-pages` the marker may still read a block that the program has freed. */
    ph_mapping_defer_unmap(space, cycle->plan.barrier == PH_BARRIER_DIRTY_PAGES);
    ph_stats_begin_cycle(&cycle->stats);
    if (cycle->plan.barrier == PH_BARRIER_DIRTY_PAGES)
        ph_dirty_pages_start(&cycle->marking);
    else if (cycle->plan.barrier == PH_BARRIER_SNAPSHOT)
        ph_snapshot_start(&cycle->marking);
    else
        ph_stop_the_world_start(&cycle->marking);
}

static void end_marking(struct ph_cycle *cycle, bool is_skipped) {
    ph_evacuation_end();
    ph_mapping_defer_unmap(space, false);
    cycle->phase = is_skipped ? PH_PHASE_IDLE : PH_PHASE_SWEEPING;
    /* A survey frees nothing, so whoever forced it goes on to force another cycle. */
    const bool is_survey = !is_skipped && ph_is_survey(cycle->marking.pause.traced_kinds);
    if (cycle->cause != PH_CAUSE_GROWTH && !is_survey) {
        cycle->last_forced.number = cycle->number;
        cycle->last_forced.was_skipped = is_skipped;
    }
}

static void give_up_cycle(struct ph_cycle *cycle) {
    release_marker_process(cycle);
    end_marking(cycle, true);
    /* The live size is unknown, so all that is in use counts as live. */
    const size_t used = ph_used_bytes(space);
    set_goal(cycle, ph_heap_goal_from_use(ph_current_pacing(), used));
    cycle->plan.schedule = ph_schedule_stop_the_world(used, ph_load(&cycle->goal));
}

static void skip_cycle(struct ph_cycle *cycle, struct ph_skip skip) {
    ph_stats_cycle_skipped(&cycle->stats, skip);
    give_up_cycle(cycle);
}

static void start_sweep(struct ph_cycle *cycle) {
    const struct ph_marking *marking = &cycle->marking;
    PH_ASSERT(marking->table && !marking->barrier_failure && !marking->pause.skip.reason);
    measure_allocation(cycle);
    cycle->marked_at = ph_now();
    cycle->stalled_time = 0;
    const bool is_tracked = cycle->plan.barrier == PH_BARRIER_DIRTY_PAGES;
    cycle->sweep = (struct ph_sweep){.table = marking->table,
                                     .tracker = is_tracked ? &cycle->tracking.tracker : NULL,
                                     .keeps_marks = cycle->plan.keeps_marks,
                                     .pointer_free_bytes = marking->table->pointer_free_bytes};
    ph_stats_end_marking(&cycle->stats, cycle->plan.barrier, marking);
    end_marking(cycle, false);
    ph_client_tell(PH_EVENT_MARKING_ENDS);
}

/* Acts on the outcome of a step: falls back to another barrier, skips the cycle, or sweeps. */
static void after_step(struct ph_cycle *cycle) {
    const struct ph_marking *marking = &cycle->marking;
    if (marking->missed_deadline && !marking->pause.skip.reason) {
        ph_planner_note_missed_deadline(&cycle->planner);
        start_marking(cycle);
    }
    while (marking->barrier_failure && !marking->pause.skip.reason) {
        ph_stats_barrier_failed(&cycle->stats, cycle->plan.barrier, marking->barrier_failure);
        ph_planner_note_failure(&cycle->planner, cycle->plan.barrier);
        ph_tracking_close(&cycle->tracking);
        start_marking(cycle);
    }
    if (marking->pause.skip.reason)
        skip_cycle(cycle, marking->pause.skip);
    else if (marking->next == PH_STEP_NONE)
        start_sweep(cycle);
}

void ph_cycle_begin(struct ph_cycle *cycle, enum ph_cycle_cause cause) {
    ph_assert_held(&ph_collector_lock);
    PH_ASSERT(ph_cycle_can_begin(cycle));
    cycle->phase = PH_PHASE_MARKING;
    cycle->cause = cause;
    cycle->number++;
    if (!may_make_system_calls(cycle)) {
        skip_cycle(cycle, cycle->unmet_precondition);
        return;
    }
    if (!ph_client_permits_cycle(cause == PH_CAUSE_OUT_OF_MEMORY)) {
        give_up_cycle(cycle);
        return;
    }
    ph_client_tell(PH_EVENT_CYCLE_BEGINS);
    /* The first plan needs an allocation rate too. */
    if (!ph_load(&cycle->stats.cycles))
        measure_allocation(cycle);
    start_marking(cycle);
    after_step(cycle);
}

bool ph_cycle_awaits_marker(const struct ph_cycle *cycle) {
    return (cycle->phase == PH_PHASE_RECOLLAPSING || cycle->marking.next == PH_STEP_AWAIT_MARKER) &&
           ph_marker_process_poll() == PH_MARKER_BUSY;
}

static void timed_step(struct ph_cycle *cycle) {
    const bool is_pause = cycle->marking.next == PH_STEP_PAUSE;
    /* With the threads stopped, all the processor time of the process is the mark workers'. */
    const bool is_parallel = !ph_cycle_is_concurrent(cycle);
    const uint64_t start = ph_now(), cpu_before = is_parallel ? ph_process_cpu_time(0) : 0;
    cycle->marking.step(&cycle->marking);
    const uint64_t length = ph_now() - start;
    const uint64_t work = is_parallel ? ph_process_cpu_time(0) - cpu_before : length;
    ph_stats_add_step(&cycle->stats, ph_clamp(work, 1, length * ph_processor_count()), 0);
    if (is_pause)
        ph_stats_add_pause(&cycle->stats, length);
}

/*
 * The marker reads short blocks unguarded. It faults if one has been freed since the last sync, and
 * a large block that has taken its place is protected or moved. That is rare, and no barrier's
 * fault.
 */
static void recover_from_lost_marker(struct ph_cycle *cycle) {
    if (ph_marker_process_poll() != PH_MARKER_FAULTED) {
        cycle->marking.barrier_failure = "the marker process has died";
    } else if (cycle->last_faulted == cycle->number) {
        cycle->marking.barrier_failure = "the marker process keeps faulting";
    } else {
        cycle->last_faulted = cycle->number;
        start_marking(cycle);
    }
}

void ph_cycle_step(struct ph_cycle *cycle) {
    ph_assert_held(&ph_collector_lock);
    if (cycle->phase == PH_PHASE_RECOLLAPSING) {
        ph_cycle_make_idle(cycle);
        return;
    }
    PH_ASSERT(cycle->phase == PH_PHASE_MARKING);
    if (cycle->marking.next == PH_STEP_AWAIT_MARKER && ph_marker_process_poll() != PH_MARKER_DONE)
        recover_from_lost_marker(cycle);
    else
        timed_step(cycle);
    after_step(cycle);
}

/* Sweeping and ending. */

static void end_cycle(struct ph_cycle *cycle) {
    const struct ph_marking *marking = &cycle->marking;
    const enum ph_barrier barrier = cycle->plan.barrier;
    const size_t live = ph_excess(marking->pause.used_bytes,
                                  cycle->sweep.freed_bytes + marking->weak.released_bytes);
    struct ph_cycle_costs costs = ph_stats_end_cycle(&cycle->stats, live);
    costs.is_outrun =
        marking->is_outrun && ph_writes_are_heavy(costs.fault_time, cycle->running_time);
    const size_t late = ph_min(marking->grown_bytes, ph_excess(live, marking->first_marked_bytes));
    ph_planner_learn(&cycle->planner, &cycle->plan, costs, heap_state(cycle));
    cycle->live_bytes = live;
    if (!marking->is_minor) {
        cycle->last_major = (struct ph_goal_inputs){
            .live_bytes = live,
            .root_bytes = marking->pause.root_bytes,
            .grown_bytes = cycle->grown_bytes,
            .running_time = cycle->running_time,
            .work = costs.work,
            .unread_bytes = marking->pause.untouched_bytes + cycle->sweep.pointer_free_bytes,
            .finalizable_bytes = marking->weak.finalizable_bytes,
            /* A heap in which little has died is growing, and its new blocks are live. */
            .floating_bytes = ph_min(late, cycle->sweep.freed_bytes),
            .traces_malloc = ph_options.gc == PH_GC_COLLECT,
            .threads = marking->pause.threads,
            .descriptors = marking->pause.descriptors,
            .mappings = marking->pause.mappings,
        };
        ph_probation_end_major(live, cycle->last_major.floating_bytes);
    }
    if (barrier != PH_BARRIER_NONE)
        release_marker_process(cycle);
    const bool recollapses =
        barrier == PH_BARRIER_SNAPSHOT && may_make_system_calls(cycle) && ph_recollapse_start();
    cycle->phase = recollapses ? PH_PHASE_RECOLLAPSING : PH_PHASE_IDLE;
    ph_cycle_update_goal(cycle);
    ph_planner_read_rates(&cycle->planner, &cycle->stats.totals);
    ph_stats_log_cycle(&cycle->stats, ph_load(&cycle->goal));
    ph_client_tell(PH_EVENT_SWEEP_ENDS);
}

void ph_cycle_sweep(struct ph_cycle *cycle, size_t slices, size_t bytes) {
    ph_assert_held(&ph_collector_lock);
    if (cycle->phase != PH_PHASE_SWEEPING)
        return;
    const uint64_t start = ph_now();
    const size_t freed_before = cycle->sweep.freed_bytes;
    const bool has_notes = ph_evacuation_sweep(slices);
    const bool has_more = ph_sweep_step(&cycle->sweep, slices, bytes) || has_notes;
    ph_stats_add_step(&cycle->stats, ph_now() - start, cycle->sweep.freed_bytes - freed_before);
    if (!has_more)
        end_cycle(cycle);
}

/* Interruptions. */

void ph_cycle_make_idle(struct ph_cycle *cycle) {
    ph_cycle_finish_sweep(cycle);
    if (cycle->phase == PH_PHASE_IDLE)
        return;
    release_marker_process(cycle);
    ph_mapping_defer_unmap(space, false);
    cycle->phase = PH_PHASE_IDLE;
    set_goal(cycle, ph_load(&cycle->goal));
}

void ph_cycle_exit(struct ph_cycle *cycle) {
    if (cycle->phase != PH_PHASE_SWEEPING)
        ph_cycle_make_idle(cycle);
    else if (may_make_system_calls(cycle))
        ph_marker_process_stop();
}

/* A signal handler may have forked in mid-step, so ph_cycle_check_process does the rest later. */
void ph_cycle_forked(struct ph_cycle *cycle) {
    ph_pause_start();
    ph_tracking_close(&cycle->tracking);
    prepare_for_tracker(cycle);
    cycle->has_forked = true;
}

void ph_cycle_check_process(struct ph_cycle *cycle) {
    ph_assert_held(&ph_collector_lock);
    cycle->has_checked_preconditions = false;
    if (cycle->has_forked) {
        cycle->has_forked = false;
        ph_marker_process_forked();
        if (cycle->phase != PH_PHASE_SWEEPING)
            ph_cycle_make_idle(cycle);
    }
    if (cycle->phase == PH_PHASE_MARKING && !may_make_system_calls(cycle))
        skip_cycle(cycle, cycle->unmet_precondition);
    else if (cycle->phase == PH_PHASE_RECOLLAPSING && !may_make_system_calls(cycle))
        ph_cycle_make_idle(cycle);
}
