/*
 * An arena's allowance: how much empty memory it holds on to although the heap must grow for it.
 *
 * Without one, threads whose needs swing pass the same memory round through the space for ever,
 * and take its lock and each other's to do so. Each such trip earns about as much memory as can be
 * faulted in for the trip's cost. An allowance fades with time, so it settles where trips take a
 * small share of the thread's time, and a thread that sleeps loses it.
 */
#pragma once

#include "policies/arithmetic.h"

#include <stdbool.h>

/* An allowance is reconsidered once in this many trips, which makes reading the clock cheap. */
enum { PH_SPACE_CALLS_PER_RAISE = 64 };

/* It fades in steps of this, and is gone after two seconds without a raise. */
#define PH_ALLOWANCE_STEP (16 * PH_MILLISECOND)

static inline size_t ph_allowance_decayed(size_t allowance, uint64_t elapsed) {
    const uint64_t steps = 128;
    return allowance * ph_excess(steps, elapsed / PH_ALLOWANCE_STEP) / steps;
}

/*
 * After PH_SPACE_CALLS_PER_RAISE trips. All threads' allowances together stay well within the
 * cushion, or a purge would release what they have just earned.
 */
static inline size_t ph_allowance_raised(size_t allowance, size_t of_others, size_t live_bytes,
                                         size_t retain) {
    const size_t of_all = ph_min(24 * PH_MIB + live_bytes / 2, retain / 8);
    return ph_min(allowance + PH_SPACE_CALLS_PER_RAISE * PH_KIB, ph_excess(of_all, of_others));
}

/* Whether a run that a large block has left may serve for one that needs `needed` slices. */
static inline bool ph_cached_run_fits(size_t slices, size_t needed) {
    return slices >= needed && slices - needed <= needed / 4;
}
