/*
 * dlopen is wrapped so that only programs which load a library pay for ph_retarget_glibc.
 *
 * glibc takes $ORIGIN, the run path and the namespace from dlopen's return address, so the wrappers
 * must leave by a tail call. The static library has none: with -static they would displace the only
 * real dlopen.
 */
#include "lib/os/core/compiler.h"
#include "lib/os/core/output.h"
#include "lib/os/process/dso.h"
#include "shim/libc/retarget.h"

#include <dlfcn.h>

/* After the includes, since make learns of those from libtool's pass without PIC. */
#ifdef PIC

/* A tail call even in an unoptimised build. */
#if __has_attribute(musttail)
#define MAKES_TAIL_CALL
#define TAIL_CALL __attribute__((musttail))
#else
#define MAKES_TAIL_CALL __attribute__((optimize("O2", "optimize-sibling-calls")))
#define TAIL_CALL
#endif

static PH_NOINLINE int prepare(const char *file, int flags) {
    if (!file || ph_retarget_glibc() || !(flags & RTLD_DEEPBIND))
        return flags;
    ph_warn("loading %s without RTLD_DEEPBIND: cannot keep it from glibc's malloc", file);
    return flags & ~RTLD_DEEPBIND;
}

/* Any thread may fill `known`; all find the same function. */
static PH_NOINLINE void *next(const char *name, void *_Atomic *known) {
    void *function = *known;
    if (!function)
        function = ph_function_find(PH_LATER, name);
    /* Loaded after glibc, we can still be reached from a library that depends on us. */
    if (!function)
        function = ph_function_find(PH_EARLIER, name);
    if (!function)
        ph_fatal("%s: not available in this executable", name);
    *known = function;
    return function;
}

PH_EXPORT MAKES_TAIL_CALL void *dlopen(const char *file, int flags) {
    static void *_Atomic known;
    void *(*real)(const char *, int) = next("dlopen", &known);
    TAIL_CALL return real(file, prepare(file, flags));
}

PH_EXPORT MAKES_TAIL_CALL void *dlmopen(Lmid_t namespace, const char *file, int flags) {
    static void *_Atomic known;
    void *(*real)(Lmid_t, const char *, int) = next("dlmopen", &known);
    /* Any other namespace has a libc of its own, which we do not replace. */
    TAIL_CALL return real(namespace, file, namespace == LM_ID_BASE ? prepare(file, flags) : flags);
}

#endif
