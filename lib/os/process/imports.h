/*
 * Interposes on a glibc function at run time, so that processes that do not need it are untouched.
 */
#pragma once

#include <stdarg.h>

/*
 * Redirects calls of glibc's function `name` to `replacement`, also from DSOs that are loaded
 * later. Calls within glibc, and within a static executable, are not redirected. If another DSO
 * wraps the function, it keeps its callers and reaches `replacement` in place of glibc. Returns
 * glibc's function, or NULL. Call it while the process has one thread.
 */
void *ph_redirect_imports(const char *name, const void *replacement);

/* The same for a function of another library. */
struct ph_dso;
void *ph_redirect_imports_from(const struct ph_dso *library, const char *name,
                               const void *replacement);

/* Redirects the calls that one DSO makes through its GOT, even to a function of its own. */
void ph_redirect_imports_in(const struct ph_dso *dso, const char *name, const void *replacement);

/*
 * Defines a replacement for libc's syscall, which passes the number and six arguments to `handler`.
 * It must be variadic. A function owns the stack slot of a seventh parameter and may store to it,
 * but a caller that passes fewer arguments has a variable there.
 */
#define PH_DEFINE_SYSCALL_WRAPPER(name, handler)                                           \
    static long name(long number, ...) {                                                   \
        va_list list;                                                                      \
        va_start(list, number);                                                            \
        const long a = va_arg(list, long), b = va_arg(list, long), c = va_arg(list, long); \
        const long d = va_arg(list, long), e = va_arg(list, long), f = va_arg(list, long); \
        va_end(list);                                                                      \
        return handler(number, a, b, c, d, e, f);                                          \
    }
