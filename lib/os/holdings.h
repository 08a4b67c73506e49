/* The tracer's jobs of copying, to its `saved` buffer, what only the kernel has. */
#pragma once

#include "lib/os/tracer.h"

/* The stopped threads' registers, and the signals queued for each. */
void ph_save_holdings(struct ph_tracer *tracer);

/* The signals queued for the caller and for the whole process. */
void ph_save_callers_signals(struct ph_tracer *tracer);
