/* Where a thread's stack ends, and which of its frames count. */
#include "shim/libgc/internal.h"

/* Is not inlined, so that its frame lies below the registers that its caller has saved. */
static PH_NOINLINE void *run_blocked(struct ph_libgc_thread *self, gc_action *action, void *data) {
    char *before = self->blocked_at;
    self->blocked_at = __builtin_frame_address(0);
    void *result = action(data);
    self->blocked_at = before;
    ph_libgc_await_resumption();
    return result;
}

void *GC_do_blocking(gc_action *action, void *data) {
    if (ph_libgc_self == NULL)
        return action(data);
    __builtin_unwind_init();
    void *volatile result = run_blocked(ph_libgc_self, action, data);
    return result;
}

void *GC_call_with_gc_active(gc_action *action, void *data) {
    struct ph_libgc_thread *self = ph_libgc_self;
    if (self == NULL)
        return action(data);
    /* The thread may have registered from a deeper frame, which has since returned. */
    if ((uintptr_t)*self->cold_end < (uintptr_t)__builtin_frame_address(0))
        *self->cold_end = __builtin_frame_address(0);
    char *blocked_at = atomic_exchange(&self->blocked_at, NULL);
    ph_libgc_await_resumption();
    void *result = action(data);
    self->blocked_at = blocked_at;
    return result;
}

PH_NOINLINE void *GC_call_with_stack_base(void *(*action)(struct gc_stack_base *, void *),
                                          void *data) {
    struct gc_stack_base base = {__builtin_frame_address(0)};
    void *volatile result = action(&base, data);
    return result;
}

int GC_get_stack_base(struct gc_stack_base *base) {
    pthread_attr_t attributes;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0)
        return GC_UNIMPLEMENTED;
    void *lowest;
    size_t size;
    int error = pthread_attr_getstack(&attributes, &lowest, &size);
    pthread_attr_destroy(&attributes);
    if (error != 0)
        return GC_UNIMPLEMENTED;
    base->cold_end = (char *)lowest + size;
    return GC_SUCCESS;
}

void *GC_get_my_stackbottom(struct gc_stack_base *base) {
    if (ph_libgc_self == NULL)
        ph_libgc_abort("The thread is not registered");
    base->cold_end = *ph_libgc_self->cold_end;
    return ph_libgc_self;
}

void GC_set_stackbottom(void *handle, const struct gc_stack_base *base) {
    struct ph_libgc_thread *thread = handle != NULL ? handle : ph_libgc_self;
    if (thread != NULL)
        *thread->cold_end = base->cold_end;
}

/* A pause finds a signal stack by itself. */
void GC_register_altstack(PH_IGNORED void *stack, PH_IGNORED gc_word size,
                          PH_IGNORED void *signal_stack, PH_IGNORED gc_word signal_size) {}
