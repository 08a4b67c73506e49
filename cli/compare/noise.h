/* Sums up repeated measurements, and tells a difference from noise. It assumes no distribution. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct spread {
    double least, median, most;
};

/* Of one value or more. */
struct spread spread_of(const double *values, size_t count);

/* With fewer, not even samples that do not overlap are told apart. */
enum { MIN_SIGNIFICANT_RUNS = 6 };

/* Whether one sample tends to be greater. Chance alone says so less than once in a hundred times.
 */
bool differ_beyond_noise(const double *first, const double *second, size_t count);
