/* The counters by name, as text and as JSON. Nothing here allocates or touches the heap. */
#pragma once

#include "lib/base/counters.h"
#include "lib/base/outlet.h"

#include <stddef.h>

/* The length of the counter table. */
enum { PH_COUNTER_COUNT = sizeof(struct ph_counters) / sizeof(uint64_t) };

/* "group.name", for an index below PH_COUNTER_COUNT. */
const char *ph_counter_name(size_t index);
uint64_t ph_counter_value(const struct ph_counters *counters, size_t index);

struct ph_report {
    const char *program; /* any bytes */
    int pid;
    struct ph_counters counters;
};

/* Returns 0 or an errno value. */
int ph_report_write(const struct ph_report *report, enum ph_report_format format, int descriptor);
