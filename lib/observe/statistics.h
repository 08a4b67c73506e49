/* Reports on this process's heap: on request, and at exit to where PHALLOC_STATS says. */
#pragma once

#include "lib/base/options.h"
#include "lib/observe/report.h"

/* Walks the heap and writes a report. Returns 0 or an errno value. */
int ph_statistics_write(enum ph_report_format format, int descriptor);

/* At start-up: notes what the destination means before the program can change that. */
void ph_statistics_prepare(const struct ph_destination *destination);

/* At exit: writes the report to the prepared destination, or one line on why it cannot. */
void ph_statistics_deliver(void);
