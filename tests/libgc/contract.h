/*
 * What bdwgc documents, compiled against its headers. The same program runs with bdwgc, as the
 * control, and with the replacement.
 *
 * A stale word can keep any one block alive. So a test makes a crowd of them, and asks that most
 * of the garbage goes and that all of the rest stays.
 */
#pragma once

#include "tests/capture.h"

#include <stdbool.h>

#define GC_THREADS
/* The variables are deprecated, and programs use them. */
#define GC_ATTR_DEPRECATED
#include <gc/gc.h>
#include <gc/gc_mark.h>

enum { CROWD = 1000, MOST = CROWD * 9 / 10, MIB = 1 << 20 };

extern bool under_phalloc, traces_malloc, searches_everywhere;

/* Collects, then reuses and dirties what was reclaimed. */
void collect_and_reuse(void);
/* Allocates garbage until a cycle starts by itself. */
void allocate_until_a_cycle(void);
void allocate_garbage(size_t bytes);

/* A block whose contents tell whether it has been reclaimed. */
void *new_witness(void);
bool is_intact(const void *witness);

/* A table that no cycle searches, and how many of its entries are NULL. */
void **new_table(void);
int cleared(void *const *table);

/* Fills every `step`th word of a place with a new block. The table has a link to each. */
void **fill_watched(void *place, size_t step);
/* Collects, and asserts that all of a table's blocks are still there, or that most have gone. */
void assert_fate(void *const *table, bool is_kept);

int run_callback_tests(void);
int run_kind_tests(void);
int run_root_tests(void);
int run_block_tests(void);
int run_lifetime_tests(void);
int run_thread_tests(void);
