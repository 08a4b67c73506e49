/* The heap as the layers above see it. Every function may be a process's or a thread's first call. */
#pragma once

#include "lib/base/counters.h"
#include "lib/os/compiler.h"

#include <stdbool.h>
#include <stddef.h>

/* The fast paths (these three will be PH_INLINE). */
/* A block from this thread's cache, or NULL: then call ph_heap_allocate_slow. */
void *ph_heap_allocate_cached(size_t size);
/* False if the cache does not take the block (NULL and foreign pointers too): call ph_heap_free_slow. */
bool ph_heap_free_cached(void *block);
/* Whether the address is in memory that the heap manages. Safe on any value. */
bool ph_heap_contains(const void *address);

/* Allocation takes any size, 0 and SIZE_MAX included. Failure is NULL with errno ENOMEM. */
void *ph_heap_allocate_slow(size_t size);
void *ph_heap_allocate_zeroed(size_t size);
void *ph_heap_allocate_aligned(size_t size, size_t alignment); /* any power of two */

/* These need ph_heap_contains(block). They abort with one line on a block that is seen not to be live. */
void ph_heap_free_slow(void *block);                 /* keeps errno */
void *ph_heap_reallocate(void *block, size_t size);  /* size > 0; failure leaves the block */
size_t ph_heap_usable_size(const void *block);

/* Returns every free page to the system but for `keep` bytes. True if any was returned. */
bool ph_heap_trim(size_t keep);

/* Walks the heap and fills in every counter. */
void ph_heap_count(struct ph_counters *counters);

/* Takes up ph_options. Until then the heap runs on the defaults. */
void ph_heap_configure(void);
/* Registers the fork handlers. */
void ph_heap_guard_fork(void);
