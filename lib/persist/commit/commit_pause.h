/*
 * The pause of a commit or a spill (lib/mark/pause.h). Unlike a cycle, a commit goes ahead even if
 * the other threads cannot be stopped, and must then check that they have changed nothing.
 */
#pragma once

#include "lib/os/vm/page_reader.h"
#include "lib/persist/heap/persistent.h"

struct ph_commit_pause {
    struct ph_persistent *heap;
    const char *refusal;    /* why the other threads are still running, as a clause; or NULL */
    bool is_alone;          /* the process has no other thread */
    bool may_meet_mprotect; /* only a program that is unaware of persistence may protect blocks */
    struct ph_page_reader pages;
};

typedef bool ph_commit_pause_job(struct ph_commit_pause *pause, void *context);

/*
 * Runs a job in a pause, where it may use the pager. If the job fails, copies the pager's error.
 * The caller holds the commit lock and no later one. Signals stay blocked until it unlocks.
 */
bool ph_commit_pause_run(struct ph_persistent *heap, ph_commit_pause_job *job, void *context,
                         struct ph_error *error);

/* The same, but only takes the locks: the job finds a `refusal`. */
bool ph_commit_pause_run_beside_threads(struct ph_persistent *heap, ph_commit_pause_job *job,
                                        void *context, struct ph_error *error);

/* Whether the threads have been stopped from the start until now. */
static inline bool ph_threads_stayed_stopped(const struct ph_commit_pause *pause) {
    return !pause->refusal && ph_world_is_stopped(&ph_paused_world);
}
