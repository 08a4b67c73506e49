#include "cli/compare/noise.h"

#include "cli/common/print.h"

#include <stdlib.h>

/* A normal variable is further than this many deviations from its mean 1% of the time. */
#define DEVIATIONS 2.576

static int by_value(const void *first, const void *second) {
    const double a = *(const double *)first, b = *(const double *)second;
    return (a > b) - (a < b);
}

struct spread spread_of(const double *values, size_t count) {
    double *sorted = memcpy(need(calloc(count, sizeof *values)), values, count * sizeof *values);
    qsort(sorted, count, sizeof *sorted, by_value);
    const struct spread spread = {sorted[0], (sorted[(count - 1) / 2] + sorted[count / 2]) / 2,
                                  sorted[count - 1]};
    free(sorted);
    return spread;
}

/* The Mann-Whitney test. Its normal approximation, with no correction for ties, errs to "no". */
bool differ_beyond_noise(const double *first, const double *second, size_t count) {
    long wins_less_losses = 0;
    for (size_t one = 0; one < count; one++)
        for (size_t other = 0; other < count; other++)
            wins_less_losses += by_value(&first[one], &second[other]);
    const double n = (double)count, variance = n * n * (2 * n + 1) / 12;
    /* The half is the correction for continuity. */
    const double distance = (double)labs(wins_less_losses) / 2 - 0.5;
    return distance > 0 && distance * distance > DEVIATIONS * DEVIATIONS * variance;
}
