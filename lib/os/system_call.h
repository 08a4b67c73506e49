/*
 * The one door to the kernel for code that runs under the heap's locks.
 *
 * It goes round libc's wrappers because other preloaded libraries replace those (mmap,
 * clock_gettime) with code that calls malloc. It never changes errno.
 */
#pragma once

#include <errno.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

struct ph_arguments {
    uintptr_t value[6];
};

/* The call's result, or minus its error number. Arguments left out are zero. */
#define PH_SYSTEM_CALL(number, ...) ph_system_call(number, (struct ph_arguments){{__VA_ARGS__}})

static inline long ph_system_call(long number, struct ph_arguments arguments) {
    const uintptr_t *value = arguments.value;
    const int saved = errno;
    long result = syscall(number, value[0], value[1], value[2], value[3], value[4], value[5]);
    if (result == -1) {
        result = -errno;
        errno = saved;
    }
    return result;
}
