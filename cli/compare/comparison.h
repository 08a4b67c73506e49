/* The results of `phalloc compare`, as tables and as JSON. */
#pragma once

#include "cli/common/allocators.h"

#include <jansson.h>

enum quantity { SECONDS, PEAK_BYTES, QUANTITIES };

struct contender {
    const struct allocator *allocator;
    double *samples[QUANTITIES]; /* one for each run */
    char *failure;               /* how a run failed, which voids the samples; or NULL */
};

struct comparison {
    char **command;
    const char *binary; /* see struct program */
    size_t runs, count;
    struct contender *contenders; /* phalloc is the first */
};

void print_comparison(const struct comparison *comparison);
json_t *comparison_json(const struct comparison *comparison);
json_t *allocator_json(const struct allocator *allocator);
