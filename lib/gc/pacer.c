#include "lib/gc/pacer.h"

#include "lib/base/locks.h"
#include "lib/gc/cycle.h"
#include "lib/heap/space/hooks.h"
#include "lib/heap/thread/thread.h"
#include "lib/os/core/clock.h"
#include "lib/os/process/coarse_clock.h"
#include "lib/os/process/marker_process.h"

enum {
    /*
     * For each PH_POLL_BYTES of allocation, the sweep covers this many slices or frees this many
     * times as much. That takes tens of microseconds, and stays well ahead of the program.
     */
    SWEEP_SLICES = 256,
    SWEEP_POLLS = 4,
    /* After a throttled marking the heap is near its goal, and the next cycle is already late. */
    THROTTLED_SWEEP_FACTOR = 8,
};

/* Polls by the clock are this far apart, so that those which find nothing to do cost little. */
#define POLL_INTERVAL (100 * PH_MICROSECOND)
/* By this time an exec has either failed or ended the other threads. */
#define TIME_FOR_EXEC (100 * PH_MILLISECOND)
/* Over less growth than this, one interruption could decide the rate of allocation. */
#define MIN_GROWTH_FOR_RATE (4 * PH_POLL_BYTES)
/* Shorter stalls are not charged, or polling alone would keep postponing the next assist. */
#define MIN_CHARGED_STALL (10 * PH_MICROSECOND)

static struct ph_space *const space = &ph_primary_space;

/* When to assist. */

/* A marking that needs more than the program's share allows takes that evenly, from its start. */
static struct ph_latency_goal goal_of(const struct ph_cycle *cycle) {
    return ph_goal_with_assists(ph_latency_goal(),
                                cycle->phase == PH_PHASE_MARKING ? cycle->plan.assist_percent : 0);
}

/*
 * After a cycle with no barrier the heap is at its goal. And a program that outruns the marker
 * spends whatever time it gets on faults, until the sweep has lifted the protection.
 */
static bool assists_at_every_refill(const struct ph_cycle *cycle) {
    if (cycle->phase == PH_PHASE_SWEEPING && !ph_cycle_is_concurrent(cycle))
        return true;
    return cycle->marking.is_outrun && !ph_cycle_can_begin(cycle);
}

static void schedule_next_assist(struct ph_pacer *pacer) {
    const struct ph_cycle *cycle = pacer->cycle;
    const size_t used = ph_used_bytes(space);
    const bool is_held = pacer->inhibitors[PH_INHIBIT_HOLD];
    const size_t begins_at = is_held ? cycle->plan.schedule.throttle : cycle->plan.schedule.trigger;
    const uint64_t next_poll = pacer->assist_ended_at + POLL_INTERVAL;
    const bool is_marking = cycle->phase == PH_PHASE_MARKING;
    size_t at_use = ph_min(pacer->used_after_assist, used) +
                    (is_marking ? ph_poll_bytes(cycle->plan.schedule, used) : PH_POLL_BYTES);
    uint64_t at_time = UINT64_MAX;
    /* The reserve is kept up in mid-cycle too, since running out of memory starts a new cycle. */
    ph_mark_pause_reserve();
    if (cycle->phase == PH_PHASE_IDLE)
        at_use = ph_min(begins_at, used + PH_RESERVED_GROWTH);
    else if (is_held)
        at_time = UINT64_MAX; /* under a hold, only growth can make an assist due */
    else if (assists_at_every_refill(cycle))
        at_use = 0;
    else if (is_marking && cycle->marking.is_urgent)
        at_time = next_poll;
    else /* the heap may stop growing at any moment, however fast it has grown */
        at_time = ph_max(pacer->next_assist_at, next_poll);
    if (pacer->inhibitors[PH_INHIBIT_DISABLE] && cycle->phase != PH_PHASE_SWEEPING)
        at_use = at_time = SIZE_MAX;
    atomic_store_explicit(&pacer->hard_limit, cycle->plan.schedule.hard_limit,
                          memory_order_relaxed);
    atomic_store_explicit(&pacer->due_at_use, at_use, memory_order_relaxed);
    atomic_store_explicit(&pacer->due_at_time, at_time, memory_order_relaxed);
    /* The heap knows only the use. To have the clock read, it must poll at every refill. */
    atomic_store_explicit(&ph_hooks.pace_at, at_time == UINT64_MAX ? at_use : 0,
                          memory_order_relaxed);
}

static bool is_due(const struct ph_pacer *pacer, size_t size) {
    const size_t exempt_below = ph_load(&pacer->exempt_below);
    const size_t at_use = ph_max(ph_load(&pacer->due_at_use), exempt_below);
    return size >= ph_excess(at_use, ph_used_bytes(space)) ||
           (!exempt_below && ph_quick_now() >= ph_load(&pacer->due_at_time));
}

static bool is_below_hard_limit(const struct ph_pacer *pacer, size_t size) {
    return size < ph_excess(ph_load(&pacer->hard_limit), ph_used_bytes(space));
}

/* A child of vfork could only skip the cycle. It is soon gone, so its parent assists instead. */
static bool can_leave_to_parent(const struct ph_pacer *pacer, size_t size) {
    return is_below_hard_limit(pacer, size) && ph_pause_is_in_other_process();
}

void ph_pacer_enter(struct ph_pacer *pacer) {
    ph_lock(&ph_collector_lock);
    ph_cycle_check_process(pacer->cycle);
}

void ph_pacer_leave(struct ph_pacer *pacer) {
    schedule_next_assist(pacer);
    ph_unlock(&ph_collector_lock);
}

/* Marking. */

struct assist {
    uint64_t start, end;
    uint64_t donates_until; /* by sleeping while the marker process works; 0 if it does not */
    bool is_requested;      /* the program has time to spare, so only pauses count as stalls */
    bool will_repeat;       /* another assist is likely to follow at once */
    bool has_donated;
};

bool ph_pacer_has_steps(const struct ph_pacer *pacer) {
    const enum ph_phase phase = pacer->cycle->phase;
    return (phase == PH_PHASE_MARKING || phase == PH_PHASE_RECOLLAPSING) &&
           !pacer->inhibitors[PH_INHIBIT_DISABLE];
}

/* Takes one step or donates some time. Returns false if the assist has no time left for either. */
static bool take_step(struct ph_cycle *cycle, struct assist *assist, uint64_t now) {
    if (ph_cycle_awaits_marker(cycle)) {
        if (now + PH_MIN_QUANTUM / 2 >= assist->donates_until)
            return false;
        ph_mark_pause_block_signals();
        ph_marker_process_donate(assist->donates_until, assist->will_repeat);
        assist->has_donated = true;
        if (!assist->is_requested)
            ph_add(&cycle->planner.donated_time, ph_now() - now);
        return true;
    }
    /* A pause that came late in an assist would make the whole stall miss the target. */
    const bool is_pause = ph_cycle_next_step_is(cycle, PH_STEP_PAUSE);
    if (is_pause && assist->end - now < ph_options.gc_pause &&
        now - assist->start >= PH_MIN_QUANTUM)
        return false;
    ph_cycle_step(cycle);
    if (is_pause && assist->is_requested)
        ph_stats_add_stall(&cycle->stats, (struct ph_stall){now, ph_now()});
    return true;
}

static void take_steps(struct ph_pacer *pacer, struct assist *assist, uint64_t now) {
    struct ph_cycle *cycle = pacer->cycle;
    const uint64_t number = cycle->number;
    for (; ph_pacer_has_steps(pacer) && cycle->number == number; now = ph_now()) {
        const bool has_deadline = cycle->plan.has_deadline;
        if (now >= assist->end || !take_step(cycle, assist, now))
            return;
        /* Admitting signals releases the lock, so anything may have changed afterwards. */
        if (ph_mark_pause_admit_signals())
            ph_cycle_check_process(cycle);
        /* A pause that has missed its deadline leaves no time for the barrier's first steps. */
        if (has_deadline)
            return;
    }
}

void ph_pacer_mark_until(struct ph_pacer *pacer, uint64_t end) {
    atomic_store_explicit(&pacer->exempt_below, pacer->cycle->plan.schedule.throttle,
                          memory_order_relaxed);
    /* The first step is judged by this same reading, so that a slow clock cannot prevent it. */
    const uint64_t now = ph_now();
    end = ph_max(end, now + PH_MIN_QUANTUM);
    take_steps(pacer, &(struct assist){now, end, .donates_until = end, .is_requested = true}, now);
    atomic_store_explicit(&pacer->exempt_below, 0, memory_order_relaxed);
}

/* The stage of the schedule that the heap's use has reached while the cycle marks. */
enum pressure { ON_SCHEDULE, BEHIND_SCHEDULE, THROTTLED, AT_HARD_LIMIT };

static enum pressure pressure_at(const struct ph_pacer *pacer, size_t use) {
    const struct ph_cycle *cycle = pacer->cycle;
    const struct ph_schedule *schedule = &cycle->plan.schedule;
    if (cycle->phase != PH_PHASE_MARKING)
        return ON_SCHEDULE;
    /*
     * One large block, such as a table that has doubled, is no reason to wait for a whole marking.
     */
    if (ph_excess(use, pacer->largest_request) >= schedule->hard_limit ||
        !ph_cycle_is_concurrent(cycle))
        return AT_HARD_LIMIT;
    if (use >= schedule->throttle || cycle->marking.is_outrun)
        return THROTTLED;
    return use >= schedule->soft_goal || cycle->plan.assist_percent ? BEHIND_SCHEDULE : ON_SCHEDULE;
}

static void note_request(struct ph_pacer *pacer, size_t size) {
    const size_t cycles = ph_load(&pacer->cycle->stats.cycles);
    /* A block that is larger than the heap's use has been freed, or was never granted. */
    const bool still_counts =
        pacer->cycles_at_largest == cycles && pacer->largest_request <= ph_used_bytes(space);
    pacer->largest_request = still_counts ? ph_max(pacer->largest_request, size) : size;
    pacer->cycles_at_largest = cycles;
}

static void publish_assist(struct ph_pacer *pacer, struct assist assist) {
    /* An assist that wakes late must still find the lock free once it has admitted signals. */
    atomic_store_explicit(&pacer->busy_until, assist.end ? assist.end + ph_options.gc_pause : 0,
                          memory_order_relaxed);
    atomic_store_explicit(&pacer->others_donate_until, assist.donates_until, memory_order_relaxed);
}

static void withdraw_assist(struct ph_pacer *pacer) {
    publish_assist(pacer, (struct assist){0});
    if (atomic_exchange(&pacer->has_sleepers, false))
        ph_futex_wake_all(&pacer->has_sleepers);
}

static void assist_marking(struct ph_pacer *pacer, struct assist *assist, enum pressure pressure) {
    struct ph_cycle *cycle = pacer->cycle;
    ph_planner_sample_processors(&cycle->planner);
    cycle->marking.must_finish = pressure == AT_HARD_LIMIT;
    const struct ph_latency_goal goal = goal_of(cycle);
    const uint64_t length = pressure == THROTTLED ? ph_max_assist_time(goal)
                                                  : ph_clamp(ph_assist_budget(goal), PH_MIN_QUANTUM,
                                                             ph_max_assist_time(goal));
    assist->end = pressure == AT_HARD_LIMIT ? UINT64_MAX : assist->start + length;
    if (pressure >= THROTTLED) {
        assist->donates_until = assist->end;
        assist->will_repeat = true;
        pacer->last_throttled = cycle->number;
    } else if (pressure == BEHIND_SCHEDULE || !ph_planner_free_processors(&cycle->planner)) {
        assist->donates_until = assist->start + ph_quantum(goal);
    }
    /* Threads that get the lock between two steps must not take the same time again. */
    const uint64_t next_assist_at = pacer->next_assist_at;
    pacer->next_assist_at = assist->end;
    publish_assist(pacer, pressure == AT_HARD_LIMIT ? (struct assist){0} : *assist);
    /* The first step is judged by the start, or a slow clock would put off every pause. */
    take_steps(pacer, assist, assist->start);
    withdraw_assist(pacer);
    pacer->next_assist_at = next_assist_at;
}

/* Sweeping. */

/* Does the sweeping of at least one poll, and of up to `polls` before the time `end`. */
static void sweep(struct ph_cycle *cycle, size_t polls, uint64_t end) {
    do
        ph_cycle_sweep(cycle, SWEEP_SLICES, SWEEP_POLLS * PH_POLL_BYTES);
    while (--polls && cycle->phase == PH_PHASE_SWEEPING && ph_now() < end);
}

static void assist_sweep(struct ph_pacer *pacer, const struct assist *assist, size_t size) {
    struct ph_cycle *cycle = pacer->cycle;
    if (!ph_cycle_is_concurrent(cycle)) {
        /* A full sweep is short beside that pause, and may free a whole run for a large block. */
        ph_cycle_sweep(cycle, size > PH_CLASS_MAX_SIZE ? SIZE_MAX : SWEEP_SLICES, SIZE_MAX);
        return;
    }
    const bool was_throttled = pacer->last_throttled == cycle->number;
    const size_t polls = size / PH_POLL_BYTES + (was_throttled ? THROTTLED_SWEEP_FACTOR : 1);
    const bool has_room = ph_used_bytes(space) < cycle->plan.schedule.hard_limit;
    /* Lifting protection interrupts each thread that runs, which costs more than making it wait. */
    if (has_room && assists_at_every_refill(cycle) && cycle->phase == PH_PHASE_SWEEPING) {
        const uint64_t end = assist->start + ph_quantum(ph_latency_goal());
        publish_assist(pacer, (struct assist){.end = end, .donates_until = end});
        sweep(cycle, SIZE_MAX, end);
        withdraw_assist(pacer);
        return;
    }
    sweep(cycle, polls, has_room ? assist->start + ph_quantum(ph_latency_goal()) : UINT64_MAX);
}

void ph_pacer_sweep_until(struct ph_pacer *pacer, uint64_t end) {
    sweep(pacer->cycle, SIZE_MAX, end);
}

/* One assist. */

static bool is_urgent(const struct ph_cycle *cycle, enum ph_step step) {
    return cycle->marking.is_urgent && ph_cycle_next_step_is(cycle, step);
}

/* A cycle that would slow the program throughout is planned again by its latest rate. */
static void note_latest_rate(const struct ph_pacer *pacer, uint64_t now) {
    struct ph_cycle *cycle = pacer->cycle;
    const size_t grown = ph_excess(ph_used_bytes(space), pacer->used_after_assist);
    if (ph_cycle_can_begin(cycle) && cycle->plan.is_outrun && grown >= MIN_GROWTH_FOR_RATE)
        ph_planner_note_allocation(&cycle->planner, grown, now - pacer->assist_ended_at);
}

static void run_assist(struct ph_pacer *pacer, struct assist *assist, size_t size) {
    struct ph_cycle *cycle = pacer->cycle;
    const size_t use = ph_use_with_request(cycle->live_bytes, ph_used_bytes(space), size);
    note_request(pacer, size);
    note_latest_rate(pacer, assist->start);
    if (pacer->inhibitors[PH_INHIBIT_HOLD] && use < cycle->plan.schedule.throttle)
        return;
    const bool awaits_exec = assist->start < pacer->exec_called_at + TIME_FOR_EXEC;
    const struct ph_schedule *schedule = &cycle->plan.schedule;
    if (ph_cycle_can_begin(cycle) &&
        use >= (awaits_exec ? schedule->throttle : schedule->trigger) &&
        !pacer->inhibitors[PH_INHIBIT_DISABLE])
        ph_cycle_begin(cycle, PH_CAUSE_GROWTH);

    const enum pressure pressure = pressure_at(pacer, use);
    const bool may_stall = pressure >= THROTTLED || assist->start >= pacer->next_assist_at;
    /* Dirty pages pile up while the last pause waits, so the program gets its share afterwards. */
    if (!may_stall && is_urgent(cycle, PH_STEP_AWAIT_MARKER) && !ph_cycle_awaits_marker(cycle))
        ph_cycle_step(cycle);
    if (ph_pacer_has_steps(pacer) && (may_stall || is_urgent(cycle, PH_STEP_PAUSE))) {
        assist_marking(pacer, assist, pressure);
        /* The sweep waits for the next assist, unless this request needs its memory at once. */
        if (pressure != AT_HARD_LIMIT && size <= PH_CLASS_MAX_SIZE)
            return;
    }
    assist_sweep(pacer, assist, size);
}

/*
 * Takes the collector's lock, or else joins in another thread's assist by sleeping. A thread that
 * queued for the lock could wait through any number of assists.
 */
static bool enter_or_join(struct ph_pacer *pacer, size_t size, uint64_t now) {
    /* An assist releases the lock for a moment while it admits signals. */
    if (now >= ph_load(&pacer->busy_until) && ph_try_lock(&ph_collector_lock)) {
        ph_cycle_check_process(pacer->cycle);
        return true;
    }
    if (!is_below_hard_limit(pacer, size)) {
        ph_pacer_enter(pacer);
        return true;
    }
    const uint64_t until = ph_load(&pacer->others_donate_until);
    if (now < until) {
        atomic_store(&pacer->has_sleepers, true);
        /* A wake-up that is missed costs no more than the rest of the planned time. */
        ph_futex_wait_for(&pacer->has_sleepers, true, until - now);
        ph_add(&pacer->cycle->planner.donated_time, ph_now() - now);
    }
    return false;
}

void ph_pacer_poll(struct ph_pacer *pacer, size_t size) {
    if (ph_skips_locking || !is_due(pacer, size) || can_leave_to_parent(pacer, size))
        return;
    struct ph_cycle *cycle = pacer->cycle;
    const uint64_t arrival = ph_now();
    if (!enter_or_join(pacer, size, arrival))
        return;
    /* Another thread may have assisted meanwhile. */
    if (is_due(pacer, size)) {
        struct assist assist = {.start = ph_now()};
        run_assist(pacer, &assist, size);
        const uint64_t end = ph_now(), length = end - assist.start;
        if (length >= MIN_CHARGED_STALL)
            pacer->next_assist_at =
                ph_next_assist_time(goal_of(cycle), pacer->next_assist_at, assist.start, end);
        if (assist.has_donated)
            ph_stats_add_pause(&cycle->stats, length);
        cycle->stalled_time += length;
        ph_stats_add_stall(&cycle->stats, (struct ph_stall){arrival, end});
        pacer->used_after_assist = ph_used_bytes(space);
        pacer->assist_ended_at = end;
        schedule_next_assist(pacer);
    }
    ph_unlock(&ph_collector_lock);
}
