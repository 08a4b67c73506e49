/*
 * Stands between the heap and the real kernel, by way of the linker's --wrap.
 *
 * It refuses calls on request, and behaves as other kernels and machines do. Its clock moves only
 * by what calls are said to cost, so no test depends on real time. It aborts on a call that the
 * heap may not make: an unexpected one, an unaligned one, or one that touches an obstacle.
 */
#pragma once

#include "policies/arithmetic.h"

#include <stdatomic.h>
#include <stdbool.h>

/* The system's setting for transparent huge pages; absent from a kernel built without them. */
enum system_huge_pages { SYSTEM_MADVISE, SYSTEM_ALWAYS, SYSTEM_NEVER, SYSTEM_ABSENT, SYSTEM_MODES };

/* All zeroes is this machine, but for the clock. Change it only while one thread is running. */
struct kernel {
    size_t page_size;
    unsigned address_bits;
    enum system_huge_pages huge_pages;
    bool huge_pages_are_expensive;
    uint64_t preemption;   /* a wait for the processor after each look at the clock */
    bool lacks_populate;   /* before Linux 5.14 */
    bool takes_hints_only; /* ignores MAP_FIXED_NOREPLACE, before Linux 4.17 */
    bool locks_pages;      /* refuses MADV_DONTNEED, as after mlockall */
    bool refuses_remap;
    bool refuses_lazy_release;    /* as gVisor does */
    bool is_short_of_memory;      /* takes pages as soon as they are advised MADV_FREE */
    bool threads_are_running;     /* other threads' processor clocks move */
    bool coarse_clock_is_stopped; /* so that no work is ever due by time */
    bool fails_late;              /* a refused mremap or MAP_FIXED has unmapped its destination */
    size_t fail_from, fail_end;   /* calls with these numbers are refused */

    _Atomic uint64_t now;
    _Atomic size_t calls, refusals, releases, lazy_releases, huge_requests, splits, futex_waits,
        futex_wakes;
    atomic_bool left_huge_pages_allowed; /* by refusing MADV_NOHUGEPAGE */
};

extern struct kernel kernel;

/* Refuses `count` calls, or all if that is SIZE_MAX, after letting `skip` through. */
void kernel_fail(size_t skip, size_t count);

/* Maps an obstacle, as another part of the program might. False if the range is not free. */
bool kernel_add_obstacle(void *address, size_t size);
/* Aborts if anything has been written to one. */
void kernel_check_obstacles(void);

/* Unmaps the obstacles and whatever was mapped at no fixed address since the last call. */
void kernel_forget_mappings(bool unmap);

/* What the real kernel says of a range. */
bool is_mapped(const void *address, size_t size);
size_t resident_bytes(const void *address, size_t size);
bool reads_as_zero(const void *address, size_t size); /* faults nothing in */

struct mappings {
    size_t count;
    size_t bytes_allowing_huge_pages; /* by advice */
};
struct mappings mappings_within(const void *address, size_t size);
