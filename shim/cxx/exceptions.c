/*
 * Keeps C++ exceptions out of routed heaps, which a handler may roll back, close or destroy.
 *
 * The runtime takes an exception from malloc, and the exception's constructor then copies its
 * message. So a thread's route is lifted from the allocation until the throw.
 *
 * Exporting the runtime's functions would put us in the way of every throw in every process, with
 * no sure way to tell which of several runtimes a caller wants. Instead they are redirected at
 * start-up, in a program that is linked with the library and can route.
 */
#include "lib/api/phalloc.h"
#include "lib/heap/thread/route.h"
#include "lib/os/process/dso.h"
#include "lib/os/process/imports.h"
#include "lib/os/process/sanitizer.h"

#include <string.h>
#include <sys/single_threaded.h>

/* The runtime's own functions. Written once, by the constructor. */
static struct {
    void *(*allocate)(size_t size);
    void *(*allocate_dependent)(void);
    void (*free)(void *exception);
    void *(*init_primary)(void *exception, void *type, void *destructor);
    void (*throw)(void *exception, void *type, void *destructor);
} runtime;

static void *allocate_exception(size_t size) {
    if (!ph_route())
        return runtime.allocate(size);
    phalloc_heap *route = NULL;
    phalloc_route(NULL, &route);
    void *exception = runtime.allocate(size);
    ph_self()->unthrown = (struct ph_unthrown){exception, route};
    return exception;
}

static void restore_route(const void *exception) {
    struct ph_unthrown *unthrown = &ph_self()->unthrown;
    if (unthrown->exception != exception)
        return;
    unthrown->exception = NULL;
    phalloc_route(unthrown->route, NULL);
}

/* std::rethrow_exception allocates one of these. */
static void *allocate_dependent_exception(void) {
    struct ph_cache *route = ph_route_suspend();
    void *exception = runtime.allocate_dependent();
    ph_route_resume(route);
    return exception;
}

/* This follows an allocation if the exception's constructor throws. */
static void free_exception(void *exception) {
    restore_route(exception);
    runtime.free(exception);
}

/* std::make_exception_ptr calls this, before the constructor, and never throws the exception. */
static void *init_primary_exception(void *exception, void *type, void *destructor) {
    restore_route(exception);
    return runtime.init_primary(exception, type, destructor);
}

static void throw_exception(void *exception, void *type, void *destructor) {
    restore_route(exception);
    runtime.throw(exception, type, destructor);
}

/* A DSO's table of strings has the names that it imports. */
static bool can_route(const struct ph_dso *dso, const void *self) {
    static const char name[] = "phalloc_route";
    return ph_dso_needs(dso, self) &&
           memmem(dso->strings, ph_dso_value(dso, DT_STRSZ), name, sizeof name);
}

/* Also redirects the runtime's own calls, by which its containers throw. */
static void *redirect(const struct ph_dso *library, const char *name, const void *replacement) {
    if (ph_function_find(PH_ANYWHERE, name) == ph_dso_function(library, name))
        ph_redirect_imports_in(library, name, replacement);
    return ph_redirect_imports_from(library, name, replacement);
}

/* After dlopen there may be other threads, and nothing can be routed. Nor can it in a sanitizer. */
__attribute__((constructor)) static void redirect_runtime(void) {
    struct ph_dso self, library;
    if (!__libc_single_threaded || ph_is_under_sanitizer() ||
        !ph_dso_find(PH_SELF, ph_dso_contains, (void *)redirect_runtime, &self) ||
        (self.name[0] && !ph_dso_find(PH_ANYWHERE, can_route, &self, NULL)) ||
        !ph_dso_find(PH_ANYWHERE, ph_dso_defines, "__cxa_allocate_exception", &library) ||
        !library.name[0] || !ph_dso_defines(&library, "__cxa_throw"))
        return;
    runtime.allocate = redirect(&library, "__cxa_allocate_exception", allocate_exception);
    runtime.allocate_dependent =
        redirect(&library, "__cxa_allocate_dependent_exception", allocate_dependent_exception);
    runtime.free = redirect(&library, "__cxa_free_exception", free_exception);
    runtime.init_primary =
        redirect(&library, "__cxa_init_primary_exception", init_primary_exception);
    runtime.throw = redirect(&library, "__cxa_throw", throw_exception);
}
