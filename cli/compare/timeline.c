#include "cli/compare/timeline.h"

#include "cli/common/print.h"
#include "cli/compare/noise.h"

#include <math.h>
#include <stdlib.h>

/* The kernel reports processor time in ticks of 10 ms. These allow two, for timers and the like. */
#define IDLE_SECONDS 0.5
#define IDLE_PROCESSOR_SHARE 0.05

double mean_bytes(const struct reading *readings, size_t count) {
    if (count < MIN_READINGS)
        return NAN;
    double area = 0;
    for (const struct reading *each = readings + 1; each < readings + count; each++)
        area += (each[-1].bytes + each->bytes) / 2 * (each->seconds - each[-1].seconds);
    return area / (readings[count - 1].seconds - readings->seconds);
}

static bool is_idle(const struct reading *first, const struct reading *last) {
    /* The total falls when a process that has worked ends and nobody waits for it. */
    double used = 0;
    for (const struct reading *each = first; each < last; each++)
        used += fabs(each[1].processor_seconds - each->processor_seconds);
    return used < IDLE_PROCESSOR_SHARE * (last->seconds - first->seconds);
}

static double median_bytes(const struct reading *readings, size_t count) {
    double *values = need(calloc(count, sizeof *values));
    for (size_t index = 0; index < count; index++)
        values[index] = readings[index].bytes;
    const double median = spread_of(values, count).median;
    free(values);
    return median;
}

double idle_bytes(const struct reading *readings, size_t count) {
    for (size_t end = count; end >= MIN_READINGS; end--) {
        const struct reading *last = &readings[end - 1], *first = &readings[end - MIN_READINGS];
        while (first > readings && last->seconds - first->seconds < IDLE_SECONDS)
            first--;
        /* The median ignores a last reading that was taken as the program woke or exited. */
        if (last->seconds - first->seconds >= IDLE_SECONDS && is_idle(first, last))
            return median_bytes(first, (size_t)(last - first) + 1);
    }
    return NAN;
}
