/* The only pointer is in an io_uring. */
#include "lib/os/core/syscall.h"
#include "tests/gc/roots/places.h"

#include <linux/io_uring.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <time.h>

/* Older headers lack these. */
enum { OP_MSG_RING = 40, POLL_MULTISHOT = 1, CANCEL_ANY = 1 << 2, SQ_REWIND = 1 << 20 };
enum { NO_SQ_ARRAY = 1 << 16, ENTRIES = 4 };

static struct ring {
    int descriptor;
    struct io_uring_params parameters;
    char *queues;
    struct io_uring_sqe *entries;
} ring;

static int ends[2];

/* phalloc then sees no submission, as with a static liburing. */
static bool bypasses_libc;

static _Atomic unsigned *word_at(unsigned offset) {
    return (_Atomic unsigned *)(ring.queues + offset);
}

static void *map_queue(off_t offset) {
    void *queue = mmap(NULL, page_size(), READ_WRITE, MAP_SHARED, ring.descriptor, offset);
    CHECK(queue != MAP_FAILED);
    return queue;
}

static void open_ring(unsigned flags) {
    ring = (struct ring){.parameters.flags = flags};
    ring.descriptor = (int)syscall(SYS_io_uring_setup, ENTRIES, &ring.parameters);
    OR_SKIP(ring.descriptor >= 0 && pipe(ends) == 0);
    ring.queues = map_queue(IORING_OFF_SQ_RING);
    ring.entries = map_queue(IORING_OFF_SQES);
}

static void open_visible_ring(void) {
    open_ring(0);
    OR_SKIP(has_detail(dup(ring.descriptor), "CqOverflowList:"));
}

static void open_unseen_ring(void) {
    bypasses_libc = true;
    open_visible_ring();
}

static void enter(unsigned submissions, unsigned completions) {
    if (bypasses_libc) {
        CHECK(PH_RAW_SYSCALL(SYS_io_uring_enter, ring.descriptor, submissions, completions,
                             IORING_ENTER_GETEVENTS) >= 0);
        return;
    }
    while (syscall(SYS_io_uring_enter, ring.descriptor, submissions, completions,
                   IORING_ENTER_GETEVENTS, NULL, 0) < 0)
        CHECK(errno == EINTR);
}

/* Every request uses the first entry. */
static void submit(struct io_uring_sqe request) {
    *ring.entries = request;
    ++*word_at(ring.parameters.sq_off.tail);
    enter(1, 0);
}

static void submit_and_wipe(struct io_uring_sqe request) {
    submit(request);
    explicit_bzero(ring.entries, sizeof request);
}

static NOINLINE int take_completion(void) {
    enter(0, 1);
    const unsigned index = (*word_at(ring.parameters.cq_off.head))++ % ring.parameters.cq_entries;
    struct io_uring_cqe *all = (struct io_uring_cqe *)(ring.queues + ring.parameters.cq_off.cqes);
    all[index].user_data = 0;
    return all[index].res;
}

static void drop_completion(void) {
    (void)take_completion();
}

static void complete_at_once(void *block) {
    submit_and_wipe((struct io_uring_sqe){.opcode = IORING_OP_NOP, .user_data = (uintptr_t)block});
}

static void prepare_request(void *block) {
    ring.entries[1].addr = (uintptr_t)block;
}

static void wipe_request(void) {
    prepare_request(NULL);
}

PROBE(io_uring_queues) {
    open_unseen_ring();
    probe(prepare_request, wipe_request);
    probe(complete_at_once, drop_completion);
}

static void drop_all_completions(void) {
    for (unsigned i = 0; i <= ring.parameters.cq_entries; i++)
        drop_completion();
}

PROBE(io_uring_overflow) {
    open_unseen_ring();
    for (unsigned i = 0; i < ring.parameters.cq_entries; i++)
        complete_at_once(NULL);
    probe(complete_at_once, drop_all_completions);
}

static void register_buffer(void *block) {
    OR_SKIP(syscall(SYS_io_uring_register, ring.descriptor, IORING_REGISTER_BUFFERS,
                    &(struct iovec){block, BAIT_SIZE}, 1) == 0);
}

static void unregister_buffer(void) {
    CHECK(syscall(SYS_io_uring_register, ring.descriptor, IORING_UNREGISTER_BUFFERS, NULL, 0) == 0);
}

PROBE(io_uring_registered_buffer) {
    open_visible_ring();
    complete_at_once(NULL);
    probe(register_buffer, unregister_buffer);
}

static void store_through_pinned_page(void *block) {
    CHECK(write(ends[1], &block, sizeof block) == sizeof block);
    submit_and_wipe((struct io_uring_sqe){.opcode = IORING_OP_READ_FIXED,
                                          .fd = ends[0],
                                          .addr = (uintptr_t)spot,
                                          .len = sizeof block});
    CHECK_EQUAL(take_completion(), sizeof block);
}

PROBE(io_uring_write_to_a_pinned_page) {
    open_visible_ring();
    spot = (char *)memset(valloc(MIB), 0, MIB) + MIB / 2;
    register_buffer(spot);
    probe(store_through_pinned_page, wipe_spot);
}

static void read_into(void *block) {
    submit_and_wipe((struct io_uring_sqe){
        .opcode = IORING_OP_READ, .fd = ends[0], .addr = (uintptr_t)block, .len = 1});
}

/* fdinfo lists no timeouts. */
static struct io_uring_sqe timeout_with(void *block) {
    static const struct timespec hour = {.tv_sec = 3600};
    return (struct io_uring_sqe){.opcode = IORING_OP_TIMEOUT,
                                 .addr = (uintptr_t)&hour,
                                 .len = 1,
                                 .user_data = (uintptr_t)block};
}

static void start_timeout(void *block) {
    submit_and_wipe(timeout_with(block));
}

static void provide_buffer(void *block) {
    submit((struct io_uring_sqe){
        .opcode = IORING_OP_PROVIDE_BUFFERS, .fd = 1, .addr = (uintptr_t)block, .len = 1});
    CHECK_EQUAL(take_completion(), 0);
}

static void complete_read(void) {
    CHECK(write(ends[1], &(char){BAIT_FILL}, 1) == 1);
    CHECK_EQUAL(take_completion(), 1);
}

static void read_into_vector(void *block) {
    submit_and_wipe((struct io_uring_sqe){.opcode = IORING_OP_READV,
                                          .fd = ends[0],
                                          .addr = (uintptr_t)(struct iovec[]){{0}, {block, 1}},
                                          .len = 2});
}

static void receive_message_into(void *block) {
    const struct msghdr message = {.msg_iov = &(struct iovec){block, 1}, .msg_iovlen = 1};
    submit_and_wipe((struct io_uring_sqe){
        .opcode = IORING_OP_RECVMSG, .fd = ends[0], .addr = (uintptr_t)&message});
}

/* The timeout keeps the ring busy throughout. */
PROBE(io_uring_buffer_in_flight) {
    open_visible_ring();
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    start_timeout(&ring);
    probe(read_into, complete_read);
    probe(read_into_vector, complete_read);
    probe(receive_message_into, complete_read);
}

PROBE(io_uring_requests_that_share_user_data) {
    open_visible_ring();
    const struct bait bait = lay_bait(BAIT_SIZE, read_into);
    complete_at_once(NULL);
    drop_completion();
    CHECK_KEPT(bait);
    complete_read();
    CHECK_RECLAIMED(bait);
}

static void cancel_all(void) {
    submit((struct io_uring_sqe){.opcode = IORING_OP_ASYNC_CANCEL, .cancel_flags = CANCEL_ANY});
    drop_completion();
    drop_completion();
}

static void poll_many_times(void *block) {
    submit_and_wipe((struct io_uring_sqe){.opcode = IORING_OP_POLL_ADD,
                                          .fd = ends[0],
                                          .len = POLL_MULTISHOT,
                                          .poll_events = POLLIN,
                                          .user_data = (uintptr_t)block});
    CHECK(write(ends[1], "", 1) == 1);
    CHECK_EQUAL(take_completion(), POLLIN);
}

PROBE(io_uring_user_data_in_flight) {
    open_visible_ring();
    submit((struct io_uring_sqe){.opcode = IORING_OP_ASYNC_CANCEL, .cancel_flags = CANCEL_ANY});
    OR_SKIP(take_completion() == 0);
    probe(start_timeout, cancel_all);
    probe(poll_many_times, cancel_all);
}

static struct ring sender;

/* The message is no answer to the timeout, though it has the same user_data. */
static void start_timeout_and_send_message(void *block) {
    start_timeout(block);
    const struct ring receiver = ring;
    ring = sender;
    submit_and_wipe((struct io_uring_sqe){
        .opcode = OP_MSG_RING, .fd = receiver.descriptor, .off = (uintptr_t)block});
    OR_SKIP(take_completion() == 0);
    ring = receiver;
    drop_completion();
}

PROBE(io_uring_message) {
    open_visible_ring();
    sender = ring;
    open_ring(0);
    submit((struct io_uring_sqe){.opcode = IORING_OP_ASYNC_CANCEL, .cancel_flags = CANCEL_ANY});
    OR_SKIP(take_completion() == 0);
    probe(start_timeout_and_send_message, cancel_all);
}

PROBE(io_uring_provided_buffer) {
    open_visible_ring();
    const struct bait bait = lay_bait(BAIT_SIZE, provide_buffer);
    complete_at_once(NULL);
    CHECK_KEPT(bait);
}

PROBE(io_uring_opened_after_the_first_cycle) {
    CHECK(phalloc_gc_collect() == 0);
    open_visible_ring();
    start_timeout(NULL);
    CHECK(phalloc_gc_collect() == 0);
}

PROBE(io_uring_that_misses_one_submission_stops_collection) {
    open_visible_ring();
    start_timeout(NULL);
    bypasses_libc = true;
    const struct bait bait = lay_bait(BAIT_SIZE, read_into);
    bypasses_libc = false;
    complete_at_once(NULL);
    check_refusal("in flight");
    CHECK(is_intact(bait));
}

PROBE(unseen_io_uring_request_in_flight_stops_collection) {
    open_unseen_ring();
    const struct bait bait = lay_bait(BAIT_SIZE, read_into);
    check_refusal("in flight");
    CHECK(is_intact(bait) && write(ends[1], &(char){BAIT_FILL}, 1) == 1);
    CHECK_EQUAL(take_completion(), 1);
    CHECK_RECLAIMED(bait);
}

static void check_timeout_is_noticed(const char *words) {
    const struct bait bait = lay_bait(BAIT_SIZE, start_timeout);
    check_refusal(words);
    CHECK(is_intact(bait));
}

PROBE(unseen_io_uring_timeout_stops_collection) {
    open_unseen_ring();
    check_timeout_is_noticed("in flight");
}

/* In the next two, there are as many completions as submissions. */
PROBE(unseen_io_uring_multishot_request_stops_collection) {
    open_unseen_ring();
    submit((struct io_uring_sqe){
        .opcode = IORING_OP_POLL_ADD, .fd = ends[0], .len = POLL_MULTISHOT, .poll_events = POLLIN});
    CHECK(write(ends[1], "", 1) == 1);
    CHECK_EQUAL(take_completion(), POLLIN);
    submit((struct io_uring_sqe){.opcode = IORING_OP_POLL_REMOVE});
    drop_completion();
    drop_completion();
    check_timeout_is_noticed("multishot");
}

PROBE(unseen_io_uring_message_stops_collection) {
    open_unseen_ring();
    const struct ring receiver = ring;
    open_ring(0);
    submit((struct io_uring_sqe){.opcode = OP_MSG_RING, .fd = receiver.descriptor});
    OR_SKIP(take_completion() == 0);
    ring = receiver;
    check_timeout_is_noticed("forwarded");
}

PROBE(io_uring_that_counts_no_submissions_stops_collection) {
    open_ring(SQ_REWIND | NO_SQ_ARRAY);
    *ring.entries = timeout_with(NULL);
    enter(1, 0);
    check_refusal("in flight");
}

PROBE(unseen_io_uring_provided_buffer_stops_collection) {
    open_unseen_ring();
    const struct bait bait = lay_bait(BAIT_SIZE, provide_buffer);
    check_refusal("provided");
    complete_at_once(NULL);
    CHECK(phalloc_gc_collect() != 0 && is_intact(bait));
}

PROBE(io_uring_without_a_descriptor_stops_collection) {
    open_ring(0);
    const struct bait bait = lay_bait(BAIT_SIZE, hide_nowhere);
    CHECK(close(ring.descriptor) == 0);
    check_refusal("io_uring");
    CHECK(is_intact(bait));
    CHECK(munmap(ring.queues, page_size()) == 0 && munmap(ring.entries, page_size()) == 0);
    CHECK_RECLAIMED(bait);
}
