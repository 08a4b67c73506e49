/* Doubly linked lists of records, by slot number. All zeroes is an empty list. */
#pragma once

#include "lib/heap/space.h"

static inline struct ph_link *ph_link(const struct ph_space *space, ph_slot slot,
                                      enum ph_chain chain) {
    return &ph_record(space, slot)->links[chain];
}

static inline void ph_list_append(const struct ph_space *space, struct ph_list *list,
                                  enum ph_chain chain, ph_slot slot) {
    *ph_link(space, slot, chain) = (struct ph_link){.previous = list->last};
    *(list->last ? &ph_link(space, list->last, chain)->next : &list->first) = slot;
    list->last = slot;
}

static inline void ph_list_remove(const struct ph_space *space, struct ph_list *list,
                                  enum ph_chain chain, ph_slot slot) {
    const struct ph_link link = *ph_link(space, slot, chain);
    *(link.previous ? &ph_link(space, link.previous, chain)->next : &list->first) = link.next;
    *(link.next ? &ph_link(space, link.next, chain)->previous : &list->last) = link.previous;
}
