#include "lib/gc/stats.h"

#include "lib/os/core/clock.h"
#include "lib/os/core/output.h"
#include "lib/os/process/marker_process.h"

void ph_stats_open_log(struct ph_stats *stats) {
    if (ph_options.gc_log.kind != PH_DESTINATION_NONE)
        ph_sink_prepare(&stats->log, "PHALLOC_GC_LOG", &ph_options.gc_log);
}

static bool begin_line(struct ph_stats *stats, struct ph_output *line) {
    return ph_options.gc_log.kind != PH_DESTINATION_NONE && ph_sink_begin_line(&stats->log, line);
}

void ph_stats_add_stall(struct ph_stats *stats, struct ph_stall stall) {
    stats->max_stalled = ph_max(stats->max_stalled, ph_stalls_add(&stats->stalls, stall));
}

void ph_stats_add_pause(struct ph_stats *stats, uint64_t length) {
    struct ph_counters *totals = &stats->totals;
    const struct {
        uint64_t longest, *count;
    } buckets[] = {
        {250 * PH_MICROSECOND, &totals->pauses_to_250us},
        {500 * PH_MICROSECOND, &totals->pauses_to_500us},
        {PH_MILLISECOND, &totals->pauses_to_1ms},
        {2 * PH_MILLISECOND, &totals->pauses_to_2ms},
        {5 * PH_MILLISECOND, &totals->pauses_to_5ms},
        {10 * PH_MILLISECOND, &totals->pauses_to_10ms},
        {100 * PH_MILLISECOND, &totals->pauses_to_100ms},
        {UINT64_MAX, &totals->pauses_longer},
    };
    size_t index = 0;
    while (length > buckets[index].longest)
        index++;
    ++*buckets[index].count;
    totals->pause_nanoseconds += length;
    totals->longest_nanoseconds = ph_max(totals->longest_nanoseconds, length);
    stats->cycle.pauses++;
    stats->cycle.longest_pause = ph_max(stats->cycle.longest_pause, length);
}

static uint64_t total_work(const struct ph_stats *stats) {
    return stats->totals.work_nanoseconds + ph_marker_process_time();
}

void ph_stats_begin_cycle(struct ph_stats *stats) {
    memset(&stats->cycle, 0, sizeof stats->cycle);
    stats->cycle.start = ph_now();
    stats->cycle.work_before = total_work(stats);
}

void ph_stats_barrier_failed(struct ph_stats *stats, enum ph_barrier barrier, const char *reason) {
    stats->totals.barrier_failures++;
    struct ph_output line;
    if (begin_line(stats, &line)) {
        ph_print(&line, "doing without %s: %s", ph_barrier_name(barrier), reason);
        ph_sink_end_line(&stats->log, &line);
    } else if (barrier == ph_options.gc_barrier && !stats->has_warned_of_failure) {
        stats->has_warned_of_failure = true;
        ph_warn("doing without PHALLOC_GC_BARRIER=%s: %s", ph_barrier_name(barrier), reason);
    }
}

void ph_stats_cycle_skipped(struct ph_stats *stats, struct ph_skip skip) {
    uint64_t *const counts[PH_SKIP_CAUSES] = {
        [PH_SKIP_THREADS] = &stats->totals.skipped_for_threads,
        [PH_SKIP_ROOTS] = &stats->totals.skipped_for_roots,
        [PH_SKIP_MEMORY] = &stats->totals.skipped_for_memory,
    };
    if (++*counts[skip.cause] == 1)
        ph_warn("skipping a collection cycle: %s", skip.reason);
    struct ph_output line;
    if (begin_line(stats, &line)) {
        ph_print(&line, "cycle skipped: %s", skip.reason);
        ph_sink_end_line(&stats->log, &line);
    }
}

void ph_stats_end_marking(struct ph_stats *stats, enum ph_barrier barrier,
                          const struct ph_marking *marking) {
    struct ph_cycle_costs *costs = &stats->cycle.costs;
    costs->is_minor = marking->is_minor;
    costs->spared_links = marking->spared_links;
    costs->fault_time = marking->faulted_pages * marking->tracking->fault_cost;
    stats->cycle.faulted_pages = marking->faulted_pages;
    stats->cycle.is_survey = ph_is_survey(marking->pause.traced_kinds);

    struct ph_counters *totals = &stats->totals;
    ph_add_locked(&stats->cycles, 1);
    totals->barrier = barrier;
    totals->minor_cycles += marking->is_minor;
    totals->dirty_pages_cycles += barrier == PH_BARRIER_DIRTY_PAGES;
    totals->snapshot_cycles += barrier == PH_BARRIER_SNAPSHOT;
    totals->overruns += marking->has_overrun;
    totals->finalizers += marking->weak.finalizers;
    if (marking->disputed_bytes && !totals->disputed_bytes)
        ph_warn("PHALLOC_GC_VERIFY: keeping %zu bytes that a cycle with %s did not reach",
                marking->disputed_bytes, ph_barrier_name(barrier));
    totals->disputed_bytes += marking->disputed_bytes;
}

struct ph_cycle_costs ph_stats_end_cycle(struct ph_stats *stats, size_t live_bytes) {
    stats->totals.traced_bytes +=
        ph_excess(live_bytes, stats->cycle.costs.is_minor ? stats->totals.live_bytes : 0);
    stats->totals.live_bytes = stats->cycle.costs.live_bytes = live_bytes;
    stats->cycle.costs.work = ph_excess(total_work(stats), stats->cycle.work_before);
    return stats->cycle.costs;
}

void ph_stats_log_cycle(struct ph_stats *stats, size_t goal) {
    struct ph_output line;
    if (!begin_line(stats, &line))
        return;
    const struct ph_cycle_costs *costs = &stats->cycle.costs;
    ph_print(&line, "cycle=%zu kind=%s barrier=%s", ph_load(&stats->cycles),
             stats->cycle.is_survey ? "survey"
             : costs->is_minor      ? "minor"
                                    : "major",
             ph_barrier_name((enum ph_barrier)stats->totals.barrier));
    ph_print(&line, " live_kib=%zu freed_kib=%zu goal_kib=%zu needed_kib=%zu",
             costs->live_bytes / PH_KIB, costs->freed_bytes / PH_KIB, goal / PH_KIB,
             stats->totals.needed_bytes / PH_KIB);
    ph_print(&line, " elapsed_us=%zu work_us=%zu pauses=%zu longest_us=%zu dirty_pages=%zu",
             (ph_now() - stats->cycle.start) / PH_MICROSECOND, costs->work / PH_MICROSECOND,
             stats->cycle.pauses, stats->cycle.longest_pause / PH_MICROSECOND,
             stats->cycle.faulted_pages);
    ph_print(&line, " allocation_mib_s=%zu collection_mib_s=%zu",
             stats->totals.allocation_rate / PH_MIB, stats->totals.collection_rate / PH_MIB);
    ph_sink_end_line(&stats->log, &line);
}

void ph_stats_read(const struct ph_stats *stats, struct ph_counters *counters) {
    *counters = stats->totals;
    counters->barrier = stats->totals.barrier ? stats->totals.barrier : PH_BARRIER_NONE;
    /* The sweep frees the old places of moved blocks too. */
    counters->moved_bytes = ph_moved_bytes();
    counters->reclaimed_bytes = ph_excess(counters->reclaimed_bytes, counters->moved_bytes);
    counters->cycles = ph_load(&stats->cycles);
    counters->work_nanoseconds = total_work(stats);
    counters->least_utilization_percent =
        ph_excess(PH_UTILIZATION_WINDOW, stats->max_stalled) * 100 / PH_UTILIZATION_WINDOW;
}
