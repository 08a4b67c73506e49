/* Clocks, in nanoseconds. Each reading costs a system call, so they are for slow paths only. */
#pragma once

#include "lib/os/core/syscall.h"
#include "policies/arithmetic.h"

#include <linux/futex.h>
#include <stdbool.h>
#include <time.h>

static inline uint64_t ph_nanoseconds(struct timespec time) {
    return (uint64_t)time.tv_sec * PH_SECOND + (uint64_t)time.tv_nsec;
}

/* Returns 0 on failure. */
static inline uint64_t ph_read_clock(clockid_t clock) {
    struct timespec now = {0};
    PH_SYSCALL(SYS_clock_gettime, clock, &now);
    return ph_nanoseconds(now);
}

static inline uint64_t ph_now(void) {
    return ph_read_clock(CLOCK_MONOTONIC);
}

/* Returns this thread's CPU time, which includes what a hypervisor does on its behalf. */
static inline uint64_t ph_own_cpu_time(void) {
    return ph_read_clock(CLOCK_THREAD_CPUTIME_ID);
}

/* Returns the CPU time of all of a process's threads. The id 0 means this process. */
static inline uint64_t ph_process_cpu_time(int process) {
    enum { PRECISE = 2, ID_SHIFT = 3 }; /* how the kernel encodes a process's clock */
    return ph_read_clock((clockid_t)(~(unsigned)process << ID_SHIFT | PRECISE));
}

/* Returns the time since 1970, which can jump. */
static inline uint64_t ph_calendar_time(void) {
    return ph_read_clock(CLOCK_REALTIME);
}

static inline struct timespec ph_timespec(uint64_t time) {
    return (struct timespec){(time_t)(time / PH_SECOND), (long)(time % PH_SECOND)};
}

/* A signal may cut the sleep short. */
static inline void ph_sleep_for(uint64_t time) {
    const struct timespec duration = ph_timespec(time);
    PH_SYSCALL(SYS_nanosleep, &duration);
}

/* The same by a call that sandboxes allow, for code that runs with default settings. */
static inline void ph_sleep_on_futex(uint64_t time) {
    const struct timespec duration = ph_timespec(time);
    const uint32_t never_woken = 0;
    PH_SYSCALL(SYS_futex, &never_woken, FUTEX_WAIT_PRIVATE, 0, &duration);
}
