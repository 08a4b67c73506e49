/*
 * The marking phase of one cycle. Each mode is a state machine: its start function sets `step` and
 * `next`, and the cycle calls `step` until `next` is PH_STEP_NONE or the pause has a skip reason.
 *
 * The modes need the collector's lock and no other.
 */
#pragma once

#include "lib/gc/weak/weak.h"
#include "lib/os/vm/write_tracker.h"

enum ph_step {
    PH_STEP_INCREMENT, /* takes tens of microseconds of the calling thread's time */
    PH_STEP_PAUSE,     /* stops the threads, and leaves signals blocked */
    PH_STEP_RECEIVE,   /* takes the results of the marker process, which must have finished */
    PH_STEP_NONE,      /* the marking has ended, with a `table` or a `failure` */
};

struct ph_marking {
    struct ph_mark_pause pause; /* first, for ph_marking_of */

    /* Set by the cycle and the pacer. */
    uint64_t pause_target;
    struct ph_mark_table *verify_table; /* NULL unless PHALLOC_GC_VERIFY is on */
    bool is_minor;                      /* the mode clears it if it has no marks to start from */
    bool expects_survivors;             /* most new blocks are likely to be live */
    bool must_finish;                   /* the next pause must be the last, however long it takes */

    /* Set by the mode as it goes. */
    void (*step)(struct ph_marking *marking);
    void *mode_state;
    enum ph_step next;
    bool is_urgent; /* the marker process has a short job, and a pause should follow it at once */

    /* The results. */
    const char *failure;              /* why this barrier cannot go on, as a clause */
    struct ph_mark_table *table;      /* its unreached blocks are garbage */
    const struct ph_tracker *tracker; /* that has write-protected the heap, or NULL */
    struct ph_weak_results weak;
    size_t faulted_pages;  /* on which the program took a write-protection fault */
    uint64_t fault_cost;   /* of each, in nanoseconds */
    size_t disputed_bytes; /* that only the reference marking reached */
    bool overran;          /* the last pause had no deadline */
    bool spared_links;     /* some blocks were kept only because weak links point to them */
};

static inline struct ph_marking *ph_marking_of(struct ph_mark_pause *pause) {
    return (struct ph_marking *)pause;
}

static inline void ph_marking_fail(struct ph_marking *marking, const char *failure) {
    marking->failure = failure;
    marking->next = PH_STEP_NONE;
}

/* Starts a marking with no barrier, whose only step is a pause. */
void ph_stop_the_world_start(struct ph_marking *marking);

/*
 * PHALLOC_GC_VERIFY; without a `verify_table` these do nothing. The first makes a reference marking
 * from scratch in the last pause, and returns false if the cycle must be skipped. The second, once
 * the barrier's marker has finished, marks and counts the blocks that only the reference reached.
 */
bool ph_verify_mark(struct ph_marking *marking);
void ph_verify_compare(struct ph_marking *marking, struct ph_marker *marker);
