/* The tracer's jobs of stopping threads and letting them go. */
#pragma once

#include "lib/os/restart.h"
#include "lib/os/tracer.h"

enum ph_hold { PH_HOLD_ASKED, PH_HOLD_STOPPED, PH_HOLD_GONE };

struct ph_thread {
    enum ph_hold hold;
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

/* Between these two, the caller can run no errand. */
bool ph_seize_caller(struct ph_tracer *tracer);
void ph_release_caller(struct ph_tracer *tracer);
