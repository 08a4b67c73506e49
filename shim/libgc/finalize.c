/*
 * Finalizers. phalloc is always told to run them on demand, and the demand is made here: that keeps
 * them from running under the allocation lock, and heeds an assignment to GC_finalize_on_demand.
 */
#include "shim/libgc/internal.h"

#include <limits.h>

PH_DEFINE_SETTING(int, finalize_on_demand, 0)
PH_DEFINE_SETTING(gc_notifier *, finalizer_notifier, NULL)

PH_INLINE void set_finalizer(void *block, struct ph_finalizer finalizer, gc_finalizer **old_run,
                             void **old_data) {
    int kind = GC_get_kind_and_size(block, NULL);
    if (finalizer.run == NULL)
        finalizer = (struct ph_finalizer){0};
    if (GC_base(block) != block || kind == PH_ATOMIC_UNCOLLECTABLE) {
        finalizer = (struct ph_finalizer){0}; /* it never becomes unreachable */
    } else if (!ph_libgc_swap_finalizer(block, kind, &finalizer)) {
        PH_LIBGC_WARN("No memory to register a finalizer for 0x%lx", block);
        return;
    }
    if (old_run != NULL)
        *old_run = finalizer.run;
    if (old_data != NULL)
        *old_data = finalizer.data;
}

#define DEFINE_REGISTRAR(name, order)                                                     \
    void GC_##name(void *block, gc_finalizer *run, void *data, gc_finalizer **old_run,    \
                   void **old_data) {                                                     \
        set_finalizer(block, (struct ph_finalizer){run, data, order}, old_run, old_data); \
    }                                                                                     \
    gc_registrar GC_debug_##name PH_SAME_AS(GC_##name);

DEFINE_REGISTRAR(register_finalizer, PH_IN_ORDER)
DEFINE_REGISTRAR(register_finalizer_ignore_self, PH_IN_ORDER_IGNORING_SELF)
DEFINE_REGISTRAR(register_finalizer_no_order, PH_ANY_ORDER)
DEFINE_REGISTRAR(register_finalizer_unreachable, PH_AFTER_ALL_OTHERS)

static _Atomic(gc_block_listener *) due_listener;

static void announce_due(void *block) {
    bool was_in_callback = ph_libgc_is_in_callback;
    ph_libgc_is_in_callback = true;
    gc_block_listener *tell = due_listener;
    if (tell != NULL)
        tell(block);
    ph_libgc_is_in_callback = was_in_callback;
}

void GC_set_await_finalize_proc(gc_block_listener *listener) {
    due_listener = listener;
    ph_runtime->watch_finalizers(announce_due);
}

gc_block_listener *GC_get_await_finalize_proc(void) {
    return due_listener;
}

int GC_should_invoke_finalizers(void) {
    return ph_runtime->finalizers_due() != 0;
}

int GC_invoke_finalizers(void) {
    size_t count = phalloc_gc_run_finalizers();
    return count < INT_MAX ? (int)count : INT_MAX;
}

/* A finalizer may register another. */
void GC_finalize_all(void) {
    ph_libgc_is_finalizing_all = true;
    while (ph_runtime->make_finalizers_due() > 0)
        phalloc_gc_run_finalizers();
    ph_libgc_is_finalizing_all = false;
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
