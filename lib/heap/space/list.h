/* Doubly linked lists of runs, each named by its first slice. All zeroes is an empty list. */
#pragma once

#include "lib/heap/space/space.h"

static inline struct ph_link *ph_link(const struct ph_space *space, ph_slice run,
                                      enum ph_list_order order) {
    return &ph_run_info(space, run)->links[order];
}

static inline void ph_list_append(const struct ph_space *space, struct ph_list *list,
                                  enum ph_list_order order, ph_slice run) {
    PH_ASSERT(run && run != list->last && !list->first == !list->last);
    *ph_link(space, run, order) = (struct ph_link){.previous = list->last};
    *(list->last ? &ph_link(space, list->last, order)->next : &list->first) = run;
    list->last = run;
}

static inline void ph_list_remove(const struct ph_space *space, struct ph_list *list,
                                  enum ph_list_order order, ph_slice run) {
    const struct ph_link link = *ph_link(space, run, order);
    ph_slice *forward = link.previous ? &ph_link(space, link.previous, order)->next : &list->first;
    ph_slice *backward = link.next ? &ph_link(space, link.next, order)->previous : &list->last;
    PH_ASSERT(*forward == run && *backward == run);
    *forward = link.next;
    *backward = link.previous;
}
