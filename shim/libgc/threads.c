/*
 * The registered threads, whose stacks are roots. The table changes under the lock, by one store at
 * a time, so a pause can read it wherever it has stopped a thread.
 */
#include "shim/libgc/internal.h"

#include <dlfcn.h>
#include <semaphore.h>
#include <stdlib.h>
#include <unistd.h>

enum { BUCKETS = 256 };

extern void *__libc_stack_end;

char *GC_stackbottom;
PH_THREAD_LOCAL struct ph_libgc_thread *ph_libgc_self;

static struct ph_libgc_thread *_Atomic buckets[BUCKETS];

/* The table. */

static struct ph_libgc_thread *_Atomic *bucket_of(pthread_t id) {
    return &buckets[id * 0x9e3779b97f4a7c15 >> 56];
}

/* Of two records with one id, the older is of a thread that has finished. */
struct ph_libgc_thread *ph_libgc_find_thread(pthread_t id) {
    struct ph_libgc_thread *thread = *bucket_of(id);
    while (thread != NULL && thread->id != id)
        thread = thread->next;
    return thread;
}

void ph_libgc_visit_threads(void (*visit)(struct ph_libgc_thread *thread)) {
    for (size_t index = 0; index < BUCKETS; index++) {
        for (struct ph_libgc_thread *thread = buckets[index], *next; thread != NULL;
             thread = next) {
            next = thread->next;
            visit(thread);
        }
    }
}

static void add_self(void *cold_end, bool is_joinable) {
    struct ph_libgc_thread *self = malloc(sizeof *self);
    if (self == NULL)
        ph_libgc_abort("No memory to register a thread");
    *self = (struct ph_libgc_thread){.id = pthread_self(),
                                     .cold_end = &self->own_cold_end,
                                     .own_cold_end = cold_end,
                                     .is_joinable = is_joinable};
    ph_libgc_lock();
    self->next = *bucket_of(self->id);
    *bucket_of(self->id) = ph_libgc_self = self;
    ph_libgc_unlock();
}

static void remove_thread(struct ph_libgc_thread *thread) {
    struct ph_libgc_thread *_Atomic *place = bucket_of(thread->id);
    while (*place != thread)
        place = &(*place)->next;
    *place = thread->next;
    free(thread);
}

static void remove_if_other(struct ph_libgc_thread *thread) {
    if (thread != ph_libgc_self)
        remove_thread(thread);
}

void ph_libgc_forget_other_threads(void) {
    ph_libgc_visit_threads(remove_if_other);
}

/* Roots. */

static void push_result(struct ph_libgc_thread *thread) {
    if (thread->result != NULL)
        ph_libgc_mark(thread->result);
}

/* The last thread is this one, whose stack counts even if it has not registered. */
void ph_libgc_push_stacks(const struct ph_stack_state *threads, size_t count) {
    uintptr_t id_offset = pthread_self() - (uintptr_t)__builtin_thread_pointer();
    for (size_t index = 0; index < count; index++) {
        const struct ph_libgc_thread *thread =
            ph_libgc_find_thread(threads[index].thread_pointer + id_offset);
        struct ph_range stack = {threads[index].top, threads[index].thread_pointer};
        if (thread != NULL && !thread->has_finished) {
            stack.to = (uintptr_t)*thread->cold_end;
            if (thread->blocked_at != NULL && index + 1 < count)
                stack.from = (uintptr_t)thread->blocked_at;
        } else if (index + 1 < count) {
            continue;
        }
        ph_runtime->push_stack(stack);
    }
    ph_libgc_visit_threads(push_result);
}

/* Registering. */

void ph_libgc_register_first_thread(void) {
    struct gc_stack_base base = {__libc_stack_end};
    bool is_main = gettid() == getpid();
    if (ph_libgc_self != NULL || (!is_main && GC_get_stack_base(&base) != GC_SUCCESS))
        return;
    add_self(base.cold_end, false);
    if (!is_main)
        return;
    if (GC_stackbottom == NULL)
        GC_stackbottom = base.cold_end;
    ph_libgc_self->cold_end = &GC_stackbottom;
}

void GC_allow_register_threads(void) {}

int GC_register_my_thread(const struct gc_stack_base *base) {
    if (ph_libgc_self != NULL)
        return GC_DUPLICATE;
    add_self(base->cold_end, false);
    return GC_SUCCESS;
}

/* The record of a thread that can be joined stays until then, for the sake of its result. */
int GC_unregister_my_thread(void) {
    ph_libgc_lock();
    struct ph_libgc_thread *self = ph_libgc_self;
    ph_libgc_self = NULL;
    if (self != NULL && self->is_joinable)
        self->has_finished = true;
    else if (self != NULL)
        remove_thread(self);
    ph_libgc_unlock();
    return GC_SUCCESS;
}

int GC_thread_is_registered(void) {
    return ph_libgc_self != NULL;
}

/* The replacements for pthread's functions. */

struct launch {
    gc_action *start;
    void *data;
    bool is_joinable;
    sem_t has_registered;
};

static void unregister(PH_IGNORED const int *scope) {
    GC_unregister_my_thread();
}

static void *keep_result(void *result) {
    if (ph_libgc_self != NULL)
        ph_libgc_self->result = result;
    return result;
}

static void *run_registered(struct gc_stack_base *base, void *context) {
    struct launch *launch = context;
    add_self(base->cold_end, launch->is_joinable);
    __attribute__((cleanup(unregister), unused)) const int scope = 0;
    gc_action *start = launch->start;
    void *data = launch->data;
    sem_post(&launch->has_registered);
    return keep_result(start(data));
}

static void *run(void *launch) {
    return GC_call_with_stack_base(run_registered, launch);
}

/* Waits, since this thread's stack keeps the argument alive until the new one's does. */
int GC_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, gc_action *start,
                      void *data) {
    int state = PTHREAD_CREATE_JOINABLE;
    if (attributes != NULL)
        pthread_attr_getdetachstate(attributes, &state);
    struct launch launch = {start, data, .is_joinable = state == PTHREAD_CREATE_JOINABLE};
    sem_init(&launch.has_registered, 0, 0);
    int error = pthread_create(thread, attributes, run, &launch);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
    while (error == 0 && sem_wait(&launch.has_registered) != 0)
        continue;
    pthread_setcancelstate(state, NULL);
    sem_destroy(&launch.has_registered);
    return error;
}

/* Finds it before the thread is joined or detached, after which another may have its id. */
static struct ph_libgc_thread *find_joinable(pthread_t id) {
    ph_libgc_lock();
    struct ph_libgc_thread *thread = *bucket_of(id);
    while (thread != NULL && (thread->id != id || !thread->is_joinable))
        thread = thread->next;
    ph_libgc_unlock();
    return thread;
}

static int release_unless(int error, struct ph_libgc_thread *thread) {
    if (error != 0 || thread == NULL)
        return error;
    ph_libgc_lock();
    thread->is_joinable = false;
    if (thread->has_finished)
        remove_thread(thread);
    ph_libgc_unlock();
    return 0;
}

int GC_pthread_join(pthread_t id, void **result) {
    struct ph_libgc_thread *thread = find_joinable(id);
    return release_unless(pthread_join(id, result), thread);
}

int GC_pthread_detach(pthread_t id) {
    struct ph_libgc_thread *thread = find_joinable(id);
    return release_unless(pthread_detach(id), thread);
}

int GC_pthread_cancel(pthread_t thread) {
    return pthread_cancel(thread);
}

void GC_pthread_exit(void *result) {
    pthread_exit(keep_result(result));
}

void *GC_dlopen(const char *path, int mode) {
    return dlopen(path, mode);
}
