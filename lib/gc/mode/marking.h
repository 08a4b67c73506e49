/*
 * The marking phase of one cycle. Each mode is a state machine: its start function sets `step` and
 * `next`, and the cycle calls `step` until `next` is PH_STEP_NONE, the barrier has failed, a
 * deadline is missed, or the pause has a skip reason. The modes need the collector's lock and no
 * other.
 */
#pragma once

#include "lib/gc/mode/tracking.h"
#include "lib/gc/move/evacuate.h"
#include "lib/gc/weak/weak.h"

enum ph_step {
    PH_STEP_INCREMENT,    /* takes tens of microseconds of the calling thread's time */
    PH_STEP_PAUSE,        /* stops the threads, and leaves signals blocked */
    PH_STEP_AWAIT_MARKER, /* may be taken only once the marker process has done its job */
    PH_STEP_NONE,         /* the marking has ended */
};

struct ph_marking {
    struct ph_mark_pause pause; /* first, for ph_marking_of */

    /* Set by the cycle and the pacer. */
    struct ph_tracking *tracking; /* for `dirty-pages` */
    bool is_minor;                /* the mode clears it if it has no marks to start from */
    bool expects_survivors;       /* enough new blocks are likely to be live to track them all */
    bool has_deadline;            /* for `none` */
    bool is_outrun; /* the program must be slowed; the mode sets it too if writes outrun the marker
                     */
    size_t moves_until_use; /* the heap's use from which no pause is made just to move blocks */
    bool must_finish;       /* the next pause must be the last, however long it takes */

    /* Set by the mode as it goes. */
    void (*step)(struct ph_marking *marking);
    enum ph_step next;
    bool is_urgent;   /* the marker process has a short job, and a pause should follow it at once */
    bool has_overrun; /* the latest pause was allowed more than the pause target */

    /* The results. */
    bool missed_deadline;
    const char *barrier_failure; /* why this barrier cannot go on, as a clause */
    struct ph_mark_table *table; /* NULL until the marking is complete; then it shows the garbage */
    struct ph_weak_results weak;
    /* With `dirty-pages`: what the first round marked, and how far the heap has grown since. */
    size_t first_marked_bytes, grown_bytes;
    size_t faulted_pages;  /* on which the program took a write-protection fault */
    size_t disputed_bytes; /* that only the reference marking reached */
    bool spared_links;     /* snapshots have kept too much for the sake of weak links */
};

static inline struct ph_marking *ph_marking_of(struct ph_mark_pause *pause) {
    return (struct ph_marking *)pause;
}

/* These start a marking. Each mode's source file opens with its algorithm. */
void ph_stop_the_world_start(struct ph_marking *marking);
void ph_dirty_pages_start(struct ph_marking *marking);
void ph_snapshot_start(struct ph_marking *marking);

/* Frees the last snapshot's results, once they have been swept or abandoned. */
void ph_snapshot_discard(void);

/*
 * Starts a marker process that restores the huge pages which copy-on-write has split, since small
 * pages make the next clone ten times as slow. Returns false if none has been started.
 */
bool ph_recollapse_start(void);

/*
 * PHALLOC_GC_VERIFY; while it is off these do nothing. The first makes a reference marking
 * from scratch in the last pause, and returns false if the cycle must be skipped. The second, once
 * the barrier's marker has finished, marks and counts the blocks that only the reference reached.
 */
bool ph_verify_mark(struct ph_marking *marking);
void ph_verify_compare(struct ph_marking *marking, struct ph_marker *marker);
