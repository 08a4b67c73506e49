/* The tracer's jobs of copying, to its `saved` buffer, what only the kernel has. */
#pragma once

#include "lib/os/stop/tracer.h"

#include <signal.h>

/* Programs leave these blocked and pending for ever, and do not send values with them. */
#define PH_VALUELESS_SIGNALS                                                     \
    (PH_SIGNAL_BIT(SIGCHLD) | PH_SIGNAL_BIT(SIGPIPE) | PH_SIGNAL_BIT(SIGWINCH) | \
     PH_SIGNAL_BIT(SIGHUP))

/* The stopped threads' registers, and the signals queued for each. */
void ph_save_thread_state(struct ph_tracer *tracer);

/* The signals queued for the caller and for the whole process. */
void ph_save_callers_signals(struct ph_tracer *tracer);
