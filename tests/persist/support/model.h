/* Random changes to a heap that carries its own model: a table of blocks under the root "table". */
#pragma once

#include "tests/persist/support/heaps.h"

enum { SLOTS = 300 };

struct table {
    uint64_t round; /* counts the calls of change_at_random */
    struct slot {
        unsigned char *block;
        size_t size;
        uint64_t seed;
        size_t mark_at; /* one byte differs from the paint by `mark` */
        unsigned char mark;
        long references;
    } slots[SLOTS];
};

/* Allocates, frees, resizes, shares and writes to so many blocks. Makes the table if need be. */
void change_at_random(phalloc_heap *heap, struct choices *choices, size_t changes);

/* Requires that every block is as the table says, and returns the table. */
const struct table *check_blocks(phalloc_heap *heap);
