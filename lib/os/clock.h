/* Monotonic time in nanoseconds. It costs a system call, so it is for slow paths only. */
#pragma once

#include "lib/os/system_call.h"
#include "policies/arithmetic.h"

#include <time.h>

/* 0 on failure. */
static inline uint64_t ph_read_clock(clockid_t clock) {
    struct timespec now = {0};
    PH_SYSTEM_CALL(SYS_clock_gettime, (uintptr_t)clock, (uintptr_t)&now);
    return (uint64_t)now.tv_sec * PH_SECOND + (uint64_t)now.tv_nsec;
}

static inline uint64_t ph_now(void) {
    return ph_read_clock(CLOCK_MONOTONIC);
}

/* The processor time of a process's threads; of this one's if the id is 0. */
static inline uint64_t ph_time_used_by(int process) {
    enum { PRECISE = 2, ID_SHIFT = 3 };
    return ph_read_clock((clockid_t)(~(unsigned)process << ID_SHIFT | PRECISE));
}

/* Since 1970. It can jump. */
static inline uint64_t ph_calendar_time(void) {
    return ph_read_clock(CLOCK_REALTIME);
}

/* A signal may cut it short. */
static inline void ph_sleep_for(uint64_t time) {
    const struct timespec span = {(time_t)(time / PH_SECOND), (long)(time % PH_SECOND)};
    PH_SYSTEM_CALL(SYS_nanosleep, (uintptr_t)&span);
}
