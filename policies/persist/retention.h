/* Which snapshots to keep. Those with a name or a pin stay until someone drops them. */
#pragma once

#include "policies/arithmetic.h"

#include <stdbool.h>

/* Enough to look back past the run that went wrong, at the cost of a few heaps on disk at most. */
enum { PH_DEFAULT_KEPT = 3 };

struct ph_retention {
    size_t count; /* of the newest */
    uint64_t age; /* in nanoseconds; 0: any */
};

/* `newer` counts the unnamed snapshots that came after this one. The newest is never too old. */
static inline bool ph_is_retained(struct ph_retention retention, size_t newer, uint64_t age) {
    return newer < retention.count && (!newer || !retention.age || age <= retention.age);
}
