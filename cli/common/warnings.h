/* The counters that say that something was left undone, which no summary may leave out. */
#pragma once

#include <jansson.h>

/*
 * Adds the counters up over an array of statistics reports. Returns a line for each that is not 0,
 * such as "3 cycles skipped: ...", between `before` and `after`; or NULL. The caller frees it.
 */
char *describe_warnings(const json_t *reports, const char *before, const char *after);

/* Returns the sum of one counter over an array of reports. */
double counter_total(const json_t *reports, const char *group, const char *name);
