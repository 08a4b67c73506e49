#include "lib/gc/planner.h"

#include "lib/gc/move/evacuate.h"
#include "lib/gc/weak/weak.h"
#include "lib/heap/type.h"
#include "lib/os/core/clock.h"
#include "lib/os/process/marker_process.h"
#include "lib/os/process/processors.h"

#include <sys/single_threaded.h>

/* The use of the processors is averaged over this long, so that one burst does not decide. */
#define MIN_SAMPLE_TIME (2 * PH_UTILIZATION_WINDOW)
/* Nanoseconds to mark a byte of small blocks. Only the first cycle is planned with this guess. */
#define INITIAL_WORK_PER_BYTE 0.15
/* No marking takes this long, and the figure in nanoseconds cannot overflow. */
#define MAX_SECONDS_TO_PLAN 3600

void ph_planner_init(struct ph_planner *planner) {
    planner->work_per_byte = INITIAL_WORK_PER_BYTE;
    planner->survival = 1;
}

/* Estimates. */

static size_t usable_processors(const struct ph_planner *planner) {
    return ph_max(ph_excess(ph_processor_count(), planner->contended_processors), 1);
}

static uint64_t work_for(const struct ph_planner *planner, size_t live_bytes) {
    return (uint64_t)(planner->work_per_byte * (double)live_bytes);
}

static size_t runway_for(const struct ph_planner *planner, uint64_t work) {
    const uint64_t duration = ph_marking_duration(
        ph_latency_goal(), work, usable_processors(planner), ph_planner_free_processors(planner));
    return ph_runway(planner->allocation_rate, duration);
}

void ph_planner_read_rates(const struct ph_planner *planner, struct ph_counters *counters) {
    const size_t live = planner->major_live;
    const uint64_t work = work_for(planner, live);
    counters->allocation_rate = planner->allocation_rate;
    counters->collection_rate = (size_t)((double)live * PH_SECOND / (double)(work + 1));
    /* The runway must fit in the soft headroom: this inverts ph_soft_headroom. */
    counters->needed_bytes = live ? live + runway_for(planner, work) / 3 * 4 : 0;
}

/* Choices. */

/* Returns whether a cycle has to clear weak links or move blocks, which a snapshot cannot do. */
static bool rules_out_snapshot(const struct ph_planner *planner, enum ph_cycle_cause cause) {
    if (planner->spared_links || ph_evacuation_is_overdue())
        return true;
    return cause == PH_CAUSE_EXPLICIT &&
           (ph_links_exist() || ph_types.any_has_weak_fields || ph_evacuation_is_due());
}

/* Returns the barrier for a marking that does not fit in one pause. */
static enum ph_barrier choose_barrier(const struct ph_planner *planner, enum ph_cycle_cause cause) {
    enum ph_barrier barrier = ph_options.gc_barrier;
    /* In a heap file, commits consume the dirty bits, and checkpoints would change a snapshot. */
    if (ph_primary_space.maps_file || cause == PH_CAUSE_OUT_OF_MEMORY)
        return PH_BARRIER_NONE;
    /* When the only thread waits for the cycle, nothing could run beside the marker. */
    if (barrier == PH_BARRIER_AUTO)
        barrier = cause == PH_CAUSE_EXPLICIT && __libc_single_threaded ? PH_BARRIER_NONE
                                                                       : PH_BARRIER_DIRTY_PAGES;
    while (planner->failures[barrier].cycles_left)
        barrier++; /* dirty-pages, snapshot, none */
    return barrier == PH_BARRIER_SNAPSHOT && rules_out_snapshot(planner, cause) ? PH_BARRIER_NONE
                                                                                : barrier;
}

static bool tries_one_pause(const struct ph_planner *planner, uint64_t work) {
    /* No deadline can cut short the building of the mark table from four bitmaps. */
    work += work_for(planner, ph_slice_bytes(ph_load(&ph_primary_space.taken_slices)) / 32);
    return ph_options.gc_barrier == PH_BARRIER_AUTO && !planner->missed_deadlines.cycles_left &&
           ph_one_pause_may_suffice(ph_latency_goal(), work, usable_processors(planner));
}

bool ph_planner_tracks_writes(const struct ph_planner *planner) {
    return choose_barrier(planner, PH_CAUSE_GROWTH) == PH_BARRIER_DIRTY_PAGES &&
           !planner->failures[PH_BARRIER_DIRTY_PAGES].last_length;
}

/* Schedules a marking beside the program, which may allocate `room` before the soft goal. */
static void schedule_concurrent(const struct ph_planner *planner, struct ph_cycle_plan *plan,
                                struct ph_heap_state heap, size_t room) {
    const size_t old = ph_min(planner->major_live, heap.live_bytes);
    const size_t processors = usable_processors(planner);
    const double seconds = (double)room / (double)(planner->allocation_rate + 1);
    /* The rates are only guesses until a cycle has measured them. */
    if (planner->major_live && seconds < MAX_SECONDS_TO_PLAN)
        plan->assist_percent =
            ph_assist_percent(ph_with_margin(plan->expected_work), (uint64_t)(seconds * PH_SECOND),
                              processors, ph_planner_free_processors(planner));
    plan->is_outrun = plan->barrier == PH_BARRIER_DIRTY_PAGES &&
                      (ph_outruns_marking(ph_latency_goal(), plan->assist_percent,
                                          plan->expected_work, processors) ||
                       (plan->assist_percent && planner->outrun_by_writes.cycles_left));
    plan->schedule =
        plan->is_outrun
            ? ph_schedule_outrun(old, heap.goal)
            : ph_schedule_concurrent(old, heap.live_bytes, heap.goal,
                                     runway_for(planner, plan->expected_work), heap.min_bytes);
}

struct ph_cycle_plan ph_planner_plan(const struct ph_planner *planner, enum ph_cycle_cause cause,
                                     struct ph_heap_state heap) {
    const size_t old = ph_min(planner->major_live, heap.live_bytes);
    const size_t headroom = ph_excess(heap.goal, old);
    const size_t young = ph_excess(old + ph_soft_headroom(headroom), heap.live_bytes);
    const size_t expected_live = heap.live_bytes + (size_t)(planner->survival * (double)young);

    struct ph_cycle_plan plan = {.expected_work = work_for(planner, expected_live),
                                 .expects_survivors =
                                     ph_should_track_new_blocks(planner->survival)};
    plan.barrier = choose_barrier(planner, cause);
    plan.has_deadline =
        plan.barrier != PH_BARRIER_NONE && tries_one_pause(planner, plan.expected_work);
    if (plan.has_deadline)
        plan.barrier = PH_BARRIER_NONE;
    const bool uses_generations = ph_options.gc_generations == PH_GENERATIONS_ON ||
                                  (ph_options.gc_generations == PH_GENERATIONS_AUTO &&
                                   !planner->unprofitable_minors.cycles_left);
    plan.keeps_marks = plan.barrier == PH_BARRIER_DIRTY_PAGES && uses_generations;
    plan.is_minor = plan.keeps_marks && planner->kept_marks && cause == PH_CAUSE_GROWTH &&
                    ph_minor_fits(planner->minors, expected_live - old, headroom);
    if (plan.is_minor)
        plan.expected_work = planner->minor_work ? planner->minor_work : plan.expected_work / 2;
    if (plan.barrier == PH_BARRIER_NONE)
        plan.schedule = ph_schedule_stop_the_world(old, heap.goal);
    else
        schedule_concurrent(planner, &plan, heap, young);
    return plan;
}

/* Measurements. */

/* The faults that a major cycle finds are also due to the marks that were kept before it. */
static void judge_generations(struct ph_planner *planner, struct ph_cycle_costs costs,
                              size_t goal) {
    planner->minors_cost += costs.fault_time + (costs.is_minor ? costs.work : 0);
    planner->minors_freed += costs.is_minor ? costs.freed_bytes : 0;
    const bool have_paid =
        ph_minor_paid(planner->minors_cost, planner->minors_freed,
                      work_for(planner, planner->major_live), ph_excess(goal, planner->major_live));
    /* Minor cycles that pay so far are judged only when the next major one has ended. */
    if (costs.is_minor && have_paid)
        return;
    if (costs.is_minor || planner->minors_freed)
        ph_backoff_update(&planner->unprofitable_minors, have_paid);
    planner->minors_cost = planner->minors_freed = 0;
}

static void learn_from_minor(struct ph_planner *planner, struct ph_cycle_costs costs) {
    planner->minors++;
    planner->minor_work = costs.work;
}

static void learn_from_major(struct ph_planner *planner, struct ph_cycle_costs costs) {
    planner->minors = 0;
    planner->major_live = costs.live_bytes;
    /* The roots and the sweep cost something even if nothing is live. */
    planner->work_per_byte = (double)costs.work / (double)ph_max(costs.live_bytes, PH_MIB);
}

void ph_planner_learn(struct ph_planner *planner, const struct ph_cycle_plan *plan,
                      struct ph_cycle_costs costs, struct ph_heap_state before) {
    const size_t survivors = ph_excess(costs.live_bytes, before.live_bytes);
    planner->survival = (double)survivors / (double)(survivors + costs.freed_bytes + 1);
    planner->kept_marks = plan->keeps_marks;
    planner->spared_links = costs.spared_links;
    for (size_t barrier = 0; barrier < PH_BARRIERS; barrier++)
        ph_backoff_count_down(&planner->failures[barrier]);
    ph_backoff_count_down(&planner->unprofitable_minors);
    ph_backoff_count_down(&planner->missed_deadlines);
    ph_backoff_count_down(&planner->outrun_by_writes);
    if (plan->barrier == PH_BARRIER_DIRTY_PAGES && !plan->is_outrun)
        ph_backoff_update(&planner->outrun_by_writes, !costs.is_outrun);
    if (plan->has_deadline)
        ph_backoff_update(&planner->missed_deadlines, true);
    ph_backoff_update(&planner->failures[plan->barrier], true);
    judge_generations(planner, costs, before.goal);
    if (costs.is_minor)
        learn_from_minor(planner, costs);
    else
        learn_from_major(planner, costs);
}

void ph_planner_note_failure(struct ph_planner *planner, enum ph_barrier barrier) {
    PH_ASSERT(barrier != PH_BARRIER_NONE);
    ph_backoff_fail(&planner->failures[barrier]);
    planner->kept_marks = false;
}

void ph_planner_note_missed_deadline(struct ph_planner *planner) {
    ph_backoff_fail(&planner->missed_deadlines);
}

void ph_planner_note_allocation(struct ph_planner *planner, size_t bytes, uint64_t running_time) {
    const double rate = (double)bytes * PH_SECOND / (double)(running_time + PH_MICROSECOND);
    planner->allocation_rate = (size_t)rate;
}

void ph_planner_sample_processors(struct ph_planner *planner) {
    const size_t processors = ph_processor_count();
    const uint64_t now = ph_now(), elapsed = now - planner->sampled_at;
    if (elapsed >= MIN_SAMPLE_TIME) {
        const uint64_t cpu_time = ph_process_cpu_time(0) + ph_load(&planner->donated_time);
        /* The first sample has nothing to compare with, and finds one processor busy. */
        const uint64_t used = planner->sampled_at ? ph_excess(cpu_time, planner->cpu_time) : 0;
        planner->idle_processors = ph_idle_processors(processors, used, elapsed);
        const uint64_t time_lost = ph_marker_process_time_lost();
        planner->contended_processors +=
            ph_contended_processors(ph_excess(time_lost, planner->time_lost), elapsed);
        planner->time_lost = time_lost;
        planner->sampled_at = now;
        planner->cpu_time = cpu_time;
    }
    /* The program may have narrowed its affinity since the last sample. */
    planner->idle_processors = ph_min(planner->idle_processors, processors - 1);
    /* Any loss beyond the idle processors was to the program's own threads. */
    planner->contended_processors = ph_min(planner->contended_processors, planner->idle_processors);
    ph_marker_process_set_budget((struct ph_marker_process_budget){
        ph_planner_free_processors(planner), usable_processors(planner),
        ph_quantum(ph_latency_goal())});
}

void ph_planner_reset_processors(struct ph_planner *planner) {
    ph_processors_refresh();
    planner->contended_processors = 0;
    planner->time_lost = ph_marker_process_time_lost();
    ph_planner_sample_processors(planner);
}
