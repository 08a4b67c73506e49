/* How a marking is divided among workers, and how its pause waits. */
#pragma once

#include "policies/arithmetic.h"

/* Whether to start helper threads. Scanning this much takes several times as long as a start. */
static inline bool ph_marking_needs_helpers(size_t scanned_bytes) {
    return scanned_bytes >= PH_MIB;
}

/* Returns the size of a range's pieces: enough to balance workers, each worth a system call. */
static inline size_t ph_marking_piece_size(size_t range_size) {
    return ph_max(256 * PH_KIB, range_size / 64);
}

/* Whether finding a large block's unwritten pages costs less than reading them. */
static inline bool ph_marking_skips_pages(size_t block_size) {
    return block_size >= PH_MIB;
}

/*
 * Returns how long pauses should sleep instead of yielding, after one has yielded for `waited`.
 * Stopping dozens of threads takes under 500 us. A longer wait probably gave the processor to
 * another process, and such waits may take a thirty-second of the time.
 */
static inline uint64_t ph_yield_backoff(uint64_t waited) {
    return waited < 500 * PH_MICROSECOND ? 0 : ph_min(32 * waited, PH_SECOND);
}
