/* What the tests of the public functions share. Each has a directory to itself. */
#pragma once

#include "phalloc.h"
#include "policies/arithmetic.h"
#include "tests/heap/support/choices.h"
#include "tests/heap/support/isolate.h"
#include "tests/persist/support/files.h"
#include "tests/persist/support/filter.h"

#include <errno.h>
#include <string.h>

#define PATH "heap"

/* These abort, with the cause, on a failure. */
#define OPEN(...) open_with(PATH, (phalloc_open_options){__VA_ARGS__})
phalloc_heap *open_with(const char *path, phalloc_open_options options);
void succeeds(long result);
void *allocate(phalloc_heap *heap, size_t size);
void *root(phalloc_heap *heap, const char *name);
phalloc_heap_statistics statistics_of(phalloc_heap *heap);

/* The last call has failed in this way. */
void assert_failed(bool failed, int error, const char *words);
#define ASSERT_OPEN_FAILS(error, words, ...) \
    assert_failed(!phalloc_open(PATH, &(phalloc_open_options){__VA_ARGS__}), error, words)

/* Contents that differ for each seed and at each offset. */
void *paint(void *block, size_t size, uint64_t seed);
bool is_painted(const void *block, size_t size, uint64_t seed);

/* A painted block under a root. The same name always gets the same size. */
void put(phalloc_heap *heap, const char *name, size_t size, uint64_t seed);
bool holds(phalloc_heap *heap, const char *name, size_t size, uint64_t seed);

/* The process's memory that no file can take. */
size_t anonymous_bytes(void);
