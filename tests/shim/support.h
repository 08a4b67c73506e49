/* What scenarios share. */
#pragma once

#include "tests/shim/scenario.h"

#include <errno.h>
#include <malloc.h>
#include <phalloc.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>
#include <unistd.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Absent under the control. */
#pragma weak phalloc_owns
#pragma weak phalloc_counter

/* For functions that glibc may lack. Non-PIE code could not call those through weak references. */
enum rare_free { BY_CFREE, BY_FREE_SIZED, BY_FREE_ALIGNED_SIZED, RARE_FREES };
void free_by(int rare_free, void *block, size_t claimed_size);

void *__libc_malloc(size_t size);
void __libc_free(void *block);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
void *__libc_valloc(size_t size);
void *__libc_pvalloc(size_t size);

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)
#define LENGTH(array) (sizeof(array) / sizeof *(array))

#define CHECK_NO_MEMORY(call) (errno = 0, CHECK((call) == NULL && errno == ENOMEM))

/* The smallest sizes, each side of every kind of boundary, and large ones. Ends with 0. */
extern const size_t sample_sizes[];
/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name to declare */
#define FOR_EACH_SIZE(size) \
    for (size_t size##_index = 0, size; (size = sample_sizes[size##_index]) != 0; size##_index++)
/* NOLINTEND(bugprone-macro-parentheses) */

size_t page_size(void);
bool is_aligned(const void *block, size_t alignment);
bool is_filled(const void *block, size_t size, int byte);
void *allocate_filled(size_t size, int byte);

/* An array of filled blocks, kept outside the heap and ended by NULL. */
void **allocate_many(size_t count, size_t size);
/* The same, with as many blocks as can be had; checks that the refusal is ENOMEM. */
void **allocate_until_refused(size_t size, size_t *count);
void free_many(void **blocks);

/* Allocates, resizes and frees blocks of every kind, and checks their contents. A few MiB live. */
void churn(unsigned steps);

void capture_standard_error(void);
/* Returns what was written meanwhile. */
const char *end_capture(void);

intmax_t number_after(const char *text, const char *label);
/* The number after `field`, such as "Threads:", in a file under /proc. Does not allocate. */
intmax_t proc_value(const char *path, const char *field);
/* A size from /proc/self/status, in bytes. */
intmax_t status_bytes(const char *field);
intmax_t resident(void);
intmax_t count_mappings(void);
/* One of phalloc's counters. */
intmax_t counter(const char *name);

pthread_t start_thread(void *(*function)(void *), void *argument);
void *join_thread(pthread_t thread);
/* Calls the function in a new thread, which then sleeps for good. Returns once it has been called.
 */
void run_then_sleep(void (*function)(void *), void *argument);
/* Threads that churn until the process ends. */
void start_churning_threads(unsigned count);

/* Runs the function in a forked child, which must succeed. */
void run_in_child(void (*function)(void));
void check_child_succeeds(pid_t child);

/* Opens a module from tests/shim/modules. */
void *open_module(const char *name, int flags);
/* dlsym, which must succeed. */
void *find_symbol(void *handle, const char *name);

#ifdef __cplusplus
}
#endif
