/*
 * Whether the last user of some memory wrote to few of its pages, judged from as few as will tell.
 *
 * Pages are looked at until the evidence is clear either way. Zeroing by release and by writing are
 * each dear just after the other, so it takes more evidence to change the last verdict.
 */
#pragma once

#include "policies/arithmetic.h"

#include <stdbool.h>

struct ph_zero_probe {
    size_t blank, written; /* pages so far */
    bool was_dense;        /* the last verdict */
};

enum {
    /* Faulting a page in costs as much as writing zeroes to this many that are resident. */
    PH_ZERO_PROBE_ODDS = 32,
    /* Writing would have to fault them in first. */
    PH_ZERO_PROBE_ODDS_IF_SPARSE = 8,
    PH_ZERO_PROBE_MAX_WRITTEN = 12,
};

static inline bool ph_zero_probe_finds_sparse(struct ph_zero_probe survey) {
    const size_t odds = survey.was_dense ? PH_ZERO_PROBE_ODDS : PH_ZERO_PROBE_ODDS_IF_SPARSE;
    return survey.blank >= odds * (survey.written + 1);
}

static inline bool ph_zero_probe_is_over(struct ph_zero_probe survey) {
    return ph_zero_probe_finds_sparse(survey) || survey.written == PH_ZERO_PROBE_MAX_WRITTEN;
}

/* Steps of the golden ratio spread evenly wherever they stop, and fall in with no stride. */
static inline size_t ph_zero_probe_next(struct ph_zero_probe survey, size_t pages) {
    const uint64_t golden = 40503, whole = 65536;
    return (survey.blank + survey.written + 1) * golden % whole * pages / whole;
}

static inline void ph_zero_probe_note(struct ph_zero_probe *survey, bool blank) {
    survey->blank += blank;
    survey->written += !blank;
}
