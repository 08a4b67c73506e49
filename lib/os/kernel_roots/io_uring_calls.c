#include "lib/os/kernel_roots/io_uring_calls.h"

#include "lib/os/core/syscall.h"
#include "lib/os/kernel_roots/io_uring_abi.h"
#include "lib/os/kernel_roots/io_uring_mirror.h"

#include <linux/io_uring.h>
#include <sys/mman.h>

enum { BY_REGISTERED_INDEX = 1 << 4 };

/* One thread sets a ring up before any enters it, but every thread may search them. */
static struct ring {
    atomic_int descriptor; /* plus one; 0 if the entry is unused */
    struct io_uring_params parameters;
    const char *_Atomic sq, *_Atomic cq, *_Atomic sqes; /* the program's mappings */
} rings[PH_MAX_MIRRORED_RINGS];
static atomic_size_t rings_used;

static struct ring *find(int descriptor) {
    for (size_t index = 0; descriptor >= 0 && index < rings_used; index++)
        if (rings[index].descriptor - 1 == descriptor)
            return &rings[index];
    return NULL;
}

static const _Atomic uint32_t *word_at(const char *mapping, uint32_t offset) {
    return (const _Atomic uint32_t *)(mapping + offset);
}

static void forget(struct ring *ring) {
    if (ring->sq)
        ph_mirror_forget(word_at(ring->sq, ring->parameters.sq_off.head));
    ring->sq = ring->cq = ring->sqes = NULL;
    ring->descriptor = 0;
}

static void add(int descriptor, const struct io_uring_params *parameters) {
    struct ring *closed = find(descriptor);
    if (closed)
        forget(closed);
    /* The kernel's thread takes submissions without any call. */
    if (parameters->flags & PH_SETUP_SQPOLL)
        return;
    for (size_t index = 0; index < PH_MAX_MIRRORED_RINGS; index++) {
        if (!atomic_compare_exchange_strong(&rings[index].descriptor, &(int){0}, descriptor + 1))
            continue;
        rings[index].parameters = *parameters;
        for (size_t used = rings_used; used <= index;)
            atomic_compare_exchange_weak(&rings_used, &used, index + 1);
        return;
    }
}

static void show_to_mirror(int descriptor, bool submits) {
    const struct ring *ring = find(descriptor);
    if (!ring || !ring->sq || !ring->cq || !ring->sqes)
        return;
    const struct io_uring_params *made = &ring->parameters;
    const struct ph_queues queues = {
        .descriptor = descriptor,
        .flags = made->flags,
        .sq_entries = made->sq_entries,
        .cq_entries = made->cq_entries,
        .sq_head = word_at(ring->sq, made->sq_off.head),
        .cq_head = word_at(ring->cq, made->cq_off.head),
        .cq_tail = word_at(ring->cq, made->cq_off.tail),
        .sq_array = made->flags & PH_SETUP_NO_SQARRAY
                        ? NULL
                        : (const uint32_t *)(ring->sq + made->sq_off.array),
        .sqes = ring->sqes,
        .cqes = ring->cq + made->cq_off.cqes,
    };
    if (submits)
        ph_mirror_submissions(&queues, *word_at(ring->sq, made->sq_off.tail));
    else
        ph_mirror_completions(&queues);
}

long ph_io_uring_call(ph_syscall_function *next, long number, long a, long b, long c, long d,
                      long e, long f) {
    const bool enters = number == SYS_io_uring_enter && !(d & BY_REGISTERED_INDEX);
    if (enters)
        show_to_mirror((int)a, (unsigned)b > 0);
    const long result = next(number, a, b, c, d, e, f);
    if (enters)
        show_to_mirror((int)a, false);
    else if (number == SYS_io_uring_setup && result >= 0)
        add((int)result, (const struct io_uring_params *)b);
    return result;
}

/* Takes the first mapping of each part, if it has all that the mirror will read. */
void ph_io_uring_note_mapping(const void *mapping, size_t size, int protection, int descriptor,
                              off_t offset) {
    struct ring *ring = mapping != MAP_FAILED && protection & PROT_READ ? find(descriptor) : NULL;
    if (!ring)
        return;
    const struct io_uring_params *made = &ring->parameters;
    const size_t sq_size = made->sq_off.array + made->sq_entries * sizeof(uint32_t);
    const size_t cq_size = made->cq_off.cqes + made->cq_entries * ph_cqe_size(made->flags);
    if (offset == 0 && !ring->sq && size >= sq_size) {
        ph_mirror_forget(word_at(mapping, made->sq_off.head));
        ring->sq = mapping;
    }
    if ((offset == 0 || offset == PH_CQ_OFFSET) && !ring->cq && size >= cq_size)
        ring->cq = mapping;
    if (offset == PH_SQES_OFFSET && !ring->sqes &&
        size >= made->sq_entries * ph_sqe_size(made->flags))
        ring->sqes = mapping;
}

static bool lies_in(const void *mapping, const void *start, size_t size) {
    return mapping && (uintptr_t)mapping - (uintptr_t)start < size;
}

void ph_io_uring_note_unmapping(const void *address, size_t size) {
    for (struct ring *ring = rings; ring < rings + rings_used; ring++)
        if (lies_in(ring->sq, address, size) || lies_in(ring->cq, address, size) ||
            lies_in(ring->sqes, address, size))
            forget(ring);
}
