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

enum {
    /* This many blank pages for each written one make a block sparse: a fault's worth of memset. */
    PH_ZERO_PROBE_ODDS = 32,
    /* Fewer will do after a sparse block, since memset would have to fault its pages in first. */
    PH_ZERO_PROBE_ODDS_IF_SPARSE = 8,
    /* This many written pages make a block dense. Fewer would often come up by chance. */
    PH_ZERO_PROBE_MAX_WRITTEN = 12,
};

/* Reads some of a block's `pages` with `is_blank`. `was_dense` is the result of the last probe. */
static inline bool ph_zero_probe_finds_sparse(const void *block, size_t pages,
                                              bool (*is_blank)(const void *block, size_t page),
                                              bool was_dense) {
    const size_t odds = was_dense ? PH_ZERO_PROBE_ODDS : PH_ZERO_PROBE_ODDS_IF_SPARSE;
    /* Steps of the golden ratio spread evenly and match no stride. */
    const uint64_t golden = 40503, whole = 65536;
    for (size_t read = 1, written = 0; written < PH_ZERO_PROBE_MAX_WRITTEN; read++) {
        written += !is_blank(block, read * golden % whole * pages / whole);
        if (read - written >= odds * (written + 1))
            return true;
    }
    return false;
}
