/* How long the collector does without something that has failed, or has not paid. */
#pragma once

#include "policies/arithmetic.h"

#include <stdbool.h>

enum { PH_MAX_BACKOFF = 64 };

/* Counted in cycles. Each failure in a row makes it four times as long. It starts zeroed. */
struct ph_backoff {
    size_t left, last;
};

static inline void ph_backoff_fail(struct ph_backoff *rest) {
    rest->left = rest->last = ph_clamp(4 * rest->last, 1, PH_MAX_BACKOFF);
}

static inline void ph_backoff_count_down(struct ph_backoff *rest) {
    rest->left = ph_excess(rest->left, 1);
}

static inline void ph_backoff_update(struct ph_backoff *rest, bool paid) {
    if (paid)
        *rest = (struct ph_backoff){0};
    else
        ph_backoff_fail(rest);
}
