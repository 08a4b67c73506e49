/* The places that only libc or the kernel can reach (combinations.h). */
#include "tests/gc/barriers/combinations.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>

MAKER(keys) {
    pthread_key_t *all = calloc(FORMS, sizeof *all);
    for (size_t number = 0; number < FORMS; number++)
        CHECK(pthread_key_create(&all[number], NULL) == 0);
    return all;
}

static void set_keys(void *holder, const struct contents *contents) {
    const pthread_key_t *all = holder;
    for (size_t number = 0; number < FORMS; number++)
        CHECK(pthread_setspecific(all[number], (void *)contents->words[number]) == 0);
}

MAKER(event_counters) {
    OR_SKIP(shows_eventfd_counters());
    int *all = calloc(FORMS, sizeof *all);
    for (size_t number = 0; number < FORMS; number++)
        CHECK((all[number] = eventfd(0, EFD_NONBLOCK)) >= 0);
    return all;
}

static void set_event_counters(void *holder, const struct contents *contents) {
    const int *all = holder;
    for (size_t number = 0; number < FORMS; number++) {
        CHECK(eventfd_read(all[number], &(eventfd_t){0}) == 0 || errno == EAGAIN);
        CHECK(eventfd_write(all[number], contents->words[number]) == 0);
    }
}

struct poller {
    int descriptor;
    const int *watched;
};

static void watch_all(const struct poller *poller, int operation, const struct contents *contents) {
    for (size_t number = 0; number < FORMS; number++) {
        struct epoll_event event = {.events = EPOLLIN, .data.u64 = contents->words[number]};
        CHECK(epoll_ctl(poller->descriptor, operation, poller->watched[number], &event) == 0);
    }
}

MAKER(epoll_set) {
    OR_SKIP(shows_epoll_data());
    struct poller *poller = malloc(sizeof *poller);
    *poller = (struct poller){epoll_create1(0), event_counters(index)};
    watch_all(poller, EPOLL_CTL_ADD, &(struct contents){0});
    return poller;
}

static void set_epoll_data(void *holder, const struct contents *contents) {
    watch_all(holder, EPOLL_CTL_MOD, contents);
}

struct timers {
    bool exist;
    timer_t all[FORMS];
};

MAKER(timers) {
    OR_SKIP(access("/proc/self/timers", R_OK) == 0);
    return calloc(1, sizeof(struct timers));
}

static void replace_timers(void *holder, const struct contents *contents) {
    struct timers *set = holder;
    for (size_t number = 0; number < FORMS; number++) {
        struct sigevent event = {.sigev_notify = SIGEV_SIGNAL,
                                 .sigev_signo = SIGUSR1,
                                 .sigev_value.sival_ptr = (void *)contents->words[number]};
        CHECK(!set->exist || timer_delete(set->all[number]) == 0);
        CHECK(timer_create(CLOCK_MONOTONIC, &event, &set->all[number]) == 0);
    }
    set->exist = true;
}

struct signal_queue {
    int number;
    sigset_t set;
};

MAKER(signal_queue) {
    OR_SKIP(shows_signals());
    struct signal_queue *queue = calloc(1, sizeof *queue);
    queue->number = SIGRTMIN + (int)index;
    CHECK(sigaddset(&queue->set, queue->number) == 0);
    CHECK(sigprocmask(SIG_BLOCK, &queue->set, NULL) == 0);
    return queue;
}

static void replace_signals(void *holder, const struct contents *contents) {
    const struct signal_queue *queue = holder;
    while (sigtimedwait(&queue->set, NULL, &(struct timespec){0}) > 0)
        continue;
    for (size_t number = 0; number < FORMS; number++) {
        const union sigval value = {.sival_ptr = (void *)contents->words[number]};
        CHECK(sigqueue(getpid(), queue->number, value) == 0);
    }
}

/* Bytes go in at the second descriptor and come out at the first. */

MAKER(pipe_ends) {
    int *ends = calloc(2, sizeof *ends);
    CHECK(pipe2(ends, O_NONBLOCK) == 0);
    return ends;
}

MAKER(socket_ends) {
    OR_SKIP(has_peek_offsets());
    int *ends = calloc(2, sizeof *ends);
    CHECK(socketpair(AF_UNIX, (index % 2 ? SOCK_STREAM : SOCK_DGRAM) | SOCK_NONBLOCK, 0, ends) ==
          0);
    return ends;
}

static void replace_queued_bytes(void *holder, const struct contents *contents) {
    const int *ends = holder;
    char old[CONTENTS_SIZE];
    CHECK(read(ends[0], old, sizeof old) == sizeof old || errno == EAGAIN);
    CHECK_EQUAL(write(ends[1], contents->bytes, CONTENTS_SIZE), CONTENTS_SIZE);
}

/* Loads 30 words into vector registers whenever a byte comes from `socket`, and sends that back. */
_Noreturn void serve_vectors(int socket, const uintptr_t *words, char *byte);
_Static_assert(FORMS == 30, "fifteen registers hold them");
#define TEXT(number) #number
#define NUMBER(call) TEXT(call)
#define EACH_VECTOR ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14\n"
// clang-format off
#if defined(__x86_64__)
#define TRANSFER(call) "mov $" NUMBER(call) ", %eax\nsyscall\n"
__asm__(".pushsection .text\nserve_vectors:\n"
        "mov %rsi, %r8\nmov %rdx, %rsi\nmov $1, %edx\n"
        "1:" TRANSFER(SYS_read)
        EACH_VECTOR "movups 16*\\n(%r8), %xmm\\n\n.endr\n"
        TRANSFER(SYS_write) "jmp 1b\n.popsection");
#else
#define TRANSFER(call) "mov x0, x9\nmov x8, " NUMBER(call) "\nsvc 0\n"
__asm__(".pushsection .text\nserve_vectors:\n"
        "mov x9, x0\nmov x10, x1\nmov x1, x2\nmov x2, 1\n"
        "1:" TRANSFER(SYS_read)
        EACH_VECTOR "ldr q\\n, [x10, 16*\\n]\n.endr\n"
        TRANSFER(SYS_write) "b 1b\n.popsection");
#endif
// clang-format on

static uintptr_t handed_over[FORMS];

static void *hold_vectors(void *ends) {
    char byte;
    serve_vectors(*(int *)ends, handed_over, &byte);
}

MAKER(vector_thread) {
    int *ends = calloc(2, sizeof *ends);
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    start_thread(hold_vectors, ends);
    return ends;
}

static void load_vectors(void *holder, const struct contents *contents) {
    const int *ends = holder;
    char byte = 0;
    memcpy(handed_over, contents->words, sizeof handed_over);
    CHECK(write(ends[1], &byte, 1) == 1 && read(ends[1], &byte, 1) == 1);
    explicit_bzero(handed_over, sizeof handed_over);
}

PLACE(under_thread_keys, keys, set_keys)
PLACE(in_eventfd_counters, event_counters, set_event_counters)
PLACE(in_epoll_data, epoll_set, set_epoll_data)
PLACE(in_timer_values, timers, replace_timers)
PLACE(in_queued_signals, signal_queue, replace_signals)
PLACE(in_a_pipe, pipe_ends, replace_queued_bytes)
PLACE(in_a_socket, socket_ends, replace_queued_bytes)
PLACE(in_vector_registers, vector_thread, load_vectors)
