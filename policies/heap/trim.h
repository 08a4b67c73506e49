/*
 * Decides which calls to malloc_trim do their work.
 *
 * Some servers trim after every request. The next request would fault the same few pages back in,
 * and each trim reads the record of every span. So calls beyond a generous rate do nothing, as long
 * as little memory is free.
 */
#pragma once

#include "policies/arithmetic.h"

enum { PH_TRIMS_PER_SECOND = 32 };

/* A call beyond that rate may leave this much memory. */
#define PH_TRIM_SLACK (4 * PH_MIB)

/* A token bucket that holds one second's trims. `*paid_until` is its state, and starts at 0. */
static inline bool ph_trim_is_complete(uint64_t *paid_until, uint64_t now) {
    if (*paid_until >= now + PH_SECOND)
        return false;
    *paid_until = ph_max(*paid_until, now) + PH_SECOND / PH_TRIMS_PER_SECOND;
    return true;
}
