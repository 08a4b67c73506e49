/* Reduces the readings of one run, in order of time, to its mean and its idle memory. */
#pragma once

#include <stddef.h>

struct reading {
    double seconds; /* by the clock */
    double bytes;
    double processor_seconds; /* used so far */
};

/* Fewer readings say too little about a run, or about a period within one. */
enum { MIN_READINGS = 5 };

/* Returns the mean weighted by time, or NAN if there are too few readings. */
double mean_bytes(const struct reading *readings, size_t count);

/*
 * Returns the median over the last half second that used under 5% of one processor, or NAN if
 * there was none. The period is longer where half a second has too few readings.
 */
double idle_bytes(const struct reading *readings, size_t count);
