/* The heap's calls as a program would make them, and what tests most often ask of it. */
#pragma once

#include "lib/base/options.h"
#include "lib/heap/heap.h"
#include "lib/heap/space/extent.h"
#include "tests/heap/support/check.h"
#include "tests/heap/support/kernel.h"
#include "tests/heap/support/require.h"

static struct ph_space *const space = &ph_primary_space;

/* What a program that has shown no need of more may be left with. */
#define MIN_RETAINED (PH_RETAIN_WHILE_BUSY + PH_MIB)

/* Runs a statement that calls the heap below the level at which it takes its own locks. */
#define WITH_ALLOCATOR_LOCKS(...) (ph_lock_allocator(), (void)(__VA_ARGS__), ph_unlock_allocator())

/* As malloc and free. */
void *try_allocate(size_t size);
void release(void *block);

/* As try_allocate, but aborts on failure. */
void *allocate(size_t size);
/* As allocate, and makes every usable byte non-zero. */
void *allocate_dirty(size_t size);

/* Blocks of one size, in the order of allocation, with a byte set in each of their pages. */
struct batch {
    char **blocks;
    size_t count;
};
struct batch allocate_batch(size_t size, size_t total_bytes);
/* Frees the blocks that are left, except one in each `period`. A period of 0 frees all. */
void thin_out(struct batch batch, size_t period);
void release_batch(struct batch batch);

/* Makes the space strict, as start-up does under PHALLOC_CHECKS=strict. */
void start_strict_checks(void);

/* Checks the heap, and frees every block that is live in it. */
void release_everything(void);

/* Makes this thread act as a new one, or as an earlier one again, so that a test is repeatable. */
struct ph_cache *become_new_thread(void);
void become_thread(struct ph_cache *cache);

/* Runs the function on a real thread, until that has ended. */
void on_own_thread(void *(*body)(void *), void *argument);

struct ph_counters count_heap(void);

/* These ask the real kernel about the heap's slices. */
size_t heap_resident_bytes(void);
struct mappings heap_mappings(void);

static inline ph_slice run_of(const void *block) {
    return ph_run_first(space, ph_slice_of(space, block));
}

static inline struct ph_run_info *record_of(const void *block) {
    return ph_run_info(space, run_of(block));
}

static inline size_t pool_bytes(size_t tag) {
    return ph_slice_bytes(ph_load(&ph_pool(space, tag)->slices));
}

static inline char *frontier(void) {
    return ph_slice_address(space, ph_slice_count(space));
}
