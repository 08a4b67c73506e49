/*
 * Keeps a seccomp filter from killing the process for a call that only the collector makes.
 *
 * A filter cannot be read. One that a container or service manager put round the program allows
 * the ordinary calls, and the unusual ones are tried in a child that can die alone. One that the
 * program put on itself may allow nothing but what the program does.
 */
#pragma once

#include "lib/os/core/compiler.h"

#include <stdbool.h>

bool ph_sandbox_has_filter(void);

/* Before the program's own code runs. Without this call, any filter is taken to be inherited. */
void ph_sandbox_init(void);

/* Whether this thread has a filter, where there was none at the start. */
bool ph_sandbox_is_self_imposed(void);
extern PH_HIDDEN const char ph_reason_confined[];

enum ph_facility {
    PH_FACILITY_TRACER,
    PH_FACILITY_TRACKER,
    PH_FACILITY_AFFINITY,
    PH_FACILITY_MARKER_PROCESS,
    PH_FACILITY_COUNT
};

/*
 * With the collector's lock: whether a facility's calls at worst fail. Under a
 * filter, the first call for each costs a fork.
 */
bool ph_sandbox_allows(enum ph_facility facility);
