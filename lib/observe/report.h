/* The counters by name, and whole reports in each format. Nothing here uses the heap. */
#pragma once

#include "lib/base/counters.h"
#include "lib/base/report_sink.h"
#include "lib/observe/classes.h"

#include <stddef.h>

/* The length of the counter table. */
enum { PH_COUNTER_COUNT = sizeof(struct ph_counters) / sizeof(uint64_t) };

/* "group.name", for an index below PH_COUNTER_COUNT. */
const char *ph_counter_name(size_t index);
const char *ph_counter_meaning(size_t index);
uint64_t ph_counter_value(const struct ph_counters *counters, size_t index);

/* Returns the name of the barrier that the last cycle used. */
const char *ph_barrier_of(const struct ph_counters *counters);

/* Prints 125 as "0.125", and PH_UNKNOWN as the text `unknown`. */
void ph_print_thousandths(struct ph_output *output, uint64_t number, const char *unknown);

enum ph_occasion { PH_ON_CALL, PH_AT_START, PH_ON_INTERVAL, PH_AT_EXIT };

struct ph_report {
    const char *program; /* any bytes */
    int pid;
    struct ph_counters counters;
    enum ph_occasion occasion;
    uint64_t time;     /* since 1970 */
    uint64_t locality; /* in thousandths, or PH_UNKNOWN */
    struct ph_class_census classes;
};

/* Writes a report. Returns 0 or an errno value. */
int ph_report_write(const struct ph_report *report, enum ph_report_format format, int descriptor);
