/*
 * An arena's allowance: how much empty memory it keeps even though the heap must grow as a result.
 *
 * Without one, threads whose needs swing pass the same memory to each other through the space for
 * ever, and meet at its lock. Each such call to the space earns 1 KiB, which costs about as much to
 * fault in as the call did. An allowance decays with time, so it settles where those calls take a
 * small share of the thread's time, and a thread that sleeps loses it.
 */
#pragma once

#include "policies/arithmetic.h"

/* An allowance is raised once in this many calls, which makes reading the clock cheap. */
enum { PH_SPACE_CALLS_PER_RAISE = 64 };

/* An allowance decays in steps of this time, and is gone after two seconds without a raise. */
#define PH_ALLOWANCE_STEP (16 * PH_MILLISECOND)

static inline size_t ph_allowance_decayed(size_t allowance, uint64_t elapsed) {
    const uint64_t steps = 128;
    return allowance * ph_excess(steps, elapsed / PH_ALLOWANCE_STEP) / steps;
}

/*
 * Returns the allowance after a raise. All allowances together stay well within the memory that the
 * heap retains, or a purge would release what the threads have just earned.
 */
static inline size_t ph_allowance_raised(size_t allowance, size_t of_others, size_t of_all) {
    return ph_min(allowance + PH_SPACE_CALLS_PER_RAISE * PH_KIB, ph_excess(of_all, of_others));
}

/* Whether a cached run may hold a block that needs fewer slices. It may waste a quarter more. */
static inline bool ph_cached_run_fits(size_t slices, size_t needed) {
    return slices >= needed && slices - needed <= needed / 4;
}
