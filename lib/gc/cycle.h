/*
 * The collector's cycles. An allocation that takes the heap to its goal (policies/pacing.h) runs a
 * pause (pause.h); the allocations after it each sweep a little (sweep.h); and the end of the sweep
 * sets the next goal.
 *
 * A cycle that cannot be sure reclaims nothing, is counted, and says why the first time.
 *
 * These functions take the collector's lock, unless noted.
 */
#pragma once

#include "lib/base/counters.h"
#include "policies/pacing.h"

/* Starts pacing, if it has not started. It is cheap to call again. */
void ph_cycles_start(void);

enum ph_cycle_result { PH_CYCLE_DONE, PH_CYCLE_DISABLED, PH_CYCLE_SKIPPED };

/* Runs a whole cycle, sweep included. */
enum ph_cycle_result ph_cycle_run(void);

/* With the collector's lock. */
void ph_cycle_finish_sweep(void);

/* Pairs of these nest. */
void ph_cycles_disable(void);
void ph_cycles_enable(void);

struct ph_cycle_settings {
    struct ph_pacing pacing;
    bool plain_stacks; /* see phalloc.h */
};

struct ph_cycle_settings ph_cycles_settings(void);
void ph_cycles_configure(struct ph_cycle_settings settings);

/* Fills in the group `gc`, and returns how deeply cycles are disabled. */
size_t ph_cycles_count(struct ph_counters *counters);

/* With no lock: how many have run. */
uint64_t ph_cycles_done(void);
