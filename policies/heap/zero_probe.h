/*
 * Decides how calloc zeroes a large block that has been used before.
 *
 * Writing zeroes is quickest for a block whose pages will all be used, and releasing the pages for
 * one that is SPARSE: few of its pages will be. The last user is the guide, so calloc reads pages
 * until it is clear whether that user left nearly all of them zero. Each method is expensive just
 * after the other, so it takes more evidence to change the last result than to repeat it.
 */
#pragma once

#include "policies/arithmetic.h"

#include <stdbool.h>

struct ph_zero_probe {
    size_t blank, written; /* pages read so far */
    bool was_dense;        /* the result of the last probe */
};

enum {
    /* Blank pages for each written one that make a block sparse: about a fault's worth of memset.
     */
    PH_ZERO_PROBE_ODDS = 32,
    /* Fewer will do after a sparse block, since memset would have to fault its pages in first. */
    PH_ZERO_PROBE_ODDS_IF_SPARSE = 8,
    /* This many written pages make a block dense. Fewer would often come up by chance. */
    PH_ZERO_PROBE_MAX_WRITTEN = 12,
};

static inline bool ph_zero_probe_finds_sparse(struct ph_zero_probe probe) {
    const size_t odds = probe.was_dense ? PH_ZERO_PROBE_ODDS : PH_ZERO_PROBE_ODDS_IF_SPARSE;
    return probe.blank >= odds * (probe.written + 1);
}

static inline bool ph_zero_probe_is_over(struct ph_zero_probe probe) {
    return ph_zero_probe_finds_sparse(probe) || probe.written == PH_ZERO_PROBE_MAX_WRITTEN;
}

/* Returns the page to read next. Steps of the golden ratio spread evenly and match no stride. */
static inline size_t ph_zero_probe_next(struct ph_zero_probe probe, size_t pages) {
    const uint64_t golden = 40503, whole = 65536;
    return (probe.blank + probe.written + 1) * golden % whole * pages / whole;
}

static inline void ph_zero_probe_note(struct ph_zero_probe *probe, bool blank) {
    probe->blank += blank;
    probe->written += !blank;
}
