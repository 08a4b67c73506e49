/* For one file of a program that is linked with --wrap=syscall, which defines `intercept`. */
#pragma once

#include <stdarg.h>
#include <stddef.h>

enum { SYSTEM_CALL_ARGUMENTS = 6 };

static long intercept(long number, long values[SYSTEM_CALL_ARGUMENTS]);

long __real_syscall(long number, ...);
long __wrap_syscall(long number, ...);

long __wrap_syscall(long number, ...) { /* NOLINT(misc-definitions-in-headers) */
    long values[SYSTEM_CALL_ARGUMENTS];
    va_list list;
    va_start(list, number);
    for (size_t index = 0; index < SYSTEM_CALL_ARGUMENTS; index++)
        values[index] = va_arg(list, long);
    va_end(list);
    return intercept(number, values);
}
