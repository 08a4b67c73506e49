/* The tracer's jobs: to stop the threads, copy what they hold, and let them go. */
#pragma once

#include "lib/os/registers.h"
#include "lib/os/tracer.h"

enum ph_hold { PH_HOLD_ASKED, PH_HOLD_STOPPED, PH_HOLD_GONE };

struct ph_thread {
    int id;
    enum ph_hold hold;
    int signal; /* that it was about to take when it stopped, or 0 */
    struct ph_registers registers;
};

static inline struct ph_thread *ph_threads_begin(const struct ph_tracer *tracer) {
    return tracer->threads.area.data;
}

static inline size_t ph_threads_seized(const struct ph_tracer *tracer) {
    return tracer->threads.length / sizeof(struct ph_thread);
}

/* Stops all but the caller, and saves their registers and the signals queued for each. */
void ph_seize_threads(struct ph_tracer *tracer);

/* Saves the signals queued for the caller and for the whole process. */
void ph_save_callers_signals(struct ph_tracer *tracer);

/* The last job, also after a failure. */
void ph_release_threads(struct ph_tracer *tracer);
