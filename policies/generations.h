/* Whether the next cycle is minor, and how long to do without something that has not paid. */
#pragma once

#include "policies/schedule.h"

enum {
    /* Old blocks die too, and only a major cycle finds them. */
    PH_MOST_MINORS_IN_A_ROW = 16,
    /* In nanoseconds: a fault, and cleaning the page again. */
    PH_COST_OF_A_DIRTY_PAGE = 1000,
    PH_LONGEST_REST = 64,
};

/*
 * `promoted` is what the old generation will have grown by after it. That may not take the room
 * which the next major cycle needs in order to run beside the program.
 */
static inline bool ph_minor_fits(size_t minors, size_t promoted, size_t headroom,
                                 size_t major_lead) {
    return minors < PH_MOST_MINORS_IN_A_ROW &&
           promoted <= ph_clamp(ph_excess(ph_schedule_room(headroom), major_lead), headroom / 8,
                                headroom / 2);
}

/* Whether it freed more for its cost than a major cycle would, which frees all the room. */
static inline bool ph_minor_paid(uint64_t work, size_t dirty_pages, size_t freed,
                                 uint64_t major_work, size_t headroom) {
    const double cost = (double)work + (double)dirty_pages * PH_COST_OF_A_DIRTY_PAGE;
    return cost * (double)ph_schedule_room(headroom) < (double)major_work * (double)freed;
}

/* Whether faults alone took more than the program gives up, from threads that ran this long. */
static inline bool ph_faults_took_share(size_t dirty_pages, uint64_t running_time,
                                        size_t utilization_percent) {
    return dirty_pages * PH_COST_OF_A_DIRTY_PAGE > running_time / 100 * (100 - utilization_percent);
}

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
