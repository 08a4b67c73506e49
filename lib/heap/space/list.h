/* Doubly linked lists of records, by slice number. All zeroes is an empty list. */
#pragma once

#include "lib/heap/space/space.h"

static inline struct ph_link *ph_link(const struct ph_space *space, ph_slice slice,
                                      enum ph_list_order chain) {
    return &ph_run_info(space, slice)->links[chain];
}

static inline void ph_list_append(const struct ph_space *space, struct ph_list *list,
                                  enum ph_list_order chain, ph_slice slice) {
    *ph_link(space, slice, chain) = (struct ph_link){.previous = list->last};
    *(list->last ? &ph_link(space, list->last, chain)->next : &list->first) = slice;
    list->last = slice;
}

static inline void ph_list_remove(const struct ph_space *space, struct ph_list *list,
                                  enum ph_list_order chain, ph_slice slice) {
    const struct ph_link link = *ph_link(space, slice, chain);
    *(link.previous ? &ph_link(space, link.previous, chain)->next : &list->first) = link.next;
    *(link.next ? &ph_link(space, link.next, chain)->previous : &list->last) = link.previous;
}
