#include "lib/gc/planner.h"

#include "lib/gc/weak/links.h"
#include "lib/heap/space/backing.h"
#include "lib/heap/thread/thread.h"
#include "lib/os/core/clock.h"
#include "lib/os/process/marker_process.h"
#include "lib/os/process/processors.h"
#include "policies/gc/barriers.h"
#include "policies/gc/contention.h"

#include <sys/single_threaded.h>

/* Over less than this, one thread's turn on a processor says little. */
#define MIN_TIME_TO_WATCH (20 * PH_MILLISECOND)
/* Until a cycle has been timed: about what small blocks full of pointers cost, in nanoseconds. */
#define DEFAULT_WORK_PER_BYTE 0.15
#define DEFAULT_BARRIER_COST 1.5

static struct {
    /* Of the last major cycle. */
    size_t major_live;
    double work_per_byte;
    double barrier_cost; /* as a multiple of the work without one */

    /* Of the last cycle. */
    bool kept_marks, spared_links;
    double survival; /* the share of what was allocated by which the live data grew */
    double slowness; /* how much longer its marking took than the work alone would */
    uint64_t minor_work;
    size_t minors;

    size_t allocation_rate;
    size_t idle; /* processors that the program leaves alone */
    struct ph_contention crowding;
    uint64_t watched_at, time_used;
    struct ph_backoff rests[PH_BARRIERS], generations_rest;
    struct ph_barrier_score merit;
} history = {
    .work_per_byte = DEFAULT_WORK_PER_BYTE, .barrier_cost = 1, .survival = 1, .slowness = 1};

static size_t usable_processors(void) {
    return ph_max(ph_excess(ph_processor_count(), history.crowding.taken), 1);
}

static uint64_t duration_of(uint64_t work) {
    return ph_marking_duration(ph_latency_goal(), work, usable_processors(),
                               ph_planner_idle_processors());
}

static size_t lead_for(uint64_t work) {
    return ph_runway(history.allocation_rate,
                     (uint64_t)((double)duration_of(work) * history.slowness));
}

static uint64_t work_for(size_t live_bytes) {
    return (uint64_t)(history.work_per_byte * (double)live_bytes);
}

/* Without a barrier. More than two workers are not always kept busy. */
static uint64_t length_of_pause(uint64_t work) {
    return (uint64_t)((double)work / history.barrier_cost) / ph_min(usable_processors(), 2);
}

static bool is_better_stopped(enum ph_cycle_cause occasion, uint64_t work, size_t headroom) {
    if (ph_options.gc_barrier != PH_BARRIER_AUTO)
        return false;
    const uint64_t pause = length_of_pause(work);
    return history.merit.rest.left || pause <= ph_options.gc_pause ||
           ph_barrier_is_outrun(ph_latency_goal(), pause, lead_for(work), headroom) ||
           (occasion == PH_CAUSE_EXPLICIT && __libc_single_threaded);
}

static enum ph_barrier choose_barrier(enum ph_cycle_cause occasion, uint64_t work,
                                      size_t headroom) {
    /* Commits take a persistent heap's dirty bits and notes, and a clone would see checkpoints. */
    if (ph_ordinary_space.backing->maps_file || occasion == PH_CAUSE_OUT_OF_MEMORY ||
        is_better_stopped(occasion, work, headroom))
        return PH_BARRIER_NONE;
    enum ph_barrier barrier =
        (enum ph_barrier)ph_max(ph_options.gc_barrier, PH_BARRIER_DIRTY_PAGES);
    while (history.rests[barrier].left)
        barrier++;
    const bool must_clear_links =
        history.spared_links || (occasion == PH_CAUSE_EXPLICIT && ph_links_exist());
    return barrier == PH_BARRIER_SNAPSHOT && must_clear_links ? PH_BARRIER_NONE : barrier;
}

static bool has_generations(void) {
    return ph_options.gc_generations == PH_GENERATIONS_ON ||
           (ph_options.gc_generations == PH_GENERATIONS_AUTO && !history.generations_rest.left);
}

struct ph_cycle_plan ph_planner_plan(enum ph_cycle_cause occasion, struct ph_heap_state standing) {
    const size_t old = ph_min(history.major_live, standing.live_bytes);
    const size_t headroom = ph_excess(standing.goal, old);
    const size_t young = ph_excess(old + ph_soft_headroom(headroom), standing.live_bytes);
    const size_t survivors = (size_t)(history.survival * (double)young);
    const uint64_t major_work = work_for(standing.live_bytes + survivors);

    struct ph_cycle_plan course = {
        .barrier = choose_barrier(occasion, major_work, headroom),
        .expects_survivors = history.survival > 0.5,
        .expected_work = major_work,
    };
    if (course.barrier == PH_BARRIER_DIRTY_PAGES && has_generations()) {
        course.keeps_marks = true;
        course.is_minor = occasion == PH_CAUSE_GROWTH && history.kept_marks &&
                          ph_minor_fits(history.minors, standing.live_bytes - old + survivors,
                                        headroom, lead_for(major_work));
    }
    if (course.is_minor)
        course.expected_work = history.minor_work ? history.minor_work : major_work / 2;
    course.schedule =
        course.barrier == PH_BARRIER_NONE
            ? ph_schedule_stop_the_world(old, standing.goal)
            : ph_schedule_concurrent(old, standing.live_bytes, standing.goal,
                                     lead_for(course.expected_work), standing.earliest);
    return course;
}

static struct ph_barrier_trial trial_of(const struct ph_marking *marking,
                                        struct ph_cycle_costs outcome) {
    return (struct ph_barrier_trial){
        .is_minor = marking->is_minor,
        .dirty_pages = marking->dirty_pages,
        .running_time =
            ph_excess(outcome.marking_time, outcome.paused) * (ph_processor_count() - history.idle),
        .paused = outcome.paused,
        .longest_pause = outcome.longest_pause,
        .pause_without = length_of_pause(work_for(outcome.live_bytes)),
    };
}

void ph_planner_learn(const struct ph_cycle_plan *course, const struct ph_marking *marking,
                      struct ph_cycle_costs outcome, struct ph_heap_state before) {
    const size_t grown = ph_excess(outcome.live_bytes, before.live_bytes);
    history.survival = (double)grown / (double)(grown + outcome.freed_bytes + 1);
    history.kept_marks = course->keeps_marks;
    if (course->barrier != PH_BARRIER_NONE)
        history.slowness = ph_schedule_slowness(outcome.marking_time, duration_of(outcome.work));
    history.spared_links = marking->spared_links;
    for (size_t barrier = 0; barrier < PH_BARRIERS; barrier++)
        ph_backoff_count_down(&history.rests[barrier]);
    ph_backoff_count_down(&history.merit.rest);
    ph_backoff_count_down(&history.generations_rest);
    if (marking->is_minor) {
        history.minors++;
        history.minor_work = outcome.work;
        ph_backoff_update(&history.generations_rest,
                          ph_minor_paid(outcome.work, marking->dirty_pages, outcome.freed_bytes,
                                        work_for(history.major_live),
                                        ph_excess(before.goal, history.major_live)));
    } else {
        history.minors = 0;
        history.major_live = outcome.live_bytes;
        history.barrier_cost = course->barrier == PH_BARRIER_NONE ? 1 : DEFAULT_BARRIER_COST;
        /* Roots and the sweep cost something too, so a heap of garbage is not all that cheap. */
        history.work_per_byte = (double)outcome.work / (double)ph_max(outcome.live_bytes, PH_MIB);
    }
    history.rests[course->barrier] = (struct ph_backoff){0};
    if (course->barrier != PH_BARRIER_NONE)
        history.merit =
            ph_barrier_score_update(history.merit, ph_latency_goal(), trial_of(marking, outcome));
}

void ph_planner_note_failure(enum ph_barrier barrier) {
    ph_backoff_fail(&history.rests[barrier]);
    history.kept_marks = false;
}

void ph_planner_note_allocation(size_t bytes, uint64_t running_time) {
    const double rate = (double)bytes * PH_SECOND / (double)(running_time + PH_MICROSECOND);
    history.allocation_rate = (size_t)rate;
}

void ph_planner_sample_processors(void) {
    const uint64_t now = ph_now();
    if (now - history.watched_at >= MIN_TIME_TO_WATCH) {
        const uint64_t used = ph_process_cpu_time(0);
        /* At first, all that is known is whether there are threads. */
        const uint64_t elapsed = history.watched_at ? now - history.watched_at : 0;
        history.idle = elapsed ? ph_idle_processors(ph_processor_count(),
                                                    ph_excess(used, history.time_used), elapsed)
                               : ph_processor_count() - 1;
        history.watched_at = now;
        history.time_used = used;
    }
    history.idle = ph_min(history.idle, ph_processor_count() - 1);
    history.crowding =
        ph_contention_update(history.crowding, now, ph_marker_process_time_lost(), history.idle);
    ph_marker_process_set_budget((struct ph_marker_process_budget){
        ph_planner_idle_processors(), usable_processors(), ph_quantum(ph_latency_goal())});
}

size_t ph_planner_idle_processors(void) {
    return history.idle - history.crowding.taken;
}

size_t ph_planner_allocation_rate(void) {
    return history.allocation_rate;
}

struct ph_rates ph_planner_rates(void) {
    const size_t live = history.major_live;
    if (!live)
        return (struct ph_rates){.allocation = history.allocation_rate};
    return (struct ph_rates){
        .allocation = history.allocation_rate,
        .collection = (size_t)((double)live * PH_SECOND / (double)(work_for(live) + 1)),
        /* The inverse of ph_soft_headroom. */
        .needed_bytes = live + lead_for(work_for(live)) / 3 * 4,
    };
}
