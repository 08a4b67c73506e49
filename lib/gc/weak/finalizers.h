/*
 * The process's finalizers. A cycle moves those of unreachable blocks to a queue, and keeps each
 * block and all that it leads to alive until its finalizer has run. These functions need the
 * collector's lock unless they say otherwise.
 */
#pragma once

#include "lib/mark/mark.h"

/* An ordered finalizer runs before those of the blocks that its own block leads to. */
enum ph_finalizer_order { PH_ANY_ORDER, PH_IN_ORDER, PH_IN_ORDER_IGNORING_SELF };

struct ph_finalizer {
    void (*run)(void *block, void *data); /* NULL: none */
    void *data;
    enum ph_finalizer_order order;
};

/* Exchanges `*finalizer` with the block's. False, with no change, if memory has run out. */
bool ph_finalizers_swap(void *block, struct ph_finalizer *finalizer);

/* Returns how many finalizers are registered and not yet due. */
size_t ph_finalizers_count(void);

/* Returns how many finalizers wait in the queue. Takes no lock and needs none. */
size_t ph_finalizers_due(void);

/* Runs the finalizers that are due, and returns how many. Call it with no lock. */
size_t ph_finalizers_run(void);

/* Marks the queued blocks and the data of every finalizer, in a pause. */
void ph_finalizers_mark_roots(struct ph_marker *marker);

/* Returns whether any block with a finalizer is unreached. */
bool ph_finalizers_any_unreached(const struct ph_mark_table *table);

/*
 * Queues and marks the unreached blocks whose finalizers may run, and returns how many. The caller
 * must then finish the marking again.
 */
size_t ph_finalizers_enqueue_unreached(struct ph_marker *marker);

/* Stores the last `count` blocks that were queued. A snapshot passes these back to the program. */
void ph_finalizers_list_newest(void **blocks, size_t count);

/* Queues such blocks, and returns how many. Any for which there is no memory stays registered. */
size_t ph_finalizers_enqueue_listed(void *const *blocks, size_t count);
