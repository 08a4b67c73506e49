/* The tracer's jobs of stopping threads and letting them go. */
#pragma once

#include "lib/os/restart.h"
#include "lib/os/tracer.h"

enum ph_hold { PH_HOLD_ASKED, PH_HOLD_STOPPED, PH_HOLD_GONE };

/*
 * A client of a FUSE server whose call is aborted by the stop makes it again, under PTRACE_SYSCALL,
 * and counts as stopped only when that has returned. Frequent stops could otherwise abort it for
 * ever.
 */
enum ph_repeat { PH_REPEAT_NO, PH_REPEAT_IF_ABORTED, PH_REPEAT_ENTERING, PH_REPEAT_LEAVING };

struct ph_thread {
    enum ph_hold hold;
    bool is_client; /* it has been seen to wait for a FUSE server */
    enum ph_repeat repeat;
    struct ph_call request; /* the call to repeat */
    struct ph_tracee tracee;
    struct ph_restart restart;
};

static inline size_t ph_seized_count(const struct ph_tracer *tracer) {
    return tracer->threads.length / sizeof(struct ph_thread);
}

static inline struct ph_thread *ph_seized(const struct ph_tracer *tracer, size_t index) {
    return (struct ph_thread *)tracer->threads.area.data + index;
}

/* The first job: stops all but the caller. A thread that will not stop is a failure, not a hang. */
void ph_seize_threads(struct ph_tracer *tracer);

/* The last job, also after a failure. The tracer's end then lets all go at once. */
void ph_release_threads(struct ph_tracer *tracer);

/*
 * After a failure that has set `lingers`, these two take its place. The first lets the stopped
 * threads go. The second runs beside the program until every client has stopped and been let go.
 */
void ph_release_stopped_threads(struct ph_tracer *tracer);
void ph_release_late_threads(struct ph_tracer *tracer);

/* Between these two, the caller can run no errand. */
bool ph_seize_caller(struct ph_tracer *tracer);
void ph_release_caller(struct ph_tracer *tracer);
