/* The results of `phalloc compare`, as tables and as JSON. */
#pragma once

#include "cli/common/allocators.h"

#include <jansson.h>

/* Each kind of run measures two quantities. */
enum quantity { SECONDS, PEAK_BYTES, MEAN_BYTES, IDLE_BYTES, QUANTITIES };

struct contender {
    const struct allocator *allocator;
    double *samples[QUANTITIES]; /* one for each run; NAN if the run gave no such figure */
    char *failure;               /* how a run failed, which voids the samples; or NULL */
};

struct comparison {
    char **command;
    const char *binary; /* see struct program */
    size_t runs;        /* for the time and the peak */
    size_t memory_runs; /* for the mean and idle memory; may be 0 */
    size_t count;
    struct contender *contenders; /* phalloc is the first */
};

static inline size_t runs_of(const struct comparison *comparison, enum quantity quantity) {
    return quantity < MEAN_BYTES ? comparison->runs : comparison->memory_runs;
}

void print_comparison(const struct comparison *comparison);
json_t *comparison_json(const struct comparison *comparison);
json_t *allocator_json(const struct allocator *allocator);
