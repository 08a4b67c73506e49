/*
 * The garbage collector, as the layers above it see it. It is a conservative mark-and-sweep
 * collector that never moves a block, and that reclaims nothing in a cycle which cannot be sure.
 *
 *   cycle.c     takes one cycle through its phases, and opens with the whole algorithm
 *   pacer.c     decides when a thread of the program works on the cycle, and for how long
 *   planner.c   chooses the next cycle's barrier and schedule, and whether it is minor
 *   mode/       marks, in one way for each value of PHALLOC_GC_BARRIER
 *   weak/       keeps finalizers and weak links
 *   sweep.c     frees what the marking did not reach
 *   stats.c     keeps the counters and writes the log
 *
 * The process has one collector, whose state is guarded by ph_collector_lock. The functions here
 * take that lock unless they say otherwise.
 */
#pragma once

#include "lib/base/counters.h"
#include "lib/gc/pacer.h"
#include "policies/gc/heap_goal.h"

/* Prepares PHALLOC_GC_LOG at start-up, before the program can close its descriptors. */
void ph_collector_open_log(void);

/* Makes allocation drive cycles from now on. A repeated call costs one load. */
void ph_collector_start(void);

/* Returns whether an option or a call has started the collector. Takes no lock. */
bool ph_collector_is_started(void);

/* Ends any marker process, at exit. */
void ph_collector_finish(void);

enum ph_cycle_result { PH_CYCLE_DONE, PH_CYCLE_DISABLED, PH_CYCLE_SKIPPED };

/* Runs a whole major cycle, sweep included, that begins after the call. */
enum ph_cycle_result ph_collector_collect(void);

/* Works for up to this long on a cycle that is under way or soon due. True if work remains. */
bool ph_collector_work(uint64_t nanoseconds);

/* Ends any cycle, and returns with the collector's lock, for another use of the mark table. */
void ph_collector_lock_idle(void);

/*
 * Raises or lowers the count of an inhibitor, which is in force while that count is positive.
 * Returns whether a disable that ends has put work off, which the second function then does.
 */
bool ph_collector_inhibit(enum ph_inhibitor inhibitor, bool raises);
void ph_collector_catch_up(void);

struct ph_collector_config {
    struct ph_pacing pacing;
    bool trims_stacks; /* `plain_stacks` in phalloc.h */
};

struct ph_collector_config ph_collector_settings(void);
void ph_collector_configure(struct ph_collector_config config);

/* Applies options that have changed, if the collector has started. */
void ph_collector_reload_options(void);

/* Fills in the group `gc`, zeroes the other counters, and returns the count of disables. */
size_t ph_collector_read_counters(struct ph_counters *counters);

struct ph_collector_totals {
    uint64_t reclaimed_bytes, pause_nanoseconds;
};

/* For a client's functions (lib/mark/client.h), which hold the lock already. */
struct ph_collector_totals ph_collector_totals_locked(void);
const struct ph_mark_table *
ph_collector_marks_locked(void); /* NULL until the marking is complete */

/* Returns how many cycles have finished marking. Takes no lock. */
uint64_t ph_collector_cycles_done(void);
