/* When snapshots, which cannot clear weak links, give way to a cycle with no barrier. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum {
    /* The targets of links may take up this fraction of the heap before they are worth a pause. */
    PH_SPARED_DIVISOR = 8,
    /* A few small targets may have finalizers that hold something scarce. */
    PH_MAX_SPARING_SNAPSHOTS = 16,
};

/* `snapshots` in a row have spared something, and the last of them spared that many bytes. */
static inline bool ph_spared_too_much(size_t spared_bytes, size_t used_bytes, size_t snapshots) {
    return spared_bytes > used_bytes / PH_SPARED_DIVISOR || snapshots >= PH_MAX_SPARING_SNAPSHOTS;
}
