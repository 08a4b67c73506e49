/* The counters that say that something was left undone, which no summary may leave out. */
#pragma once

#include <jansson.h>

/*
 * Adds them up over an array of statistics reports. Returns a line for each that is not 0, as in
 * "3 cycles skipped: ...", between `before` and `after`; or NULL. The caller frees it.
 */
char *describe_warnings(const json_t *reports, const char *before, const char *after);

/* One counter, added up likewise. */
double counter_total(const json_t *reports, const char *group, const char *name);
