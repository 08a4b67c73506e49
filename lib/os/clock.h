/* Monotonic time in nanoseconds. It costs a system call, so it is for slow paths only. */
#pragma once

#include "lib/os/system_call.h"
#include "policies/arithmetic.h"

#include <time.h>

static inline uint64_t ph_now(void) {
    struct timespec now = {0};
    PH_SYSTEM_CALL(SYS_clock_gettime, CLOCK_MONOTONIC, (uintptr_t)&now);
    return (uint64_t)now.tv_sec * PH_SECOND + (uint64_t)now.tv_nsec;
}
