#include "lib/gc/stats.h"

#include "lib/base/report_sink.h"
#include "lib/os/core/clock.h"
#include "lib/os/core/output.h"
#include "lib/os/process/marker_process.h"

static struct ph_counters totals; /* only the group `gc`, and of that only the sums */
static _Atomic size_t cycles;
static uint64_t own_work, most_stalled;
static struct ph_recent_stalls stalls;
static struct ph_sink log_outlet;

static struct {
    uint64_t start, work_before, pauses;
    struct ph_cycle_costs outcome;
} cycle;

void ph_collector_open_log(void) {
    if (ph_options.gc_log.kind != PH_DESTINATION_NONE)
        ph_sink_prepare(&log_outlet, "PHALLOC_GC_LOG", &ph_options.gc_log);
}

void ph_stats_add_stall(struct ph_stall stall) {
    most_stalled = ph_max(most_stalled, ph_stalls_add(&stalls, stall));
}

void ph_stats_add_pause(uint64_t length) {
    const struct {
        uint64_t longest, *count;
    } buckets[] = {
        {250 * PH_MICROSECOND, &totals.pauses_to_250us},
        {500 * PH_MICROSECOND, &totals.pauses_to_500us},
        {PH_MILLISECOND, &totals.pauses_to_1ms},
        {2 * PH_MILLISECOND, &totals.pauses_to_2ms},
        {5 * PH_MILLISECOND, &totals.pauses_to_5ms},
        {10 * PH_MILLISECOND, &totals.pauses_to_10ms},
        {100 * PH_MILLISECOND, &totals.pauses_to_100ms},
        {UINT64_MAX, &totals.pauses_longer},
    };
    size_t index = 0;
    while (length > buckets[index].longest)
        index++;
    ++*buckets[index].count;
    totals.pause_nanoseconds += length;
    totals.longest_nanoseconds = ph_max(totals.longest_nanoseconds, length);
    cycle.pauses++;
    cycle.outcome.paused += length;
    cycle.outcome.longest_pause = ph_max(cycle.outcome.longest_pause, length);
}

void ph_stats_add_work(uint64_t time) {
    own_work += time;
}

uint64_t ph_stats_total_work(void) {
    return own_work + ph_marker_process_time();
}

uint64_t ph_stats_cycle_work(void) {
    return ph_excess(ph_stats_total_work(), cycle.work_before);
}

void ph_stats_begin_cycle(void) {
    memset(&cycle, 0, sizeof cycle);
    cycle.start = ph_now();
    cycle.work_before = ph_stats_total_work();
}

static bool begin_line(struct ph_output *line) {
    return ph_options.gc_log.kind != PH_DESTINATION_NONE && ph_sink_begin_line(&log_outlet, line);
}

void ph_stats_barrier_failed(enum ph_barrier barrier, const char *reason) {
    static bool has_warned;
    totals.barrier_failures++;
    struct ph_output line;
    if (begin_line(&line)) {
        ph_print(&line, "doing without %s: %s", ph_barrier_name(barrier), reason);
        ph_sink_end_line(&log_outlet, &line);
    } else if (barrier == ph_options.gc_barrier && !has_warned) {
        has_warned = true;
        ph_warn("doing without PHALLOC_GC_BARRIER=%s: %s", ph_barrier_name(barrier), reason);
    }
}

void ph_stats_cycle_skipped(struct ph_skip skip) {
    uint64_t *const counts[PH_SKIP_CAUSES] = {
        &totals.skipped_for_threads, &totals.skipped_for_roots, &totals.skipped_for_memory};
    if (!(*counts[skip.cause])++)
        ph_warn("skipping a collection cycle: %s", skip.reason);
    struct ph_output line;
    if (begin_line(&line)) {
        ph_print(&line, "cycle skipped: %s", skip.reason);
        ph_sink_end_line(&log_outlet, &line);
    }
}

void ph_stats_end_marking(enum ph_barrier barrier, const struct ph_marking *marking) {
    ph_add_locked(&cycles, 1);
    cycle.outcome.marking_time = ph_now() - cycle.start;
    totals.barrier = barrier;
    totals.minor_cycles += marking->is_minor;
    totals.dirty_pages_cycles += barrier == PH_BARRIER_DIRTY_PAGES;
    totals.snapshot_cycles += barrier == PH_BARRIER_SNAPSHOT;
    totals.overruns += marking->overran;
    totals.finalizers += marking->finalizers;
    if (marking->disputed_bytes && !totals.disputed_bytes)
        ph_warn("PHALLOC_GC_VERIFY: keeping %zu bytes that a cycle with %s did not reach",
                marking->disputed_bytes, ph_barrier_name(barrier));
    totals.disputed_bytes += marking->disputed_bytes;
}

void ph_stats_add_freed(size_t bytes) {
    totals.reclaimed_bytes += bytes;
    cycle.outcome.freed_bytes += bytes;
}

struct ph_cycle_costs ph_stats_end_cycle(size_t live_bytes) {
    totals.live_bytes = cycle.outcome.live_bytes = live_bytes;
    cycle.outcome.work = ph_stats_cycle_work();
    return cycle.outcome;
}

void ph_stats_log_cycle(enum ph_barrier barrier, const struct ph_marking *marking, size_t goal) {
    struct ph_output line;
    if (!begin_line(&line))
        return;
    const struct ph_cycle_costs outcome = cycle.outcome;
    const struct ph_rates rates = ph_planner_rates();
    ph_print(&line, "cycle=%zu kind=%s barrier=%s", ph_collector_cycles_done(),
             marking->is_minor ? "minor" : "major", ph_barrier_name(barrier));
    ph_print(&line, " live_kib=%zu freed_kib=%zu goal_kib=%zu needed_kib=%zu",
             outcome.live_bytes / PH_KIB, outcome.freed_bytes / PH_KIB, goal / PH_KIB,
             rates.needed_bytes / PH_KIB);
    ph_print(&line, " elapsed_us=%zu work_us=%zu pauses=%zu longest_us=%zu dirty_pages=%zu",
             (ph_now() - cycle.start) / PH_MICROSECOND, outcome.work / PH_MICROSECOND, cycle.pauses,
             outcome.longest_pause / PH_MICROSECOND, marking->dirty_pages);
    ph_print(&line, " allocation_mib_s=%zu collection_mib_s=%zu", rates.allocation / PH_MIB,
             rates.collection / PH_MIB);
    ph_sink_end_line(&log_outlet, &line);
}

void ph_stats_read(struct ph_counters *counters) {
    const struct ph_rates rates = ph_planner_rates();
    *counters = totals;
    counters->barrier = totals.barrier ? totals.barrier : PH_BARRIER_NONE;
    counters->cycles = ph_collector_cycles_done();
    counters->work_nanoseconds = ph_stats_total_work();
    counters->least_utilization_percent =
        ph_excess(PH_UTILIZATION_WINDOW, most_stalled) * 100 / PH_UTILIZATION_WINDOW;
    counters->allocation_rate = rates.allocation;
    counters->collection_rate = rates.collection;
    counters->needed_bytes = rates.needed_bytes;
}

uint64_t ph_collector_cycles_done(void) {
    return ph_load(&cycles);
}
