#include "lib/gc/collector.h"

#include "lib/gc/cycle.h"
#include "lib/gc/stats.h"
#include "lib/heap/reclaim/purge.h"
#include "lib/heap/space/hooks.h"
#include "lib/heap/thread/thread.h"
#include "lib/os/core/clock.h"
#include "lib/os/vm/dead_stack.h"

static struct ph_space *const space = &ph_ordinary_space;
static struct ph_cycle *const cycle = &ph_cycle;

/* A cycle that began earlier keeps what has died since. */
static enum ph_cycle_result collect_locked(enum ph_cycle_cause occasion) {
    const uint64_t wanted = cycle->begun + 1;
    while (cycle->last_thorough < wanted) {
        ph_cycle_sweep(SIZE_MAX, SIZE_MAX);
        if (ph_inhibitors[PH_INHIBIT_DISABLE])
            return PH_CYCLE_DISABLED;
        if (cycle->phase != PH_PHASE_MARKING || cycle->occasion < occasion) {
            ph_cycle_settle();
            ph_cycle_begin(occasion);
        }
        ph_pacer_mark_until(UINT64_MAX);
    }
    ph_cycle_sweep(SIZE_MAX, SIZE_MAX);
    return cycle->last_was_sure ? PH_CYCLE_DONE : PH_CYCLE_SKIPPED;
}

static enum ph_cycle_result collect(enum ph_cycle_cause occasion) {
    /* This is then a fork handler, or a handler for our abort. */
    if (ph_holds_every_lock)
        return PH_CYCLE_SKIPPED;
    const uint64_t start = ph_now();
    ph_pacer_enter();
    const enum ph_cycle_result result = collect_locked(occasion);
    ph_cycle_note_stall(ph_now() - start);
    ph_pacer_leave();
    ph_purge_if_due(space, 0);
    return result;
}

enum ph_cycle_result ph_collector_collect(void) {
    /* Outside a pause, a root that has been freed into a cache looks like one that is in use. */
    ph_thread_close_caches();
    return collect(PH_CAUSE_EXPLICIT);
}

static uint64_t collect_in_shortage(void) {
    collect(PH_CAUSE_OUT_OF_MEMORY);
    struct ph_counters counters;
    ph_collector_read_counters(&counters);
    return counters.reclaimed_bytes;
}

/* Three quarters of the way there: sooner would cost more cycles than it is worth. */
static bool is_soon_due(uint64_t time_left) {
    const struct ph_cycle_plan *course = &cycle->course;
    const size_t way = ph_excess(course->schedule.start, cycle->live_bytes);
    const size_t use = ph_used_bytes(space);
    /* Without a barrier it cannot be cut short. */
    const bool fits = course->barrier != PH_BARRIER_NONE || course->expected_work <= time_left;
    return !ph_inhibitors[PH_INHIBIT_DISABLE] && use >= ph_load(&cycle->min_bytes) &&
           use >= course->schedule.start - (fits ? way / 4 : 0);
}

bool ph_collector_work(uint64_t nanoseconds) {
    ph_collector_start();
    if (ph_holds_every_lock)
        return false;
    const uint64_t arrival = ph_now();
    ph_pacer_enter();
    if (nanoseconds && ph_cycle_is_between() && is_soon_due(nanoseconds))
        ph_cycle_begin(PH_CAUSE_GROWTH);
    /* However short the time, it gets somewhere. */
    const uint64_t end = ph_max(arrival + ph_min(nanoseconds, UINT64_MAX - arrival),
                                nanoseconds ? ph_now() + PH_MIN_QUANTUM : 0);
    ph_pacer_mark_until(end);
    ph_pacer_sweep_until(end);
    const bool has_more = cycle->phase == PH_PHASE_SWEEPING || ph_pacer_has_steps();
    ph_pacer_leave();
    return has_more;
}

static size_t headroom(size_t used) {
    return ph_remaining_headroom(ph_cycle_pacing(), ph_load(&cycle->goal), used);
}

size_t ph_collector_read_counters(struct ph_counters *counters) {
    ph_pacer_enter();
    /* Beside its pause that takes no time, and the figures are then those of a whole cycle. */
    if (cycle->course.barrier == PH_BARRIER_NONE)
        ph_cycle_sweep(SIZE_MAX, SIZE_MAX);
    ph_stats_read(counters);
    const size_t disabled = ph_inhibitors[PH_INHIBIT_DISABLE];
    ph_unlock(&ph_collector_lock);
    return disabled;
}

static void count(struct ph_counters *counters) {
    ph_collector_read_counters(counters);
}

static void take_up_options(bool plain_stacks) {
    ph_cycle_configure((struct ph_pacing){ph_options.gc_growth, ph_options.gc_min}, plain_stacks);
}

static atomic_bool is_started;

bool ph_collector_is_started(void) {
    return is_started;
}

void ph_collector_start(void) {
    if (PH_LIKELY(is_started))
        return;
    ph_pacer_enter();
    if (!is_started) {
        ph_pause_start();
        take_up_options(false);
        ph_hooks.forked = ph_cycle_forked;
        ph_hooks.collect = collect_in_shortage;
        ph_hooks.headroom = headroom;
        ph_hooks.count = count;
        ph_hooks.pace = ph_pacer_pace;
        is_started = true;
    }
    ph_pacer_leave();
}

/* An orphan would be left to init, which in a container may never wait for it. */
void ph_collector_finish(void) {
    if (ph_holds_every_lock || !ph_try_lock(&ph_collector_lock))
        return;
    ph_cycle_check_process();
    ph_cycle_end_deputy();
    ph_pacer_leave();
}

void ph_collector_inhibit(enum ph_inhibitor restraint) {
    ph_collector_start();
    ph_lock(&ph_collector_lock);
    ph_inhibitors[restraint]++;
    ph_pacer_leave();
}

void ph_collector_uninhibit(enum ph_inhibitor restraint) {
    ph_collector_start();
    ph_lock(&ph_collector_lock);
    ph_inhibitors[restraint] = ph_excess(ph_inhibitors[restraint], 1);
    ph_pacer_leave();
}

struct ph_collector_config ph_collector_settings(void) {
    ph_collector_start();
    ph_lock(&ph_collector_lock);
    const struct ph_collector_config settings = {ph_cycle_pacing(), cycle->plain_stacks};
    ph_unlock(&ph_collector_lock);
    return settings;
}

void ph_collector_configure(struct ph_collector_config settings) {
    if (settings.plain_stacks)
        ph_dead_stack_prepare();
    ph_collector_start();
    ph_pacer_enter();
    ph_options_set_pacing(settings.pacing.growth_percent, settings.pacing.min_bytes);
    take_up_options(settings.plain_stacks);
    ph_pacer_leave();
}

void ph_collector_reload_options(void) {
    if (!is_started)
        return;
    ph_pacer_enter();
    take_up_options(cycle->plain_stacks);
    ph_pacer_leave();
}
