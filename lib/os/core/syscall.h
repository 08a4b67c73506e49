/*
 * System calls for code that runs under the heap's locks.
 *
 * These avoid libc's wrappers for single calls, such as mmap, because other preloaded libraries
 * replace those with code that calls malloc. They never change errno.
 */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <unistd.h>

struct ph_syscall_arguments {
    uintptr_t value[6];
};

struct ph_syscall {
    long number;
    struct ph_syscall_arguments arguments;
};

#define PH_SIX_WORDS(a, b, c, d, e, f, ...)                                         \
    ((struct ph_syscall_arguments){{(uintptr_t)(a), (uintptr_t)(b), (uintptr_t)(c), \
                                    (uintptr_t)(d), (uintptr_t)(e), (uintptr_t)(f)}})

/*
 * Returns the call's result, or minus its error number. It takes one to six integers or pointers,
 * and those left out are zero. It goes through libc's syscall(), where tests inject failures.
 */
#define PH_SYSCALL(number, ...) ph_libc_syscall(number, PH_SIX_WORDS(__VA_ARGS__, 0, 0, 0, 0, 0, 0))

static inline long ph_libc_syscall(long number, struct ph_syscall_arguments arguments) {
    const uintptr_t *value = arguments.value;
    const int saved = errno;
    long result = syscall(number, value[0], value[1], value[2], value[3], value[4], value[5]);
    if (result == -1) {
        result = -errno;
        errno = saved;
    }
    return result;
}

/* Like PH_SYSCALL, but never touches errno or libc, so tasks (task.h) can use it. */
#define PH_RAW_SYSCALL(number, ...) \
    ph_raw_syscall(number, PH_SIX_WORDS(__VA_ARGS__, 0, 0, 0, 0, 0, 0))

#if defined(__x86_64__)
static inline long ph_raw_syscall(long number, struct ph_syscall_arguments arguments) {
    const uintptr_t *value = arguments.value;
    register uintptr_t fourth __asm__("r10") = value[3];
    register uintptr_t fifth __asm__("r8") = value[4];
    register uintptr_t sixth __asm__("r9") = value[5];
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(value[0]), "S"(value[1]), "d"(value[2]), "r"(fourth), "r"(fifth),
                       "r"(sixth)
                     : "rcx", "r11", "memory");
    return number;
}
#elif defined(__aarch64__)
static inline long ph_raw_syscall(long number, struct ph_syscall_arguments arguments) {
    const uintptr_t *value = arguments.value;
    register long call __asm__("x8") = number;
    register uintptr_t first __asm__("x0") = value[0];
    register uintptr_t second __asm__("x1") = value[1];
    register uintptr_t third __asm__("x2") = value[2];
    register uintptr_t fourth __asm__("x3") = value[3];
    register uintptr_t fifth __asm__("x4") = value[4];
    register uintptr_t sixth __asm__("x5") = value[5];
    __asm__ volatile("svc 0"
                     : "+r"(first)
                     : "r"(call), "r"(second), "r"(third), "r"(fourth), "r"(fifth), "r"(sixth)
                     : "memory");
    return (long)first;
}
#else
#error "phalloc supports x86-64 and aarch64"
#endif

static inline int ph_process_id(void) {
    return (int)PH_RAW_SYSCALL(SYS_getpid, 0);
}

static inline int ph_parent_id(void) {
    return (int)PH_RAW_SYSCALL(SYS_getppid, 0);
}
