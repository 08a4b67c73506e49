/*
 * The collector as the layers above see it. Beneath it the pacer (pacer.h) decides when to work,
 * a cycle (cycle.h) what comes next, and a barrier (barrier.h) how to mark.
 *
 * These functions take the collector's lock.
 */
#pragma once

#include "lib/base/counters.h"
#include "lib/gc/pacer.h"
#include "policies/gc/heap_goal.h"

/* Starts pacing, if it has not started. It is cheap to call again. */
void ph_collector_start(void);

/* Returns whether an option or a call has started the collector. Takes no lock. */
bool ph_collector_is_started(void);

/* At exit: ends any helper process. */
void ph_collector_finish(void);

enum ph_cycle_result { PH_CYCLE_DONE, PH_CYCLE_DISABLED, PH_CYCLE_SKIPPED };

/* Runs a whole major cycle, sweep included, that begins after the call. */
enum ph_cycle_result ph_collector_collect(void);

/* Works for up to this long, on a cycle that is under way or soon due. True if there is more. */
bool ph_collector_work(uint64_t nanoseconds);

/* Pairs of these nest. */
void ph_collector_inhibit(enum ph_inhibitor restraint);
void ph_collector_uninhibit(enum ph_inhibitor restraint);

struct ph_collector_config {
    struct ph_pacing pacing;
    bool plain_stacks; /* see phalloc.h */
};

struct ph_collector_config ph_collector_settings(void);
void ph_collector_configure(struct ph_collector_config settings);

/* After an option has changed. It does not start pacing. */
void ph_collector_reload_options(void);

/* Fills in the group `gc` and zeroes the other counters. Returns how deeply it is disabled. */
size_t ph_collector_read_counters(struct ph_counters *counters);
