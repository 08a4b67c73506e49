/*
 * The client: a language runtime that takes part in cycles, as libgc.so.1 does for its programs. It
 * is told how a cycle goes, and names roots of its own in each pause.
 *
 * Its functions are called with the collector's lock, in a thread of the program. They must not
 * allocate from phalloc, nor call anything else that takes one of its locks.
 */
#pragma once

#include "lib/os/process/stack.h"

enum ph_event {
    PH_EVENT_CYCLE_BEGINS,
    /* These three come in every pause, in this order, and a cycle may have several pauses. */
    PH_EVENT_PAUSE_BEGINS,  /* the threads still run */
    PH_EVENT_ROOTS_SCANNED, /* they are about to resume */
    PH_EVENT_PAUSE_ENDS,
    /* A cycle that is skipped or abandoned has neither of these. */
    PH_EVENT_MARKING_ENDS,
    PH_EVENT_SWEEP_ENDS,
};

struct ph_client {
    /* Returns whether a cycle that is due may begin. */
    bool (*permits_cycle)(bool is_out_of_memory);
    void (*on_event)(enum ph_event event);
    /*
     * Names roots (root_policy.h), the threads' stacks among them. It is called once after each
     * PH_EVENT_PAUSE_BEGINS. If the threads could not be stopped, `count` is 0.
     */
    void (*name_roots)(const struct ph_stack_state *threads, size_t count);
    /* Returns whether a data segment is a root. The executable's name is empty. */
    bool (*wants_segment)(const char *name, void *start, size_t size);
};

/* NULL if there is none. Written and read under the collector's lock. */
extern PH_HIDDEN const struct ph_client *ph_client;

static inline bool ph_client_permits_cycle(bool is_out_of_memory) {
    return !ph_client || ph_client->permits_cycle(is_out_of_memory);
}

static inline void ph_client_tell(enum ph_event event) {
    if (ph_client)
        ph_client->on_event(event);
}
