/* The only pointer is in the kernel. */
#include "lib/os/core/syscall.h"
#include "tests/gc/roots/places.h"

#include <fcntl.h>
#include <glob.h>
#include <mqueue.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/msg.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>

/* Where the system does not show the pointer, the cycle must be skipped with these words. */
static void probe_if_shown(bool is_shown, void (*hide)(void *block), void (*drop)(void),
                           const char *words) {
    if (is_shown) {
        probe(hide, drop);
        return;
    }
    const struct bait bait = lay_bait(BAIT_SIZE, hide);
    check_refusal(words);
    CHECK(is_intact(bait));
    drop();
    CHECK_RECLAIMED(bait);
}

static int poller, watched;

static void hide_in_epoll(void *block) {
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = block};
    CHECK(epoll_ctl(poller, block ? EPOLL_CTL_ADD : EPOLL_CTL_DEL, watched, &event) == 0);
}

static void stop_watching(void) {
    hide_in_epoll(NULL);
}

/* Fails, and so must leave the entry as it was. */
static void hide_in_epoll_and_add_again(void *block) {
    hide_in_epoll(block);
    CHECK(epoll_ctl(poller, EPOLL_CTL_ADD, watched, &(struct epoll_event){0}) != 0);
}

PROBE(epoll_data) {
    poller = epoll_create1(0);
    watched = eventfd(0, 0);
    collect();
    probe(hide_in_epoll_and_add_again, stop_watching);
}

static void close_poller(void) {
    CHECK(close(poller) == 0);
}

static void hide_in_epoll_by_raw_call(void *block) {
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = block};
    CHECK(PH_RAW_SYSCALL(SYS_epoll_ctl, poller, EPOLL_CTL_ADD, watched, &event) == 0);
}

PROBE(epoll_data_of_raw_calls) {
    poller = (int)PH_RAW_SYSCALL(SYS_epoll_create1, 0);
    watched = eventfd(0, 0);
    const bool is_shown = shows_epoll_data();
    probe_if_shown(is_shown, hide_in_epoll_by_raw_call, close_poller, "epoll");
}

static timer_t timer;

static void hide_in_timer(void *block) {
    struct sigevent event = {
        .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1, .sigev_value.sival_ptr = block};
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
}

static void delete_timer(void) {
    CHECK(timer_delete(timer) == 0);
}

PROBE(timer_value) {
    probe_if_shown(access("/proc/self/timers", R_OK) == 0, hide_in_timer, delete_timer, "timers");
}

static sigset_t queued_signal;

static void hide_in_signal(void *block) {
    CHECK(sigqueue(getpid(), SIGRTMIN, (union sigval){.sival_ptr = block}) == 0);
}

static void take_signal(void) {
    CHECK_EQUAL(sigwaitinfo(&queued_signal, NULL), SIGRTMIN);
}

PROBE(queued_signal_value) {
    CHECK(sigaddset(&queued_signal, SIGRTMIN) == 0);
    CHECK(sigprocmask(SIG_BLOCK, &queued_signal, NULL) == 0);
    require_ptrace();
    probe_if_shown(shows_signals(), hide_in_signal, take_signal, "signal");
}

/* Bytes go in at ends[1] and come out at ends[0]. */
static int ends[2];

static void await(int descriptor, short events) {
    CHECK_EQUAL(poll(&(struct pollfd){.fd = descriptor, .events = events}, 1, -1), 1);
}

static void send_pointer(void *block) {
    CHECK(write(ends[1], &block, sizeof block) == sizeof block);
    await(ends[0], POLLIN);
}

static NOINLINE void receive_pointer(void) {
    void *block;
    CHECK(read(ends[0], &block, sizeof block) == sizeof block && is_served(block));
}

static void send_filler(size_t size) {
    static const char zeroes[256 * KIB];
    CHECK_EQUAL(write(ends[1], zeroes, size), size);
}

static void receive_filler(size_t size) {
    static char bytes[256 * KIB];
    CHECK_EQUAL(read(ends[0], bytes, size), size);
}

static void send_behind_filler(void *block) {
    send_filler(1);
    send_pointer(block);
}

static void receive_behind_filler(void) {
    receive_filler(1);
    receive_pointer();
}

/* The pointer waits behind `count` writes of `size` bytes. */
static void probe_behind(size_t count, size_t size) {
    for (size_t i = 0; i < count; i++)
        send_filler(size);
    const struct bait bait = lay_bait(BAIT_SIZE, send_pointer);
    CHECK_KEPT(bait);
    CHECK_KEPT(bait);
    for (size_t i = 0; i < count; i++)
        receive_filler(size);
    receive_pointer();
    CHECK_RECLAIMED(bait);
}

PROBE(eventfd_counter) {
    ends[0] = ends[1] = eventfd(0, 0);
    probe_if_shown(shows_eventfd_counters(), send_pointer, receive_pointer, "eventfd");
}

PROBE(eventfd_counter_of_an_event_loop) {
    ends[0] = ends[1] = eventfd(0, EFD_NONBLOCK);
    probe(send_pointer, receive_pointer);
}

PROBE(in_a_pipe) {
    CHECK(pipe(ends) == 0);
    probe_behind(0, 0);
    probe_behind(1, 4093);
}

PROBE(in_a_pipe_of_packets) {
    OR_SKIP(pipe2(ends, O_DIRECT) == 0);
    probe_behind(5, 3);
}

PROBE(in_an_enlarged_pipe) {
    CHECK(pipe(ends) == 0);
    OR_SKIP(fcntl(ends[0], F_SETPIPE_SZ, 512 * KIB) > 0);
    probe_behind(1, 200 * KIB);
}

PROBE(in_a_named_pipe) {
    CHECK(mkfifo("probe-fifo", 0600) == 0);
    ends[0] = ends[1] = open("probe-fifo", O_RDWR);
    CHECK(unlink("probe-fifo") == 0);
    probe_behind(1, 1);
}

PROBE(in_a_socket_pair) {
    OR_SKIP(has_peek_offsets());
    static const int types[] = {SOCK_STREAM, SOCK_DGRAM, SOCK_SEQPACKET};
    for (size_t i = 0; i < LENGTH(types); i++) {
        CHECK(socketpair(AF_UNIX, types[i], 0, ends) == 0);
        probe_behind(0, 0);
        probe_behind(3, 5);
        probe_behind(1, 70001);
    }
}

/* Without peek offsets only the first can be seen. */
PROBE(behind_a_datagram) {
    CHECK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0);
    probe_if_shown(has_peek_offsets(), send_behind_filler, receive_behind_filler, "socket");
}

PROBE(behind_empty_datagrams) {
    OR_SKIP(has_peek_offsets());
    CHECK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0);
    CHECK(send(ends[1], "", 0, 0) == 0 && send(ends[1], "", 0, 0) == 0);
    const struct bait bait = lay_bait(BAIT_SIZE, send_pointer);
    CHECK_KEPT(bait);
    char byte;
    CHECK(recv(ends[0], &byte, 1, 0) == 0 && recv(ends[0], &byte, 1, 0) == 0);
    receive_pointer();
    CHECK_RECLAIMED(bait);
}

static int get_option(int descriptor, int name) {
    int value;
    CHECK(getsockopt(descriptor, SOL_SOCKET, name, &value, &(socklen_t){sizeof value}) == 0);
    return value;
}

static void set_option(int descriptor, int level, int name, int value) {
    CHECK(setsockopt(descriptor, level, name, &value, sizeof value) == 0);
}

PROBE(the_programs_peek_offset_stops_collection) {
    OR_SKIP(has_peek_offsets());
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    const struct bait bait = lay_bait(BAIT_SIZE, send_pointer);
    send_filler(100);
    set_option(ends[0], SOL_SOCKET, SO_PEEK_OFF, 50);
    check_refusal("socket");
    CHECK_EQUAL(get_option(ends[0], SO_PEEK_OFF), 50);
    set_option(ends[0], SOL_SOCKET, SO_PEEK_OFF, -1);
    CHECK_KEPT(bait);
    receive_pointer();
    CHECK_RECLAIMED(bait);
}

/* As among the workers of a server. */
PROBE(a_socket_that_two_collectors_share_keeps_no_peek_offset) {
    OR_SKIP(has_peek_offsets());
    CHECK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0);
    while (send(ends[1], "x", 1, MSG_DONTWAIT) == 1)
        continue;
    capture_standard_error();
    const pid_t child = fork();
    for (int round = 0; round < 100; round++)
        (void)phalloc_gc_collect();
    if (child == 0)
        _exit(EXIT_SUCCESS);
    end_capture();
    CHECK(waitpid(child, NULL, 0) == child);
    CHECK_EQUAL(get_option(ends[0], SO_PEEK_OFF), -1);
    collect();
}

static int next_descriptor(void) {
    const int descriptor = dup(STDERR_FILENO);
    CHECK(close(descriptor) == 0);
    return descriptor;
}

static int locked;

static void check_still_locked(void) {
    CHECK(fcntl(locked, F_SETLK, &(struct flock){.l_type = F_WRLCK}) != 0);
}

PROBE(behind_a_locked_file_in_transit) {
    OR_SKIP(has_peek_offsets());
    locked = new_file(0);
    CHECK(fcntl(locked, F_SETLK, &(struct flock){.l_type = F_WRLCK}) == 0);
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof locked)];
    } control = {.header = {CMSG_LEN(sizeof locked), SOL_SOCKET, SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.header), &locked, sizeof locked);
    char byte = 0;
    struct msghdr message = {.msg_iov = &(struct iovec){&byte, 1},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof control};
    CHECK(sendmsg(ends[1], &message, 0) == 1);
    const struct bait bait = lay_bait(BAIT_SIZE, send_pointer);
    const int next = next_descriptor();
    CHECK_KEPT(bait);

    CHECK_EQUAL(next_descriptor(), next);
    CHECK_EQUAL(get_option(ends[0], SO_PEEK_OFF), -1);
    run_in_child(check_still_locked);
    CHECK(recvmsg(ends[0], &message, 0) == 1 && fcntl(next, F_GETFD) >= 0);
    receive_pointer();
    CHECK_RECLAIMED(bait);
}

/* Binds to an address of the kernel's choosing on this host. */
static int bound_socket(int family, int type) {
    struct sockaddr_in four = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr_in6 six = {.sin6_family = AF_INET6, .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    sa_family_t local = AF_UNIX;
    const int descriptor = socket(family, type, 0);
    OR_SKIP((family == AF_INET ? bind(descriptor, (struct sockaddr *)&four, sizeof four)
             : family == AF_INET6
                 ? bind(descriptor, (struct sockaddr *)&six, sizeof six)
                 : bind(descriptor, (struct sockaddr *)&local, sizeof local)) == 0);
    return descriptor;
}

static void connect_to(int from, int to) {
    struct sockaddr_storage address;
    socklen_t size = sizeof address;
    CHECK(getsockname(to, (struct sockaddr *)&address, &size) == 0);
    OR_SKIP(connect(from, (struct sockaddr *)&address, size) == 0);
}

static void connect_ends(int family, int type) {
    const int server = bound_socket(family, type);
    CHECK(type == SOCK_DGRAM || listen(server, 1) == 0);
    ends[1] = socket(family, type, 0);
    connect_to(ends[1], server);
    ends[0] = type == SOCK_DGRAM ? server : accept(server, NULL, NULL);
    CHECK(type == SOCK_DGRAM || close(server) == 0);
}

PROBE(in_a_connection_to_itself) {
    OR_SKIP(has_peek_offsets());
    static const int families[] = {AF_UNIX, AF_INET, AF_INET6};
    for (size_t i = 0; i < LENGTH(families); i++) {
        connect_ends(families[i], SOCK_STREAM);
        probe_behind(0, 0);
        connect_ends(families[i], SOCK_DGRAM);
        probe_behind(3, 5);
    }
}

PROBE(from_a_sender_that_has_closed) {
    connect_ends(AF_INET, SOCK_STREAM);
    const struct bait bait = lay_bait(BAIT_SIZE, send_pointer);
    CHECK(close(ends[1]) == 0);
    for (struct tcp_info info = {0}; info.tcpi_state != TCP_CLOSE_WAIT; usleep(100))
        CHECK(getsockopt(ends[0], IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) == 0);
    CHECK_KEPT(bait);
    receive_pointer();
    CHECK_RECLAIMED(bait);
}

PROBE(bytes_held_back_by_tcp_stop_collection) {
    connect_ends(AF_INET, SOCK_STREAM);
    static const char zeroes[64 * KIB];
    while (send(ends[1], zeroes, sizeof zeroes, MSG_DONTWAIT) > 0)
        continue;
    check_refusal("socket");
    CHECK(close(ends[0]) == 0 && close(ends[1]) == 0);
    collect();
}

static bool has_error(int descriptor) {
    struct pollfd request = {.fd = descriptor};
    return poll(&request, 1, 0) == 1 && request.revents & POLLERR;
}

PROBE(a_streams_pending_error_stays) {
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    const struct bait bait = lay_bait(BAIT_SIZE, send_pointer);
    /* On Linux, closing with bytes unread resets the connection. */
    CHECK(write(ends[0], "", 1) == 1 && close(ends[1]) == 0);
    OR_SKIP(has_error(ends[0]));
    CHECK_KEPT(bait);
    receive_pointer();
    CHECK_RECLAIMED(bait);
    CHECK_EQUAL(get_option(ends[0], SO_ERROR), ECONNRESET);
}

PROBE(a_datagram_sockets_pending_error_stays) {
    OR_SKIP(has_peek_offsets());
    ends[0] = bound_socket(AF_INET, SOCK_DGRAM);
    ends[1] = bound_socket(AF_INET, SOCK_DGRAM);
    connect_to(ends[0], ends[1]);
    connect_to(ends[1], ends[0]);
    const struct bait bait = lay_bait(BAIT_SIZE, send_pointer);
    /* The peer now listens only to itself, and so refuses what comes. */
    connect_to(ends[1], ends[1]);
    CHECK(write(ends[0], "", 1) == 1);
    await(ends[0], POLLERR);
    check_refusal("socket");
    CHECK_EQUAL(get_option(ends[0], SO_ERROR), ECONNREFUSED);
    CHECK_KEPT(bait);
    receive_pointer();
    CHECK_RECLAIMED(bait);
}

PROBE(among_ten_thousand_descriptors) {
    OR_SKIP(shows_epoll_data());
    const rlim_t most = 10100;
    OR_SKIP(setrlimit(RLIMIT_NOFILE, &(struct rlimit){most, most}) == 0);
    poller = epoll_create1(0);
    for (int i = 0; i < 5000; i++) {
        CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
        watched = ends[0];
        hide_in_epoll(&poller);
    }
    probe(send_pointer, receive_pointer);
    watched = ends[1];
    probe(hide_in_epoll, stop_watching);
}

enum { MANY_PAIRS = 200, FIRST_OF_MANY = 100 };

/* Enough for the collector to sift them, and to remember each as an empty socket. */
static void open_many_sockets(void) {
    for (int i = 0; i < MANY_PAIRS; i++)
        CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    collect();
}

/* Moves a descriptor to a number that was an empty socket's in the last cycle. */
static int in_place_of_a_socket(int descriptor) {
    static int next = FIRST_OF_MANY;
    next += 4;
    CHECK(dup2(descriptor, next) == next && close(descriptor) == 0);
    return next;
}

static void cork(int is_corked) {
    set_option(ends[1], IPPROTO_TCP, TCP_CORK, is_corked);
}

static void send_corked(void *block) {
    cork(true);
    CHECK(write(ends[1], &block, sizeof block) == sizeof block);
}

static void send_unnoticed(void *block) {
    set_option(ends[0], SOL_SOCKET, SO_RCVLOWAT, 1);
    send_pointer(block);
    set_option(ends[0], SOL_SOCKET, SO_RCVLOWAT, 100);
}

PROBE(in_descriptors_that_have_replaced_sockets) {
    OR_SKIP(shows_epoll_data());
    open_many_sockets();
    CHECK(pipe(ends) == 0);
    ends[0] = in_place_of_a_socket(ends[0]);
    probe_behind(0, 0);

    ends[0] = ends[1] = in_place_of_a_socket(eventfd(0, 0));
    probe_behind(0, 0);

    watched = ends[0];
    poller = in_place_of_a_socket(epoll_create1(0));
    struct bait bait = lay_bait(BAIT_SIZE, hide_in_epoll);
    CHECK_KEPT(bait);

    connect_ends(AF_INET, SOCK_STREAM);
    ends[0] = in_place_of_a_socket(ends[0]);
    bait = lay_bait(BAIT_SIZE, send_unnoticed);
    CHECK_KEPT(bait);
    receive_pointer();
    CHECK_RECLAIMED(bait);

    ends[1] = in_place_of_a_socket(ends[1]);
    bait = lay_bait(BAIT_SIZE, send_corked);
    /* The kernel pulls the cork after a while, and the pointer can then be seen. */
    capture_standard_error();
    (void)phalloc_gc_collect();
    end_capture();
    CHECK(is_intact(bait));
}

static void watch_many_sockets(int from, int to, void (*add)(void *data)) {
    for (watched = from; watched < to; watched++)
        add(&poller);
}

static void open_large_set(void (*add)(void *data)) {
    OR_SKIP(shows_epoll_data());
    poller = epoll_create1(0);
    open_many_sockets();
    open_many_sockets();
    watch_many_sockets(FIRST_OF_MANY, 2 * MANY_PAIRS, add);
}

static void probe_own_set(void) {
    CHECK(dup2(epoll_create1(0), poller) == poller);
    probe(hide_in_epoll, stop_watching);
}

/* The collector keeps such a set's fdinfo open, with room for its text. */
PROBE(in_a_large_epoll_set_that_changes) {
    open_large_set(hide_in_epoll_by_raw_call);
    probe(hide_in_epoll_by_raw_call, stop_watching);
    watch_many_sockets(2 * MANY_PAIRS, 4 * MANY_PAIRS, hide_in_epoll_by_raw_call);
    const struct bait bait = lay_bait(BAIT_SIZE, hide_in_epoll);
    CHECK_KEPT(bait);
    run_in_child(probe_own_set);
    probe_own_set();
    CHECK_RECLAIMED(bait);
}

/* And through libc's other function. */
static void hide_through_a_duplicate(void *block) {
    const int copy = dup(poller);
    struct epoll_event event = {.events = EPOLLIN, .data.ptr = block};
    CHECK(syscall(SYS_epoll_ctl, copy, block ? EPOLL_CTL_ADD : EPOLL_CTL_DEL, watched, &event) ==
          0);
    CHECK(close(copy) == 0);
}

static void drop_through_a_duplicate(void) {
    hide_through_a_duplicate(NULL);
}

static int count_kept_fdinfos(void) {
    glob_t found;
    CHECK(glob("/proc/self/fd/*", GLOB_NOSORT, NULL, &found) == 0);
    int count = 0;
    for (size_t index = 0; index < found.gl_pathc; index++) {
        char target[64] = {0};
        count += readlink(found.gl_pathv[index], target, sizeof target - 1) > 0 &&
                 strstr(target, "/fdinfo/");
    }
    globfree(&found);
    return count;
}

PROBE(in_a_large_epoll_set_that_is_mirrored) {
    open_large_set(hide_in_epoll);
    collect();
    probe(hide_in_epoll_and_add_again, stop_watching);
    probe(hide_through_a_duplicate, drop_through_a_duplicate);
    CHECK_EQUAL(count_kept_fdinfos(), 0);
}

PROBE(in_a_mirrored_epoll_set_whose_first_number_is_reused) {
    open_large_set(hide_in_epoll);
    const struct bait bait = lay_bait(BAIT_SIZE, hide_in_epoll);
    const int first = poller;
    poller = dup(first);
    CHECK(epoll_ctl(poller, EPOLL_CTL_MOD, FIRST_OF_MANY, &(struct epoll_event){0}) == 0);
    CHECK_KEPT(bait);
    CHECK(close(first) == 0 && epoll_create1(0) == first);
    CHECK_KEPT(bait);
    stop_watching();
    CHECK_RECLAIMED(bait);
}

/*
 * On x86-64, the place of a seventh argument may be a variable that another thread changes, such as
 * a futex. Here it is the first word of a read-only page.
 */
PROBE(syscall_leaves_its_callers_frame_alone) {
    struct utsname system;
    OR_SKIP(uname(&system) == 0 && strcmp(system.machine, "x86_64") == 0);
    char *stack = mmap(NULL, 2 * MIB, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ucontext_t caller, callee;
    CHECK(stack != MAP_FAILED && getcontext(&callee) == 0);
    callee.uc_stack = (stack_t){.ss_sp = stack, .ss_size = MIB + 16};
    callee.uc_link = &caller;
    makecontext(&callee, (void (*)(void))syscall, 1, SYS_getpid);
    CHECK(mprotect(stack + MIB, MIB, PROT_READ) == 0 && swapcontext(&caller, &callee) == 0);
}

PROBE(in_a_large_epoll_set_with_one_raw_call) {
    open_large_set(hide_in_epoll);
    const struct bait bait = lay_bait(BAIT_SIZE, hide_in_epoll_by_raw_call);
    CHECK_KEPT(bait);
    CHECK_EQUAL(count_kept_fdinfos(), 1);
    stop_watching();
    CHECK_RECLAIMED(bait);
}

PROBE(no_spare_descriptor_stops_collection) {
    const rlim_t most = (rlim_t)next_descriptor() + 8;
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){most, most}) == 0);
    CHECK(pipe(ends) == 0);
    const struct bait bait = lay_bait(BAIT_SIZE, send_pointer);
    capture_standard_error();
    /* Each descriptor that the collector opens is in turn the one that it cannot have. */
    int result;
    do {
        result = phalloc_gc_collect();
        CHECK(is_intact(bait));
    } while (dup(ends[0]) >= 0);
    CHECK(result != 0);
}

static int queue;

static void hide_in_posix_queue(void *block) {
    OR_SKIP(mq_send(queue, (const char *)&block, sizeof block, 0) == 0);
}

static NOINLINE void empty_posix_queue(void) {
    char message[sizeof(void *)];
    CHECK_EQUAL(mq_receive(queue, message, sizeof message, NULL), sizeof message);
}

PROBE(a_posix_message_stops_collection) {
    char name[32];
    (void)snprintf(name, sizeof name, "/probe-%d", getpid());
    const struct mq_attr limits = {.mq_maxmsg = 1, .mq_msgsize = sizeof(void *)};
    queue = mq_open(name, O_RDWR | O_CREAT | O_EXCL, 0600, &limits);
    OR_SKIP(queue >= 0);
    CHECK(mq_unlink(name) == 0);
    const struct bait bait = lay_bait(BAIT_SIZE, hide_in_posix_queue);
    check_refusal("message queue");
    empty_posix_queue();
    CHECK(mq_notify(queue, &(struct sigevent){.sigev_notify = SIGEV_NONE}) == 0);
    CHECK(phalloc_gc_collect() != 0 && is_intact(bait));
    CHECK(mq_notify(queue, NULL) == 0);
    CHECK_RECLAIMED(bait);
}

static void hide_in_system_v_queue(void *block) {
    const long message[] = {1, (long)block};
    CHECK(msgsnd(queue, message, sizeof block, 0) == 0);
}

PROBE(a_system_v_message_stops_collection) {
    OR_SKIP(access("/proc/sysvipc/msg", R_OK) == 0);
    queue = msgget(IPC_PRIVATE, 0600);
    OR_SKIP(queue >= 0);
    capture_standard_error();
    const int when_empty = phalloc_gc_collect();
    const struct bait bait = lay_bait(BAIT_SIZE, hide_in_system_v_queue);
    const int when_used = phalloc_gc_collect();
    end_capture();
    CHECK(msgctl(queue, IPC_RMID, NULL) == 0);
    CHECK(when_empty == 0 && when_used != 0 && is_intact(bait));
    CHECK_RECLAIMED(bait);
}

PROBE(kernel_pointers_after_setuid) {
    poller = epoll_create1(0);
    CHECK(pipe(ends) == 0);
    watched = ends[0];
    lose_privileges();
    OR_SKIP(access("/proc/self/fdinfo/2", R_OK) == 0);
    probe(hide_in_epoll, stop_watching);
    probe(send_pointer, receive_pointer);
}
