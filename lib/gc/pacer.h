/*
 * The pacer: gives the collector its turns. Threads that allocate take them, when the schedule
 * (policies/gc/schedule.h) and the program's share of time (policies/gc/utilization.h) allow; and
 * so do threads that ask for a cycle, or have time to spare.
 */
#pragma once

#include "lib/os/core/compiler.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* With no lock, before the heap grows by `size`: takes a turn if one is due. */
void ph_pacer_pace(size_t size);

/* The rest comes between these two, which take and give up the collector's lock. */
void ph_pacer_enter(void);
void ph_pacer_leave(void);

enum ph_inhibitor {
    PH_INHIBIT_DISABLE, /* no cycle begins or ends */
    PH_INHIBIT_HOLD,    /* allocations take no turn until memory presses */
    PH_INHIBITORS,
};

/* How many of each are in force. To change them, the lock alone can stand for ph_pacer_enter. */
extern PH_HIDDEN size_t ph_inhibitors[PH_INHIBITORS];

/* Whether there is marking or mending that a turn could get on with. */
bool ph_pacer_has_steps(void);

/* A turn that the program has asked for, until that time. It lets go of the lock for moments. */
void ph_pacer_mark_until(uint64_t end);

void ph_pacer_sweep_until(uint64_t end);
