/*
 * The process's finalizers and weak links, and the weak processing that ends a marking.
 *
 * A SHORT link is set to NULL as soon as its target is found unreached. The unreached blocks'
 * finalizers are then queued, and each such block and all that it leads to stays alive until its
 * finalizer has run. A LONG link is set to NULL only if its target is still unreached after that.
 *
 * These functions need the collector's lock unless they say otherwise.
 */
#pragma once

#include "lib/mark/mark_pause.h"

struct ph_weak_results {
    size_t finalizers;        /* how many became due */
    size_t finalizable_bytes; /* marked only for the sake of finalizers */
};

/* Does the weak processing, in a pause. Returns false if the cycle must be skipped. */
bool ph_weak_process(struct ph_mark_pause *pause, struct ph_marker *marker,
                     struct ph_weak_results *results);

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

/* Queues and marks the unreached blocks whose finalizers may run. Writes to no block. */
void ph_finalizers_process(struct ph_marker *marker, struct ph_weak_results *results);

/* Stores the last `count` blocks that were queued. A snapshot passes these back to the program. */
void ph_finalizers_list_newest(void **blocks, size_t count);

/* Queues such blocks, and returns how many. Any for which there is no memory stays registered. */
size_t ph_finalizers_enqueue_listed(void *const *blocks, size_t count);

enum ph_link_strength { PH_LINK_SHORT, PH_LINK_LONG, PH_LINK_STRENGTHS };

/* Returns 1 if the link had a target already, 0 if not, and -1 if memory has run out. */
int ph_links_add(enum ph_link_strength strength, void **link, const void *target);

/* Forgets a link, and returns its target, or NULL if it had none. */
void *ph_links_remove(enum ph_link_strength strength, void **link);

bool ph_links_exist(void);

/* Marks every target, in a snapshot. Returns whether a link in live memory had an unreached one. */
bool ph_links_keep_targets(struct ph_marker *marker);

/* Clears and forgets the links of one strength whose targets are unreached, in a pause. */
void ph_links_clear(enum ph_link_strength strength, const struct ph_mark_table *table);

/* Forgets the links that lie in garbage, once all marking is over. */
void ph_links_forget_dead(const struct ph_mark_table *table);
