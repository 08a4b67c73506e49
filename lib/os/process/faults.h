/*
 * Recovery from faulting loads in the marker process, which has signal handlers of its own. That
 * process reads memory which the program may protect or unmap at any moment, and having the kernel
 * copy it instead would cost as much as the scan.
 */
#pragma once

#include "lib/os/core/metadata.h"

enum { PH_FAULT_STATUS = 2 }; /* with which a fault ends the process */

/*
 * Installs handlers by which a fault ends the process quietly, where the default action would dump
 * core. `is_recoverable` enables ph_faults_try, and needs a process that is a task (task.h).
 */
void ph_faults_catch(bool is_recoverable);

/*
 * Calls `run`, but abandons it and returns false if one of its loads from `range` faults. Any task
 * of the process may call this, and calls may nest.
 */
bool ph_faults_try(struct ph_range range, void (*run)(void *argument), void *argument);
