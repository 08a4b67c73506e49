/* What drift.c needs of a collector. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct record {
    struct record *next; /* its only reference */
    uint64_t key;
    char text[];
};

struct usage {
    uint64_t cycles, traced_bytes, moved_bytes;
    uint64_t heap_bytes;                         /* in spans or pages that hold any object */
    uint64_t pauses, late_pauses, longest_pause; /* late: over 1 ms. All 0 if not known */
};

void start(bool may_move);
struct record *new_record(size_t size);
struct record **new_table(size_t count);
void collect(void);
struct usage read_usage(void);
