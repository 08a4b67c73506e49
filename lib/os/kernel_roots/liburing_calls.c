#include "lib/os/kernel_roots/io_uring_calls.h"

#include "lib/os/kernel_roots/io_uring_mirror.h"
#include "lib/os/process/dso.h"
#include "lib/os/process/imports.h"

#include <string.h>

/* The start of struct io_uring. Programs have its layout compiled in, by inline functions. */
struct liburing {
    struct {
        const _Atomic uint32_t *head, *tail;
        const uint32_t *mask, *entries, *flags, *dropped, *array;
        const char *sqes;
        uint32_t flushed, prepared;
        uint64_t rest[4];
    } sq;
    struct {
        const _Atomic uint32_t *head, *tail;
        const uint32_t *mask, *entries, *flags, *overflow;
        const char *cqes;
        uint64_t rest[4];
    } cq;
    uint32_t flags;
    int descriptor;
};

static struct ph_queues queues_of(const struct liburing *ring) {
    return (struct ph_queues){
        .descriptor = ring->descriptor,
        .flags = ring->flags,
        .sq_entries = *ring->sq.entries,
        .cq_entries = *ring->cq.entries,
        .sq_head = ring->sq.head,
        .cq_head = ring->cq.head,
        .cq_tail = ring->cq.tail,
        .sqes = ring->sq.sqes,
        .cqes = ring->cq.cqes,
    };
}

/* None of the watched functions has more arguments, and all of them are integers or pointers. */
#define ARGUMENTS void *a, void *b, void *c, void *d, void *e, void *f
typedef int liburing_function(ARGUMENTS);

static int init(liburing_function *next, ARGUMENTS) {
    const int result = next(a, b, c, d, e, f);
    if (result >= 0) {
        const struct ph_queues queues = queues_of(b);
        ph_mirror_forget(queues.sq_head);
        /* This lets another ring's messages find it. */
        ph_mirror_completions(&queues);
    }
    return result;
}

/* A wait may have failed because another thread has destroyed the ring. */
static int after_call(const struct ph_queues *queues, int result) {
    if (result >= 0)
        ph_mirror_completions(queues);
    return result;
}

static int submit(liburing_function *next, ARGUMENTS) {
    const struct liburing *ring = a;
    if (!ring || !ring->sq.head)
        return next(a, b, c, d, e, f);
    const struct ph_queues queues = queues_of(ring);
    ph_mirror_submissions(&queues, ring->sq.prepared);
    return after_call(&queues, next(a, b, c, d, e, f));
}

static int reap(liburing_function *next, ARGUMENTS) {
    const struct ph_queues queues = queues_of(a);
    ph_mirror_completions(&queues);
    return after_call(&queues, next(a, b, c, d, e, f));
}

static int destroy(liburing_function *next, ARGUMENTS) {
    const struct liburing *ring = a;
    if (ring->sq.head)
        ph_mirror_forget(ring->sq.head);
    return next(a, b, c, d, e, f);
}

// clang-format off
#define FOR_EACH_FUNCTION(apply)                        \
    apply(init, io_uring_queue_init)                    \
    apply(init, io_uring_queue_init_params)             \
    apply(submit, io_uring_submit)                      \
    apply(submit, io_uring_submit_and_get_events)       \
    apply(submit, io_uring_submit_and_wait)             \
    apply(submit, io_uring_submit_and_wait_min_timeout) \
    apply(submit, io_uring_submit_and_wait_reg)         \
    apply(submit, io_uring_submit_and_wait_timeout)     \
    apply(reap, __io_uring_get_cqe)                     \
    apply(reap, io_uring_get_events)                    \
    apply(reap, io_uring_peek_batch_cqe)                \
    apply(reap, io_uring_wait_cqe_timeout)              \
    apply(reap, io_uring_wait_cqes)                     \
    apply(reap, io_uring_wait_cqes_min_timeout)         \
    apply(destroy, io_uring_queue_exit)
// clang-format on

#define DEFINE_WRAPPER(watcher, name)                    \
    static liburing_function *next_of##name;             \
    static int wrapper_of##name(ARGUMENTS) {             \
        return watcher(next_of##name, a, b, c, d, e, f); \
    }
FOR_EACH_FUNCTION(DEFINE_WRAPPER)

static bool is_liburing(const struct ph_dso *dso, const void *unused) {
    (void)unused;
    const size_t soname = ph_dso_value(dso, DT_SONAME);
    return soname && dso->strings &&
           (strcmp(dso->strings + soname, "liburing.so.2") == 0 ||
            strcmp(dso->strings + soname, "liburing-ffi.so.2") == 0);
}

void ph_io_uring_watch_liburing(void) {
    struct ph_dso library;
    if (!ph_dso_find(PH_ANYWHERE, is_liburing, NULL, &library))
        return;
#define REDIRECT(watcher, name) \
    next_of##name = ph_redirect_imports_from(&library, #name, wrapper_of##name);
    FOR_EACH_FUNCTION(REDIRECT)
}
