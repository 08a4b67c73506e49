#include "lib/os/kernel_roots/io_uring_mirror.h"

#include "lib/os/core/syscall.h"
#include "lib/os/kernel_roots/io_uring_abi.h"
#include "lib/os/kernel_roots/requests.h"
#include "policies/arithmetic.h"

#include <limits.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <time.h>

enum { SEND_VECTORIZED = 1 << 5, POLL_UPDATE_USER_DATA = 1 << 2, SOCKET_COMMANDS = 6 };

static struct mirror {
    _Alignas(64) atomic_uint is_locked;
    atomic_bool is_incomplete;
    /* The lock guards the rest. A pause reads `submitted`, which is stored after its request. */
    _Atomic uint32_t submitted;
    uint32_t completed, sq_entries;
    const void *submitter; /* the thread pointer of the only thread that has submitted, if any */
    bool has_many_submitters;
    struct ph_requests requests;
} mirrors[PH_MAX_MIRRORED_RINGS];

/* Each mirror's ring. They are apart from the mirrors because every thread searches them. */
static const void *_Atomic sq_heads[PH_MAX_MIRRORED_RINGS];
static atomic_int descriptors[PH_MAX_MIRRORED_RINGS];
static atomic_size_t mirrors_used;

/* Gives up after a second: the holder may be code that a signal has interrupted, or a parent. */
static bool lock(struct mirror *mirror) {
    enum { SPINS = 1000, SLEEPS = 10000 };
    static const struct timespec nap = {.tv_nsec = 50 * PH_MICROSECOND};
    for (int tries = 0; tries < SPINS + SLEEPS && !mirror->is_incomplete; tries++) {
        if (!mirror->is_locked && !atomic_exchange(&mirror->is_locked, true))
            return true;
        if (tries >= SPINS)
            PH_RAW_SYSCALL(SYS_futex, &mirror->is_locked, FUTEX_WAIT_PRIVATE, true, &nap);
    }
    mirror->is_incomplete = true;
    return false;
}

static void unlock(struct mirror *mirror) {
    atomic_store_explicit(&mirror->is_locked, false, memory_order_release);
}

static struct mirror *find(const void *sq_head) {
    for (size_t index = 0; index < mirrors_used; index++)
        if (sq_heads[index] == sq_head)
            return &mirrors[index];
    return NULL;
}

static struct mirror *find_or_add(const struct ph_queues *queues) {
    struct mirror *mirror = find(queues->sq_head);
    for (size_t index = 0; !mirror && index < PH_MAX_MIRRORED_RINGS; index++) {
        const void *owner = NULL;
        if (!atomic_compare_exchange_strong(&sq_heads[index], &owner, queues->sq_head) &&
            owner != queues->sq_head)
            continue;
        descriptors[index] = queues->descriptor;
        for (size_t used = mirrors_used; used <= index;)
            atomic_compare_exchange_weak(&mirrors_used, &used, index + 1);
        mirror = &mirrors[index];
    }
    if (mirror && queues->flags & ~(uint32_t)PH_SETUP_KNOWN_FLAGS)
        mirror->is_incomplete = true;
    return mirror;
}

void ph_mirror_forget(const _Atomic uint32_t *sq_head) {
    for (struct mirror *mirror; (mirror = find(sq_head));) {
        mirror->is_incomplete = false;
        if (!lock(mirror))
            return;
        ph_requests_clear(&mirror->requests);
        mirror->submitted = mirror->completed = mirror->sq_entries = 0;
        mirror->submitter = NULL;
        mirror->has_many_submitters = false;
        sq_heads[mirror - mirrors] = NULL;
        unlock(mirror);
    }
}

bool ph_mirror_is_complete(struct ph_range mapping, uint32_t consumed) {
    for (size_t index = 0; index < mirrors_used; index++) {
        if ((uintptr_t)sq_heads[index] - mapping.from >= mapping.to - mapping.from)
            continue;
        struct mirror *mirror = &mirrors[index];
        /* For good, since the counts wrap. */
        if (mirror->submitted - consumed > mirror->sq_entries)
            mirror->is_incomplete = true;
        return !mirror->is_incomplete;
    }
    return false;
}

/* Completions. */

/*
 * The kernel may reuse an entry that the program has read, and writes a batch before it moves the
 * tail. A lone submitter writes its own batches, and the kernel's workers write one entry at a
 * time. Otherwise half of the queue is left for a batch.
 */
static uint32_t intact_completions(const struct mirror *mirror, const struct ph_queues *queues) {
    const bool is_shared = mirror->has_many_submitters || queues->flags & PH_SETUP_SQPOLL;
    return is_shared ? queues->cq_entries / 2 : queues->cq_entries - 1;
}

static void take_completions(struct mirror *mirror, const struct ph_queues *queues) {
    const size_t size = ph_cqe_size(queues->flags);
    const uint32_t tail = *queues->cq_tail;
    if (tail - mirror->completed > queues->cq_entries)
        mirror->completed = tail - queues->cq_entries;
    for (; mirror->completed != tail; mirror->completed++) {
        const uint32_t position = mirror->completed;
        struct ph_cqe entry;
        memcpy(&entry, queues->cqes + (position & (queues->cq_entries - 1)) * size, sizeof entry);
        atomic_thread_fence(memory_order_acquire);
        const bool is_intact = (int32_t)(position - *queues->cq_head) >= 0 ||
                               *queues->cq_tail - position <= intact_completions(mirror, queues);
        if (is_intact && !(entry.flags & PH_CQE_HAS_MORE))
            ph_requests_complete(&mirror->requests, entry.user_data);
    }
}

void ph_mirror_completions(const struct ph_queues *queues) {
    struct mirror *mirror = find_or_add(queues);
    if (mirror && lock(mirror)) {
        take_completions(mirror, queues);
        unlock(mirror);
    }
}

/* Submissions. */

static void expect_completion(struct mirror *mirror, uint64_t user_data) {
    if (!ph_requests_add(&mirror->requests, user_data))
        mirror->is_incomplete = true;
}

static void keep(struct mirror *mirror, const struct ph_sqe *entry, uint64_t address) {
    if (!mirror->is_incomplete &&
        !ph_requests_add_address(&mirror->requests, entry->user_data, address))
        mirror->is_incomplete = true;
}

/* Keeps one word of each item. The kernel refuses a longer array. */
static void keep_array(struct mirror *mirror, const struct ph_sqe *entry, uint64_t array,
                       size_t count, size_t size, size_t offset) {
    for (size_t index = 0; array && count <= IOV_MAX && index < count; index++) {
        uint64_t word;
        memcpy(&word, (const char *)array + index * size + offset, sizeof word);
        keep(mirror, entry, word);
    }
}

static void keep_vector(struct mirror *mirror, const struct ph_sqe *entry, uint64_t vector,
                        size_t count) {
    keep_array(mirror, entry, vector, count, sizeof(struct iovec), 0);
}

/* The kernel copies these structures at submission, so the program may reuse them at once. */
static void keep_indirect_addresses(struct mirror *mirror, const struct ph_sqe *entry) {
    const struct msghdr *message = (const struct msghdr *)entry->address;
    switch (entry->address ? entry->opcode : 0) {
    case PH_OP_SEND:
    case PH_OP_SEND_ZC:
        if (entry->priority & SEND_VECTORIZED)
            keep_vector(mirror, entry, entry->address, entry->length);
        break;
    case PH_OP_READV:
    case PH_OP_WRITEV:
        keep_vector(mirror, entry, entry->address, entry->length);
        break;
    case PH_OP_SENDMSG:
    case PH_OP_SENDMSG_ZC:
    case PH_OP_RECVMSG:
        keep(mirror, entry, (uintptr_t)message->msg_name);
        keep(mirror, entry, (uintptr_t)message->msg_control);
        keep_vector(mirror, entry, (uintptr_t)message->msg_iov, message->msg_iovlen);
        break;
    case PH_OP_EPOLL_CTL:
        if (entry->length != EPOLL_CTL_DEL)
            keep_array(mirror, entry, entry->address, 1, 0, offsetof(struct epoll_event, data));
        break;
    case PH_OP_FUTEX_WAITV: /* a value, an address and flags */
        keep_array(mirror, entry, entry->address, entry->length, 3 * sizeof(uint64_t),
                   sizeof(uint64_t));
        break;
    default:
        break;
    }
}

static bool has_file_offset(uint8_t opcode) {
    return opcode == PH_OP_READ || opcode == PH_OP_READV || opcode == PH_OP_READ_FIXED ||
           opcode == PH_OP_WRITE || opcode == PH_OP_WRITEV || opcode == PH_OP_WRITE_FIXED;
}

/* Only its driver knows what a command leads to, unless it is one of the few for sockets. */
static bool is_understood(const struct ph_queues *queues, const struct ph_sqe *entry) {
    return entry->opcode == PH_OP_URING_CMD
               ? entry->address2 < SOCKET_COMMANDS && !(queues->flags & PH_SETUP_SQE128)
               : entry->opcode < PH_KNOWN_OPS;
}

static void add_request(struct mirror *mirror, const struct ph_sqe *entry) {
    expect_completion(mirror, entry->user_data);
    keep(mirror, entry, entry->address);
    keep(mirror, entry, has_file_offset(entry->opcode) ? 0 : entry->address2);
    keep(mirror, entry, entry->address3);
    keep_indirect_addresses(mirror, entry);

    if (entry->opcode == PH_OP_POLL_REMOVE && entry->length & POLL_UPDATE_USER_DATA)
        expect_completion(mirror, entry->address2);
    /* The notification may have a user_data of its own. */
    if ((entry->opcode == PH_OP_SEND_ZC || entry->opcode == PH_OP_SENDMSG_ZC) && entry->address3)
        expect_completion(mirror, entry->address3);
    /* A provided buffer outlasts its request, so it waits for a completion that never comes. */
    if (entry->opcode == PH_OP_PROVIDE_BUFFERS)
        expect_completion(mirror, entry->address);
}

/* A message is a completion on another ring. If that is unknown, the sender keeps it for good. */
static void add_message(struct mirror *sender, const struct ph_sqe *entry) {
    bool is_delivered = false;
    for (size_t index = 0; index < mirrors_used; index++) {
        if (sq_heads[index] && descriptors[index] == entry->descriptor && lock(&mirrors[index])) {
            expect_completion(&mirrors[index], entry->address2);
            unlock(&mirrors[index]);
            is_delivered = true;
        }
    }
    if (!is_delivered && lock(sender)) {
        expect_completion(sender, entry->address2);
        unlock(sender);
    }
}

/* Copies and adds the next entry. Returns false if there is none. */
static bool add_next(struct mirror *mirror, const struct ph_queues *queues, uint32_t end,
                     struct ph_sqe *entry) {
    const uint32_t position = mirror->submitted, mask = queues->sq_entries - 1;
    const size_t size = ph_sqe_size(queues->flags);
    if ((int32_t)(end - position) <= 0)
        return false;
    const uint32_t index = queues->sq_array ? queues->sq_array[position & mask] : position;
    memcpy(entry, queues->sqes + (index & mask) * size, sizeof *entry);
    atomic_thread_fence(memory_order_acquire);
    /* An entry that the kernel has consumed may have been overwritten. */
    if (position - *queues->sq_head >= queues->sq_entries || !is_understood(queues, entry)) {
        mirror->is_incomplete = true;
        return false;
    }
    add_request(mirror, entry);
    atomic_store_explicit(&mirror->submitted, position + 1, memory_order_release);
    return true;
}

void ph_mirror_submissions(const struct ph_queues *queues, uint32_t end) {
    struct mirror *mirror = find_or_add(queues);
    if (!mirror || !lock(mirror))
        return;
    const void *thread = __builtin_thread_pointer();
    mirror->has_many_submitters |= mirror->submitter && mirror->submitter != thread;
    mirror->submitter = thread;
    mirror->sq_entries = queues->sq_entries;
    /* First, since a new request may reuse the user_data of one that has completed. */
    take_completions(mirror, queues);
    for (struct ph_sqe entry; add_next(mirror, queues, end, &entry);) {
        if (entry.opcode != PH_OP_MSG_RING)
            continue;
        unlock(mirror);
        add_message(mirror, &entry);
        if (!lock(mirror))
            return;
    }
    unlock(mirror);
}
