/* Whether the next cycle is minor, and so marks only the blocks that are new since the last one. */
#pragma once

#include "policies/gc/schedule.h"

#include <stdbool.h>

/* Old blocks die too, and only a major cycle finds them. */
enum { PH_MAX_MINORS_IN_A_ROW = 16 };

/*
 * Returns whether another minor cycle may run, after which the old generation will have grown by
 * `promoted`. Most of the headroom must remain, for the next major cycle to mark concurrently in.
 */
static inline bool ph_minor_fits(size_t minors, size_t promoted, size_t headroom) {
    return minors < PH_MAX_MINORS_IN_A_ROW && promoted <= headroom / 4;
}

/*
 * Returns whether a minor cycle freed more for its cost than a major one would have, which frees
 * all the soft headroom. The cost is its work and the program's faults on write-protected pages.
 */
static inline bool ph_minor_paid(uint64_t cost, size_t freed, uint64_t major_work,
                                 size_t headroom) {
    return (double)cost * (double)ph_soft_headroom(headroom) < (double)major_work * (double)freed;
}
