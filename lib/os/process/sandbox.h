/*
 * Keeps a seccomp filter from killing the process for a system call that only the collector makes.
 *
 * A filter in force cannot be read. One inherited from a container or service manager allows the
 * ordinary calls, so the unusual ones are tried first in a child that can die alone. One that the
 * program imposes on itself may allow only what the program does, so nothing is tried under it. It
 * is examined as it is installed (seccomp.h), and if that was not seen it is taken to forbid all.
 */
#pragma once

#include "lib/os/core/compiler.h"

#include <stdbool.h>

bool ph_sandbox_has_filter(void);

/* A filter that is in force at the first call, or without any call, counts as inherited. */
void ph_sandbox_init(void);

/*
 * If set, it is held while a filter is installed, so that none arrives between another thread's
 * question and its calls. `acquire` returns false where it cannot wait.
 */
extern PH_HIDDEN struct ph_filter_lock {
    bool (*acquire)(void);
    void (*release)(void);
} ph_filter_lock;

/* Whether this thread may have a filter of the program's own that forbids even ordinary calls. */
bool ph_sandbox_is_self_imposed(void);
extern PH_HIDDEN const char ph_reason_confined[];

enum ph_facility {
    PH_FACILITY_TRACER,
    PH_FACILITY_STOP_SIGNAL,
    PH_FACILITY_WRITE_TRACKER,
    PH_FACILITY_AFFINITY,
    PH_FACILITY_MARKER_PROCESS,
    PH_FACILITY_PAGE_FILES,
    PH_FACILITY_RESIDENCY,
    PH_FACILITY_SPLITTING,
    PH_FACILITY_COUNT
};

/*
 * Whether a facility's system calls are safe to make: they may fail, but will not kill the process.
 * Under an inherited filter, the first question about each costs a fork. Needs the collector's
 * lock.
 */
bool ph_sandbox_allows(enum ph_facility facility);
