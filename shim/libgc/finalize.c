/*
 * Finalizers. phalloc is always told to run them on demand, and the demand is made here: that keeps
 * them from running under the allocation lock, and heeds an assignment to GC_finalize_on_demand.
 */
#include "shim/libgc/internal.h"

#include <errno.h>
#include <limits.h>

PH_DEFINE_SETTING(int, finalize_on_demand, 0)
PH_DEFINE_SETTING(gc_notifier *, finalizer_notifier, NULL)

static void set_finalizer(void *block, phalloc_finalizer finalizer, gc_finalizer **old_run,
                          void **old_data) {
    int saved_errno = errno;
    phalloc_finalizer old;
    if (phalloc_gc_set_finalizer(block, finalizer.run != NULL ? &finalizer : NULL, &old) != 0) {
        if (errno == ENOMEM) {
            PH_LIBGC_WARN("No memory to register a finalizer for 0x%lx", block);
            return;
        }
        /* What is not collectable never becomes unreachable. */
        old = (phalloc_finalizer){0};
    }
    errno = saved_errno;
    if (old_run != NULL)
        *old_run = old.run;
    if (old_data != NULL)
        *old_data = old.data;
}

#define DEFINE_REGISTRAR(name, order)                                                   \
    void GC_##name(void *block, gc_finalizer *run, void *data, gc_finalizer **old_run,  \
                   void **old_data) {                                                   \
        set_finalizer(block, (phalloc_finalizer){run, data, order}, old_run, old_data); \
    }                                                                                   \
    gc_registrar GC_debug_##name PH_SAME_AS(GC_##name);

DEFINE_REGISTRAR(register_finalizer, PHALLOC_FINALIZE_IN_ORDER)
DEFINE_REGISTRAR(register_finalizer_ignore_self, PHALLOC_FINALIZE_IN_ORDER_IGNORING_SELF)
DEFINE_REGISTRAR(register_finalizer_no_order, PHALLOC_FINALIZE_ANY_ORDER)

int GC_should_invoke_finalizers(void) {
    phalloc_gc_statistics statistics;
    phalloc_gc_get_statistics(&statistics);
    return statistics.finalizers_due != 0;
}

int GC_invoke_finalizers(void) {
    size_t count = phalloc_gc_run_finalizers();
    return count < INT_MAX ? (int)count : INT_MAX;
}

void ph_libgc_attend_to_finalizers(void) {
    if (ph_libgc_holds_lock())
        return;
    gc_notifier *notify = GC_finalizer_notifier;
    if (!GC_finalize_on_demand)
        phalloc_gc_run_finalizers();
    else if (notify != NULL)
        notify();
}
