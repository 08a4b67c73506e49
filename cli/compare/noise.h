/* Summarises repeated measurements, and tells a difference from noise, for any distribution. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct spread {
    double min, median, max;
};

/* Returns the spread of one value or more. */
struct spread spread_of(const double *values, size_t count);

/* With fewer runs, even samples that do not overlap are within the noise. */
enum { MIN_SIGNIFICANT_RUNS = 6 };

/* Returns whether one sample tends to be greater, at a significance level of 1%. */
bool differ_beyond_noise(const double *first, const double *second, size_t count);
