/*
 * An echo server on liburing that leaks all that it allocates. Its ring is never idle, and has the
 * only pointers to its connections and buffers.
 */
#include "tests/gc/paced.h"
#include "tests/gc/probe.h"

#include <liburing.h>
#include <sys/socket.h>

enum { CONNECTIONS = 48, ENTRIES = 8, BUFFER_SIZE = 4096, TICK_NANOSECONDS = 200000 };
enum { CYCLES = 6, MAX_ROUNDS = 20000 };

/* Reclaimed blocks are poisoned, so none has a valid state. */
struct request {
    enum state { TICKING = 1, RECEIVING, SENDING } state;
    int socket;
    char *buffer;
    struct __kernel_timespec tick;
};

static struct io_uring ring;
static int clients[CONNECTIONS];
static size_t open_connections = CONNECTIONS;

static void start(enum state state, int socket, char *buffer) {
    struct request *request = malloc(sizeof *request);
    CHECK(request);
    *request = (struct request){state, socket, buffer, {.tv_nsec = TICK_NANOSECONDS}};
    struct io_uring_sqe *entry;
    while (!(entry = io_uring_get_sqe(&ring)))
        CHECK(io_uring_submit(&ring) >= 0 && sched_yield() == 0);
    if (state == TICKING)
        io_uring_prep_timeout(entry, &request->tick, 0, 0);
    else if (state == RECEIVING)
        io_uring_prep_recv(entry, socket, buffer, BUFFER_SIZE, MSG_WAITALL);
    else
        io_uring_prep_send(entry, socket, buffer, BUFFER_SIZE, MSG_WAITALL);
    io_uring_sqe_set_data(entry, request);
}

static void handle(const struct request *request, int result) {
    if (request->state == TICKING) {
        start(TICKING, -1, NULL);
    } else if (request->state == RECEIVING && result == 0) {
        open_connections--;
    } else if (request->state == RECEIVING) {
        CHECK_EQUAL(result, BUFFER_SIZE);
        start(SENDING, request->socket, request->buffer);
    } else {
        CHECK(request->state == SENDING && result == BUFFER_SIZE);
        start(RECEIVING, request->socket, malloc(BUFFER_SIZE));
    }
}

/* The first connections wait through most cycles, and the others are busy. */
static void echo_on_connections_from(size_t first, unsigned char fill) {
    static char buffer[BUFFER_SIZE];
    memset(buffer, fill, sizeof buffer);
    for (size_t index = first; index < CONNECTIONS; index++)
        CHECK_EQUAL(write(clients[index], buffer, sizeof buffer), sizeof buffer);
    for (size_t index = first; index < CONNECTIONS; index++) {
        CHECK_EQUAL(recv(clients[index], buffer, sizeof buffer, MSG_WAITALL), sizeof buffer);
        CHECK(is_filled(buffer, sizeof buffer, fill));
    }
}

static void *run_clients(void *unused) {
    for (unsigned round = 0; cycles_done() < CYCLES; round++) {
        CHECK(round < MAX_ROUNDS);
        echo_on_connections_from(CONNECTIONS / 2, (unsigned char)(round % 100));
    }
    echo_on_connections_from(0, BAIT_FILL);
    for (size_t index = 0; index < CONNECTIONS; index++)
        CHECK(close(clients[index]) == 0);
    return unused;
}

static void serve(unsigned flags) {
    require_ptrace();
    struct io_uring_params parameters = {.flags = flags};
    /* The last came in Linux 5.17, just before fdinfo showed enough. */
    if (io_uring_queue_init_params(ENTRIES, &ring, &parameters) != 0 ||
        !(parameters.features & IORING_FEAT_LINKED_FILE))
        skip_scenario();
    start(TICKING, -1, NULL);
    for (size_t index = 0; index < CONNECTIONS; index++) {
        int ends[2];
        CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
        clients[index] = ends[0];
        start(RECEIVING, ends[1], malloc(BUFFER_SIZE));
    }
    const pthread_t thread = start_thread(run_clients, NULL);
    while (open_connections) {
        const int result = io_uring_submit_and_wait(&ring, 1);
        CHECK(result >= 0 || result == -EINTR);
        for (struct io_uring_cqe *next; io_uring_peek_cqe(&ring, &next) == 0;) {
            const struct io_uring_cqe completion = *next;
            io_uring_cqe_seen(&ring, next);
            handle(io_uring_cqe_get_data(&completion), completion.res);
        }
    }
    join_thread(thread);
    /* A pause may find the ring locked by the kernel's thread. */
    CHECK(flags & IORING_SETUP_SQPOLL || !counter("gc.skipped_for_roots"));
    CHECK(counter("gc.reclaimed_bytes") > (intmax_t)MIB / 2);
    io_uring_queue_exit(&ring);
}

PROBE(liburing_server) {
    serve(0);
}

PROBE(liburing_server_with_deferred_work) {
    serve(IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_DEFER_TASKRUN);
}

PROBE(liburing_server_with_a_kernel_thread) {
    serve(IORING_SETUP_SQPOLL);
}
