/* Whether the next cycle is minor. */
#pragma once

#include "policies/gc/schedule.h"

enum {
    /* Old blocks die too, and only a major cycle finds them. */
    PH_MAX_MINORS_IN_A_ROW = 16,
    /* In nanoseconds: a fault, and cleaning the page again. */
    PH_COST_OF_A_DIRTY_PAGE = 1000,
};

/*
 * `promoted` is what the old generation will have grown by after it. That may not take the room
 * which the next major cycle needs in order to run beside the program.
 */
static inline bool ph_minor_fits(size_t minors, size_t promoted, size_t headroom,
                                 size_t major_lead) {
    return minors < PH_MAX_MINORS_IN_A_ROW &&
           promoted <= ph_clamp(ph_excess(ph_soft_headroom(headroom), major_lead), headroom / 8,
                                headroom / 2);
}

/* Whether it freed more for its cost than a major cycle would, which frees all the room. */
static inline bool ph_minor_paid(uint64_t work, size_t dirty_pages, size_t freed,
                                 uint64_t major_work, size_t headroom) {
    const double cost = (double)work + (double)dirty_pages * PH_COST_OF_A_DIRTY_PAGE;
    return cost * (double)ph_soft_headroom(headroom) < (double)major_work * (double)freed;
}
