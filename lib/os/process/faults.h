/*
 * Faults in a deputy (deputy.h), which has signal handlers of its own. It reads memory that the
 * program may protect or unmap at any moment, and a copy by the kernel costs as much as the scan.
 */
#pragma once

#include "lib/os/core/metadata.h"

/*
 * From now on a fault ends the process quietly, where the default action would dump core.
 * Only a process that is a task (task.h) can allow attempts.
 */
void ph_faults_catch(bool allows_attempts);

/*
 * After that, in any of its tasks: calls `run`, but abandons it and returns false if one of its
 * loads from `range` faults. Calls may nest.
 */
bool ph_faults_try(struct ph_range range, void (*run)(void *argument), void *argument);
