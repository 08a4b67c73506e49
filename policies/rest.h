/* How long the collector does without something that has failed, or has not paid. */
#pragma once

#include "policies/arithmetic.h"

#include <stdbool.h>

enum { PH_LONGEST_REST = 64 };

/* Counted in cycles. Each failure in a row makes it four times as long. It starts zeroed. */
struct ph_rest {
    size_t left, last;
};

static inline void ph_rest_start(struct ph_rest *rest) {
    rest->left = rest->last = ph_clamp(4 * rest->last, 1, PH_LONGEST_REST);
}

static inline void ph_rest_pass(struct ph_rest *rest) {
    rest->left = ph_excess(rest->left, 1);
}

static inline void ph_rest_judge(struct ph_rest *rest, bool paid) {
    if (paid)
        *rest = (struct ph_rest){0};
    else
        ph_rest_start(rest);
}
