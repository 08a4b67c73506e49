#include "lib/gc/collector.h"

#include "lib/gc/cycle.h"
#include "lib/gc/probation/probation.h"
#include "lib/heap/sanitized.h"
#include "lib/heap/space/hooks.h"
#include "lib/heap/thread/all_locks.h"
#include "lib/heap/thread/thread.h"
#include "lib/heap/upkeep.h"
#include "lib/os/core/clock.h"
#include "lib/os/process/exec.h"
#include "lib/os/vm/dead_stack.h"

#include <sys/single_threaded.h>

static struct ph_cycle cycle;
static struct ph_pacer pacer = {.cycle = &cycle};
static atomic_bool is_started;

/* Cycles on request. */

static enum ph_cycle_result collect_locked(enum ph_cycle_cause cause) {
    /* A cycle that began before the request keeps what has died since, so it does not count. */
    const uint64_t wanted = cycle.number + 1;
    while (cycle.last_forced.number < wanted) {
        ph_cycle_finish_sweep(&cycle);
        if (pacer.inhibitors[PH_INHIBIT_DISABLE])
            return PH_CYCLE_DISABLED;
        if (cycle.phase != PH_PHASE_MARKING || cycle.cause < cause) {
            ph_cycle_make_idle(&cycle);
            ph_cycle_begin(&cycle, cause);
        }
        ph_pacer_mark_until(&pacer, UINT64_MAX);
    }
    ph_cycle_finish_sweep(&cycle);
    return cycle.last_forced.was_skipped ? PH_CYCLE_SKIPPED : PH_CYCLE_DONE;
}

static enum ph_cycle_result collect(enum ph_cycle_cause cause) {
    /* A caller that skips locking is a fork handler, or a handler for phalloc's abort. */
    if (ph_skips_locking)
        return PH_CYCLE_SKIPPED;
    const uint64_t start = ph_now();
    ph_pacer_enter(&pacer);
    const enum ph_cycle_result result = collect_locked(cause);
    cycle.stalled_time += ph_now() - start;
    ph_pacer_leave(&pacer);
    ph_upkeep(&ph_primary_space);
    return result;
}

enum ph_cycle_result ph_collector_collect(void) {
    /* To a concurrent marker, an uncollectable block that waits in a cache looks like a root. */
    ph_thread_close_caches();
    const enum ph_cycle_result result = collect(PH_CAUSE_EXPLICIT);
    /* Only the next cycle can evacuate the spans that this one has left sparse. */
    if (result == PH_CYCLE_DONE && ph_evacuation_is_due())
        collect(PH_CAUSE_EXPLICIT);
    return result;
}

/* Returns whether `time` of the program's idle time is well spent on beginning a cycle. */
static bool is_soon_due(uint64_t time) {
    const struct ph_cycle_plan *plan = &cycle.plan;
    const size_t used = ph_used_bytes(&ph_primary_space);
    /* One pause cannot be cut short, so such a cycle starts early only if it fits the time. */
    const bool may_start_early = ph_cycle_is_concurrent(&cycle) || plan->expected_work <= time;
    const size_t trigger = may_start_early ? ph_early_trigger(plan->schedule, cycle.live_bytes)
                                           : plan->schedule.trigger;
    return !pacer.inhibitors[PH_INHIBIT_DISABLE] && used >= ph_options.gc_min && used >= trigger;
}

bool ph_collector_work(uint64_t nanoseconds) {
    ph_collector_start();
    if (ph_skips_locking)
        return false;
    const uint64_t arrival = ph_now();
    ph_pacer_enter(&pacer);
    if (nanoseconds) {
        if (ph_cycle_can_begin(&cycle) && is_soon_due(nanoseconds))
            ph_cycle_begin(&cycle, PH_CAUSE_GROWTH);
        const uint64_t end = arrival + ph_min(nanoseconds, UINT64_MAX - arrival);
        ph_pacer_mark_until(&pacer, end);
        ph_pacer_sweep_until(&pacer, end);
    }
    const bool has_more = cycle.phase == PH_PHASE_SWEEPING || ph_pacer_has_steps(&pacer);
    ph_pacer_leave(&pacer);
    return has_more;
}

void ph_collector_lock_idle(void) {
    ph_pacer_enter(&pacer);
    ph_cycle_make_idle(&cycle);
}

/* Statistics. */

void ph_collector_open_log(void) {
    ph_stats_open_log(&cycle.stats);
}

size_t ph_collector_read_counters(struct ph_counters *counters) {
    ph_pacer_enter(&pacer);
    /* The sweep is short beside a whole marking's pause, and it completes the cycle's figures. */
    if (!ph_cycle_is_concurrent(&cycle))
        ph_cycle_finish_sweep(&cycle);
    ph_stats_read(&cycle.stats, counters);
    ph_planner_read_rates(&cycle.planner, counters);
    ph_probation_read_counters(counters);
    const size_t disables = pacer.inhibitors[PH_INHIBIT_DISABLE];
    ph_unlock(&ph_collector_lock);
    return disables;
}

struct ph_collector_totals ph_collector_totals_locked(void) {
    ph_assert_held(&ph_collector_lock);
    return (struct ph_collector_totals){cycle.stats.totals.reclaimed_bytes,
                                        cycle.stats.totals.pause_nanoseconds};
}

const struct ph_mark_table *ph_collector_marks_locked(void) {
    ph_assert_held(&ph_collector_lock);
    return cycle.marking.table;
}

uint64_t ph_collector_cycles_done(void) {
    return ph_load(&cycle.stats.cycles);
}

/* The heap's hooks. */

static void on_growth(size_t size) {
    ph_pacer_poll(&pacer, size);
}

static uint64_t on_out_of_memory(void) {
    collect(PH_CAUSE_OUT_OF_MEMORY);
    struct ph_counters counters;
    ph_collector_read_counters(&counters);
    return counters.reclaimed_bytes;
}

static void on_mapping(void *address, size_t size) {
    const struct ph_range range = {(uintptr_t)address, (uintptr_t)address + size};
    if (ph_write_tracker_is_open(&cycle.tracking.tracker))
        ph_write_tracker_register(&cycle.tracking.tracker, range);
}

static void on_fork(void) {
    ph_cycle_forked(&cycle);
    pacer.exempt_below = 0; /* the thread that was marking on request is not in the child */
}

/* The new program would inherit the marker process, and meet it as a SIGCHLD and a zombie. */
static void on_exec(void) {
    /* A signal handler may have interrupted the lock's holder. */
    if (ph_skips_locking || ph_has_interrupted_allocator())
        return;
    ph_pacer_enter(&pacer);
    ph_cycle_exit(&cycle);
    pacer.exec_called_at = ph_now();
    ph_pacer_leave(&pacer);
}

static size_t headroom(size_t used) {
    return ph_remaining_headroom(ph_current_pacing(), ph_load(&cycle.goal), used);
}

static void count(struct ph_counters *counters) {
    ph_collector_read_counters(counters);
}

/* Starting, settings and exit. */

bool ph_collector_is_started(void) {
    return is_started;
}

void ph_collector_start(void) {
    if (PH_LIKELY(is_started))
        return;
    ph_pacer_enter(&pacer);
    if (!is_started) {
        ph_sanitized_leave_primary();
        ph_cycle_init(&cycle);
        ph_before_exec = on_exec;
        ph_hooks.forked = on_fork;
        ph_hooks.collect = on_out_of_memory;
        ph_hooks.mapped = on_mapping;
        ph_hooks.headroom = headroom;
        ph_hooks.count = count;
        ph_hooks.pace = on_growth;
        is_started = true;
    }
    ph_pacer_leave(&pacer);
}

bool ph_collector_inhibit(enum ph_inhibitor inhibitor, bool raises) {
    ph_collector_start();
    ph_lock_briefly(&ph_collector_lock);
    const size_t before = pacer.inhibitors[inhibitor];
    pacer.inhibitors[inhibitor] = raises ? before + 1 : ph_excess(before, 1);
    /* Runtimes disable cycles for a moment, very often. The next poll finds out, if one comes. */
    const bool keeps_schedule =
        inhibitor == PH_INHIBIT_DISABLE && (raises || ph_load(&pacer.due_at_use) != SIZE_MAX);
    if (!keeps_schedule)
        ph_pacer_leave(&pacer);
    else
        ph_unlock_briefly(&ph_collector_lock);
    return !keeps_schedule && inhibitor == PH_INHIBIT_DISABLE;
}

/* Threads that disable the collector in turn could leave no moment for an allocation's poll. */
void ph_collector_catch_up(void) {
    if (!__libc_single_threaded)
        ph_pacer_poll(&pacer, 0);
}

struct ph_collector_config ph_collector_settings(void) {
    ph_collector_start();
    ph_lock(&ph_collector_lock);
    const struct ph_collector_config config = {ph_current_pacing(), cycle.trims_stacks};
    ph_unlock(&ph_collector_lock);
    return config;
}

void ph_collector_configure(struct ph_collector_config config) {
    if (config.trims_stacks)
        ph_dead_stack_prepare();
    ph_collector_start();
    ph_pacer_enter(&pacer);
    ph_options_set_pacing(config.pacing.growth_percent, config.pacing.min_bytes);
    cycle.trims_stacks = config.trims_stacks;
    ph_cycle_update_goal(&cycle);
    ph_pacer_leave(&pacer);
}

void ph_collector_reload_options(void) {
    if (!is_started)
        return;
    ph_pacer_enter(&pacer);
    ph_cycle_update_goal(&cycle);
    ph_pacer_leave(&pacer);
}

/* An orphaned marker process would be left to init, which in a container may never wait for it. */
void ph_collector_finish(void) {
    if (ph_skips_locking || !ph_try_lock(&ph_collector_lock))
        return;
    ph_cycle_check_process(&cycle);
    ph_cycle_exit(&cycle);
    ph_pacer_leave(&pacer);
}
