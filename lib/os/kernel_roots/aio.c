#include "lib/os/kernel_roots/aio.h"

#include "lib/os/core/syscall.h"

#include <linux/aio_abi.h>

/* MySQL can have 130. */
enum { MAX_CONTEXTS = 256 };

/* The start of a ring. Its events follow. */
struct header {
    uint32_t id, capacity, head, tail, magic, compatible_features, incompatible_features, size;
};
#define MAGIC 0xa10a10a1

/* Any thread of the program writes these. Every access is sequentially consistent. */
static struct context {
    _Atomic uintptr_t ring; /* its address, which is the context's identifier; 0 if unused */
    _Atomic uint64_t submitted;
    atomic_uint calls; /* to io_submit that have not been counted yet */
    atomic_int process;
} contexts[MAX_CONTEXTS];

static struct context *context_of(uintptr_t ring) {
    for (struct context *context = contexts; ring && context < contexts + MAX_CONTEXTS; context++)
        if (context->ring == ring)
            return context;
    return NULL;
}

static void forget(uintptr_t ring) {
    struct context *context = context_of(ring);
    if (context)
        context->ring = 0;
}

static void add_context(uintptr_t ring) {
    forget(ring);
    for (struct context *context = contexts; context < contexts + MAX_CONTEXTS; context++) {
        if (atomic_compare_exchange_strong(&context->ring, &(uintptr_t){0}, ring)) {
            context->submitted = 0;
            context->process = ph_process_id();
            return;
        }
    }
}

long ph_aio_call(ph_syscall_function *next, long number, long a, long b, long c) {
    struct context *context = number == SYS_io_submit ? context_of((uintptr_t)a) : NULL;
    if (context)
        context->calls++;
    /* Afterwards, another thread's new context could have the same address. */
    if (number == SYS_io_destroy)
        forget((uintptr_t)a);
    const long result = next(number, a, b, c);
    if (number == SYS_io_setup && result == 0)
        add_context(*(const aio_context_t *)b);
    if (context) {
        context->submitted += result > 0 ? (uint64_t)result : 0;
        context->calls--;
    }
    return result;
}

const char *ph_aio_add_events(struct ph_buffer *roots, const struct ph_mapping *ring) {
    const struct context *context = context_of(ring->range.from);
    /* A forked child has its parent's rings mapped, but cannot use them. */
    if (context && context->process != ph_process_id())
        return NULL;
    const uintptr_t events = ring->range.from + sizeof(struct header);
    struct header header;
    if (!context || !ph_copy_readable(&header, (struct ph_range){ring->range.from, events}) ||
        header.magic != MAGIC || header.size != sizeof header || header.tail >= header.capacity ||
        header.capacity > (ring->range.to - events) / sizeof(struct io_event))
        return "the requests of an AIO context cannot be counted";
    /* Fewer than `capacity` requests can be in flight. */
    if (context->calls || context->submitted % header.capacity != header.tail)
        return "an AIO context has requests in flight, whose pointers cannot be seen";
    for (size_t index = header.head % header.capacity; index != header.tail;
         index = (index + 1) % header.capacity)
        if (!ph_buffer_append(roots, (const struct io_event *)events + index,
                              sizeof(struct io_event)))
            return ph_reason_no_memory;
    return NULL;
}
