/* Reports on this process's heap: on request, and when and where the PHALLOC_STATS options say. */
#pragma once

#include "lib/base/report_sink.h"

/* Walks the heap and writes a report. Returns 0 or an errno value. */
int ph_statistics_write(enum ph_report_format format, int descriptor);

/* At start-up: resolves PHALLOC_STATS's destination, and schedules the reports on an interval. */
void ph_statistics_prepare(void);

/* At exit: writes the last report to the prepared destination, or one line on why it cannot. */
void ph_statistics_finish(void);
