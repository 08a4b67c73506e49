/* A pause for a persistent heap: every lock is held, and the threads are stopped if they can be. */
#pragma once

#include "lib/os/vm/page_reader.h"
#include "lib/persist/heap/persistent.h"

struct ph_commit_pause {
    struct ph_persistent *heap;
    const struct ph_world *world;
    const char *refusal; /* why the other threads are still running, as a clause; or NULL */
    bool is_alone;       /* there are none */
    struct ph_page_reader pages;
};

typedef bool ph_commit_pause_job(struct ph_commit_pause *pause, void *context);

/*
 * With the commit lock alone. Runs the job with every lock, with signals blocked, on a stack of its
 * own, and with the other threads stopped if they can be. It may use the store.
 */
bool ph_commit_pause_run(struct ph_persistent *heap, ph_commit_pause_job *job, void *context,
                         struct ph_error *error);

/* Whether the threads have been stopped from the start until now. */
bool ph_threads_stayed_stopped(const struct ph_commit_pause *pause);

/* Only a program that does not know its heap for a persistent one may protect a block. */
static inline bool ph_may_be_protected(const struct ph_persistent *heap) {
    return !heap->number;
}
