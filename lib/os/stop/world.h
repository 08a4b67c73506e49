/*
 * Stops every other thread of the process, in a way that the program cannot see.
 *
 * A lone thread has nothing to stop. Otherwise a helper process holds the threads with ptrace for
 * one pause (tracer.h), which needs no signal and no help from them.
 *
 * The caller holds every lock and is inside ph_call_on_pause_stack. It is not a child of vfork,
 * whose parent's threads would run on. Nothing here uses malloc or stdio, or a lock that a stopped
 * thread might hold.
 */
#pragma once

#include "lib/os/stop/registers.h"
#include "lib/os/stop/tracer.h"

struct ph_world;

/* One way of stopping threads. The functions below that have the same names say what each does. */
struct ph_stop_method {
    const char *(*stop)(struct ph_world *world);
    bool (*is_stopped)(const struct ph_world *world);
    bool (*resume)(struct ph_world *world);
};

extern PH_HIDDEN const struct ph_stop_method ph_stop_by_ptrace;

/* It starts zeroed, is never destroyed, and serves one pause after another. */
struct ph_world {
    /* Bytes in which to look for pointers: the stopped threads' registers, and queued signals. */
    struct ph_buffer saved;
    /* A struct ph_stack_state for each stopped thread. */
    struct ph_buffer stack_pointers;

    const struct ph_stop_method *holder; /* what keeps threads stopped now; NULL if none is */
    struct ph_tracer tracer;
};

/*
 * Stops the threads. Returns NULL, or why it cannot, as a clause; they are then all running again.
 * `method` may be NULL if the caller knows that it is alone and needs no queued signals saved.
 */
const char *ph_world_stop(struct ph_world *world, const struct ph_stop_method *method);

/* While they are stopped: NULL, or why `saved` may lack a pointer, as a clause. */
static inline const char *ph_world_unsaved(const struct ph_world *world) {
    return world->tracer.unsaved;
}

/* Whether they have stayed stopped from ph_world_stop until now. */
bool ph_world_is_stopped(const struct ph_world *world);

/* False if they did not stay stopped throughout, so that nothing seen in the pause is certain. */
bool ph_world_resume(struct ph_world *world);
