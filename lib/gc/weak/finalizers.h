/*
 * Finalizers. A cycle moves those of unreachable blocks to a queue, and keeps the blocks and all
 * that they lead to alive until they have run. Unless noted, these need the collector's lock.
 */
#pragma once

#include "lib/mark/mark.h"

enum ph_finalizer_order { PH_ANY_ORDER, PH_IN_ORDER, PH_IN_ORDER_IGNORING_SELF };

struct ph_finalizer {
    void (*run)(void *block, void *data); /* NULL: none */
    void *data;
    enum ph_finalizer_order order;
};

/* Exchanges `*finalizer` with the block's. False, with no change, if memory has run out. */
bool ph_finalizers_swap(void *block, struct ph_finalizer *finalizer);

size_t ph_finalizers_count(void);

/* Whether any block that has one is unreached. */
bool ph_finalizers_have_garbage(const struct ph_mark_table *table);

/* With no lock. */
size_t ph_finalizers_due(void);

/* With no lock. Runs those that are due, and returns how many. */
size_t ph_finalizers_run(void);

/* In a pause, before the marking. */
void ph_finalizers_mark_roots(struct ph_marker *marker);

/* In a pause, after it. Returns how many became due. The marking must then be finished again. */
size_t ph_finalizers_enqueue_unreached(struct ph_marker *marker);

/* In a snapshot: stores the blocks of the last `count` that became due. */
void ph_finalizers_list_newest(void **blocks, size_t count);

/* In its original. Returns how many became due: one for which there is no memory stays as it was.
 */
size_t ph_finalizers_make_due(void *const *blocks, size_t count);
