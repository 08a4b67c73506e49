/* Threads. phalloc finds every thread and stack itself; this keeps what a program can ask about. */
#include "shim/libgc/internal.h"

#include <dlfcn.h>
#include <errno.h>

static PH_THREAD_LOCAL bool is_registered;
/* What the program last gave as this thread's. Its address is the thread's handle. */
static PH_THREAD_LOCAL struct gc_stack_base stated_base;

struct launch {
    gc_action *start;
    void *data;
};

void ph_libgc_note_registered(void) {
    is_registered = true;
}

static void *run_registered(void *record) {
    struct launch launch = *(struct launch *)record;
    phalloc_gc_free(record);
    is_registered = true;
    return launch.start(launch.data);
}

int GC_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, gc_action *start,
                      void *data) {
    struct launch *launch = phalloc_gc_malloc_uncollectable(sizeof *launch);
    if (launch == NULL)
        return EAGAIN;
    *launch = (struct launch){start, data};
    int error = pthread_create(thread, attributes, run_registered, launch);
    if (error != 0)
        phalloc_gc_free(launch);
    return error;
}

int GC_pthread_join(pthread_t thread, void **result) {
    return pthread_join(thread, result);
}

int GC_pthread_detach(pthread_t thread) {
    return pthread_detach(thread);
}

int GC_pthread_cancel(pthread_t thread) {
    return pthread_cancel(thread);
}

void GC_pthread_exit(void *result) {
    pthread_exit(result);
}

int GC_pthread_sigmask(int how, const sigset_t *signals, sigset_t *previous) {
    return pthread_sigmask(how, signals, previous);
}

void *GC_dlopen(const char *path, int mode) {
    return dlopen(path, mode);
}

void GC_allow_register_threads(void) {}

int GC_register_my_thread(const struct gc_stack_base *base) {
    if (is_registered)
        return GC_DUPLICATE;
    is_registered = true;
    stated_base = *base;
    return GC_SUCCESS;
}

int GC_unregister_my_thread(void) {
    is_registered = false;
    return GC_SUCCESS;
}

int GC_thread_is_registered(void) {
    return is_registered;
}

/* bdwgc searches from this frame up, wherever the action takes the stack pointer. */
void *GC_do_blocking(gc_action *action, void *data) {
    ph_libgc_distrust_stacks();
    return action(data);
}

void *GC_call_with_gc_active(gc_action *action, void *data) {
    return action(data);
}

void *GC_call_with_stack_base(void *(*action)(struct gc_stack_base *, void *), void *data) {
    struct gc_stack_base base = {&base};
    return action(&base, data);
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
    ph_libgc_lock();
    if (stated_base.cold_end == NULL && GC_get_stack_base(&stated_base) != GC_SUCCESS)
        ph_libgc_abort("Cannot find the thread's stack");
    *base = stated_base;
    ph_libgc_unlock();
    return &stated_base;
}

/* The program switches stacks, and the new one may lie within the old. */
void GC_set_stackbottom(void *thread, const struct gc_stack_base *base) {
    ph_libgc_distrust_stacks();
    *(thread != NULL ? (struct gc_stack_base *)thread : &stated_base) = *base;
}

void GC_register_altstack(PH_IGNORED void *stack, PH_IGNORED gc_word size,
                          PH_IGNORED void *signal_stack, PH_IGNORED gc_word signal_size) {
    ph_libgc_distrust_stacks();
}
