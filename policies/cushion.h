/*
 * The cushion: how much empty memory the heap keeps instead of returning it.
 *
 * It is a small base plus what the program has earned. Each byte that is faulted back soon after
 * it was released earns a byte, and earnings fade with time. So a single spike goes back at once,
 * and a program that swings every second stops paying for faults after its second swing.
 */
#pragma once

#include "policies/arithmetic.h"

#include <stdbool.h>

/* The base, which ordinary programs' swings fit in. The heap adds a thirty-second of its size. */
#define PH_CUSHION_BASE (8 * PH_MIB)

/* As a bound: 256 MiB or an eighth of the heap, whichever is more. */
#define PH_CUSHION_AUTOMATIC SIZE_MAX

struct ph_cushion {
    size_t earned;
    size_t released; /* lately, and not yet faulted back */
    uint64_t aged_at;
};

/* Brings the cushion up to `now`; `refaulted` is the bytes faulted back since the last call. */
size_t ph_cushion_update(struct ph_cushion *cushion, uint64_t now, size_t refaulted,
                         size_t heap_bytes, size_t bound);

static inline void ph_cushion_note_release(struct ph_cushion *cushion, size_t bytes) {
    cushion->released += bytes;
}

/* Where a purge stops: a little under the cushion, so that releases are few and large. */
static inline size_t ph_cushion_purge_goal(size_t cushion) {
    return cushion - ph_min(cushion / 4, 2 * PH_MIB);
}

/*
 * Whether to release the empty pages of a span that is still in use. Each gap between survivors
 * costs a system call and the first splits a huge page, so a few pages are not worth it.
 */
static inline bool ph_worth_releasing(size_t empty, size_t resident) {
    return empty * 8 >= resident * 3;
}
