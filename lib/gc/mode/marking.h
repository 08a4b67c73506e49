/*
 * A barrier is a way to mark. Each does that in steps, which cycle.c spaces out in time.
 *
 * Everything here needs the collector's lock and no other.
 */
#pragma once

#include "lib/base/options.h"
#include "lib/mark/mark_pause.h"
#include "lib/os/vm/write_tracker.h"

enum ph_step {
    PH_STEP_INCREMENT, /* some dozens of microseconds of this thread's time */
    PH_STEP_PAUSE,     /* stops the threads, and leaves signals blocked */
    PH_STEP_RECEIVE,   /* takes up the deputy's job, once that is done
                          (lib/os/process/marker_process.h) */
    PH_STEP_NONE,      /* the marking is over; see `pause.doubt` and `failure` */
};

/* One cycle's marking. */
struct ph_marking {
    struct ph_mark_pause pause;

    /* The terms. */
    uint64_t pause_target;
    bool is_minor;          /* the barrier may clear it at the start */
    bool expects_survivors; /* among the new blocks */
    bool is_hurried;        /* the next pause must be the last, however long */

    enum ph_step next;
    bool is_urgent; /* the deputy's job is short, and the pause after it should not wait */

    /* The results. */
    const char *failure;              /* why this barrier cannot go on, as a clause */
    struct ph_mark_table *table;      /* whose unreached blocks are garbage */
    const struct ph_tracker *tracker; /* that covers the heap, or NULL */
    size_t lingering_bytes;           /* that only finalizers have kept */
    size_t dirty_pages;               /* that cost the program a fault */
    size_t finalizers, disputed_bytes;
    bool overran;      /* its last pause had no deadline */
    bool spared_links; /* it kept some blocks only because it could not clear their weak links */
};

struct ph_mode {
    void (*start)(struct ph_marking *marking);
    void (*step)(struct ph_marking *marking);
};

extern PH_HIDDEN const struct ph_mode ph_stop_the_world_mode, ph_dirty_pages_mode, ph_snapshot_mode;

static inline void ph_marking_fail(struct ph_marking *marking, const char *failure) {
    marking->failure = failure;
    marking->next = PH_STEP_NONE;
}

/* Frees the last snapshot's results, once they have been swept or given up. */
void ph_snapshot_discard(void);
