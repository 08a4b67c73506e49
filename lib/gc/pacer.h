/*
 * The pacer: gives the collector its turns. Threads that allocate take them, when the schedule
 * (policies/schedule.h) and the program's share of time (policies/quanta.h) allow; and so do
 * threads that ask for a cycle, or have time to spare.
 *
 * These functions take the collector's lock.
 */
#pragma once

#include "lib/base/counters.h"
#include "policies/pacing.h"

/* Starts pacing, if it has not started. It is cheap to call again. */
void ph_pacer_start(void);

/* At exit: ends any helper process. */
void ph_pacer_finish(void);

enum ph_cycle_result { PH_CYCLE_DONE, PH_CYCLE_DISABLED, PH_CYCLE_SKIPPED };

/* Runs a whole major cycle, sweep included, that begins after the call. */
enum ph_cycle_result ph_pacer_collect(void);

/* Works for up to this long, on a cycle that is under way or soon due. True if there is more. */
bool ph_pacer_work(uint64_t nanoseconds);

enum ph_restraint {
    PH_RESTRAINT_DISABLE, /* no cycle begins or ends */
    PH_RESTRAINT_HOLD,    /* allocations take no turn until memory presses */
    PH_RESTRAINTS,
};

/* Pairs of these nest. */
void ph_pacer_restrain(enum ph_restraint restraint);
void ph_pacer_release(enum ph_restraint restraint);

struct ph_cycle_settings {
    struct ph_pacing pacing;
    bool plain_stacks; /* see phalloc.h */
};

struct ph_cycle_settings ph_pacer_settings(void);
void ph_pacer_configure(struct ph_cycle_settings settings);

/* Overwrites all the counters, with zero but for the group `gc`. Returns how deeply it is disabled.
 */
size_t ph_pacer_count(struct ph_counters *counters);
