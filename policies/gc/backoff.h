/* Exponential back-off, counted in cycles, for a way of collecting that has failed or not paid. */
#pragma once

#include "policies/arithmetic.h"

#include <stdbool.h>

/* One retry in this many cycles costs next to nothing, and still notices a change. */
enum { PH_MAX_BACKOFF = 64 };

/* A back-off starts zeroed. */
struct ph_backoff {
    size_t cycles_left, last_length;
};

/* Starts a back-off four times as long as the last one. */
static inline void ph_backoff_fail(struct ph_backoff *backoff) {
    backoff->last_length = ph_clamp(4 * backoff->last_length, 1, PH_MAX_BACKOFF);
    backoff->cycles_left = backoff->last_length;
}

static inline void ph_backoff_count_down(struct ph_backoff *backoff) {
    backoff->cycles_left = ph_excess(backoff->cycles_left, 1);
}

static inline void ph_backoff_update(struct ph_backoff *backoff, bool succeeded) {
    if (succeeded)
        *backoff = (struct ph_backoff){0};
    else
        ph_backoff_fail(backoff);
}
