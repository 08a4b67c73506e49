/*
 * The whole-heap check: everything that lib/heap/space/types.h and cache.h state, and that the
 * kernel agrees. It aborts at the first thing that does not hold. No other thread may be in the
 * heap.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* What a test has done that excuses the heap from a part of the check. */
extern struct excuses {
    bool stray_writes; /* pages that the heap takes for zero may not be */
    bool races;        /* an arena may have published an idle count that was out of date */
} excuses;

struct live_block {
    char *address;
    size_t size;
};

/* What the walk finds, less what caches hold, in address order. It lasts until the next check. */
struct live_blocks {
    struct live_block *blocks;
    size_t count;
};

struct live_blocks check_heap(void);

/* Orders anything that starts with an address, for qsort. */
int by_address(const void *a, const void *b);
