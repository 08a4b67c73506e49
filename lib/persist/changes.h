/* A pause for a persistent heap, and what can be learnt of its pages within one. */
#pragma once

#include "lib/os/pages.h"
#include "lib/persist/persistent.h"

struct ph_stillness {
    struct ph_persistent *heap;
    const struct ph_world *world;
    const char *refusal; /* why the other threads are still running, as a clause; or NULL */
    bool is_alone;       /* there are none */
    struct ph_pages pages;
};

typedef bool ph_still_job(struct ph_stillness *stillness, void *context);

/*
 * With the commit lock alone. Runs the job with every lock, with signals blocked, on a stack of its
 * own, and with the other threads stopped if they can be. It may use the store.
 */
bool ph_hold_still(struct ph_persistent *heap, ph_still_job *job, void *context,
                   struct ph_trouble *trouble);

/* Whether the threads have been stopped from the start until now. */
bool ph_is_still(const struct ph_stillness *stillness);

/*
 * Adds to the pending pages all that may have changed since the last search. `news` gets the bytes
 * of those that are known to have, or that were not pending.
 */
bool ph_changes_find(struct ph_stillness *stillness, size_t *news);

/* Shows `visit` the process's own copies, or the whole range if those are not known. */
bool ph_changes_visit_copies(const struct ph_stillness *stillness, struct ph_range range,
                             ph_pages_visitor *visit, void *context);

/* Where a page can be read: in place, or copied to `spare`. NULL is a failure. */
const void *ph_changes_read(const struct ph_stillness *stillness, size_t index, void *spare);
