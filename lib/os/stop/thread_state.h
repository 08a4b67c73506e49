/* The tracer's jobs that copy the threads' registers and queued signals to its `saved` buffer. */
#pragma once

#include "lib/os/stop/tracer.h"

#include <signal.h>

/* Signals that programs leave blocked and pending for ever, and send no values with. */
#define PH_VALUELESS_SIGNALS                                                     \
    (PH_SIGNAL_BIT(SIGCHLD) | PH_SIGNAL_BIT(SIGPIPE) | PH_SIGNAL_BIT(SIGWINCH) | \
     PH_SIGNAL_BIT(SIGHUP))

/* Saves the stopped threads' registers, and the signals queued for each. */
void ph_save_thread_state(struct ph_tracer *tracer);

/* Saves the signals queued for the caller and for the whole process. */
void ph_save_callers_signals(struct ph_tracer *tracer);
