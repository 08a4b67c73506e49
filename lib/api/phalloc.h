/*
 * phalloc's own interface, for C and C++.
 *
 * A program needs none of this to use phalloc: malloc, free and operator new keep their usual
 * declarations. Every function here may be called from any thread, but not from a signal handler.
 * None allocates. Failure is -1 with errno set.
 */
#ifndef PHALLOC_H
#define PHALLOC_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

/* The version of the library that is running, such as "1.2.3". */
const char *phalloc_version(void);

/*
 * 1 if the address is in memory that phalloc manages, else 0. Any value is safe: nothing is read
 * through it. It does not tell a live block from a free one. Asked about a block fresh from malloc,
 * it tells whether phalloc is the allocator that serves this process.
 */
int phalloc_owns(const void *address);

/*
 * Stores the counter with a name such as "heap.allocated_bytes". Fails with ENOENT if there is no
 * such counter and with EINVAL on NULL. Each call walks the heap: to read several counters, use
 * phalloc_counters.
 */
int phalloc_counter(const char *name, uint64_t *value);

typedef struct phalloc_reading {
    const char *name; /* valid for the life of the process */
    uint64_t value;
} phalloc_reading;

/*
 * Reads every counter in one walk of the heap and stores the first `capacity` of them. Returns how
 * many there are, which a later version may raise. With a capacity of 0, `readings` may be NULL and
 * nothing is walked.
 */
size_t phalloc_counters(phalloc_reading *readings, size_t capacity);

typedef enum phalloc_format { PHALLOC_FORMAT_TEXT, PHALLOC_FORMAT_JSON } phalloc_format;

/*
 * Writes now, to an open descriptor, the report that PHALLOC_STATS writes at exit. Fails as write
 * does, but raises no SIGPIPE, and with EINVAL on an unknown format.
 */
int phalloc_report(int descriptor, phalloc_format format);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
