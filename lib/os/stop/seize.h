/* The tracer's job of stopping threads. */
#pragma once

#include "lib/os/stop/tracee.h"
#include "lib/os/stop/tracer.h"

static inline size_t ph_seized_count(const struct ph_tracer *tracer) {
    return tracer->threads.length / sizeof(struct ph_seized_thread);
}

static inline struct ph_seized_thread *ph_seized(const struct ph_tracer *tracer, size_t index) {
    return (struct ph_seized_thread *)tracer->threads.area.data + index;
}

/* The first job: stops all but the caller. A thread that will not stop is a failure, not a hang. */
void ph_seize_threads(struct ph_tracer *tracer);

/* Between these two, the caller can run no errand. */
bool ph_seize_caller(struct ph_tracer *tracer);
void ph_release_caller(struct ph_tracer *tracer);
