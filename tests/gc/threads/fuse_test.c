/* A pause fails no call on a FUSE mount, and repeats none that may have taken effect. */
#include "lib/api/phalloc.h"
#include "lib/os/file/proc.h"
#include "lib/os/stop/fuse.h"
#include "tests/gc/threads/fuse_server.h"
#include "tests/gc/threads/support.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statfs.h>

/* How many of the tracer's checks of a client miss its call, as when the call begins just after. */
static atomic_int missed_polls;

struct ph_fuse_request __real_ph_fuse_request_of(int threads, int thread);
struct ph_fuse_request __wrap_ph_fuse_request_of(int threads, int thread);

struct ph_fuse_request __wrap_ph_fuse_request_of(int threads, int thread) {
    const struct ph_fuse_request request = __real_ph_fuse_request_of(threads, thread);
    if (request.kind == PH_FUSE_NONE || missed_polls == 0)
        return request;
    missed_polls--;
    return (struct ph_fuse_request){.kind = PH_FUSE_NONE};
}

/* Each of these returns whether its call did all that was asked. */

static char buffer[3 * 4096];
static int file;

/*
 * The tracer starts with copies of the descriptors below this, and closes them. That sends FLUSH,
 * and on older kernels waits for any write or fsync on the same file.
 */
enum { FIRST_UNCOPIED = 64 };

static bool by_stat(void) {
    return stat(".", &(struct stat){0}) == 0;
}

static bool by_statfs(void) {
    return statfs(".", &(struct statfs){0}) == 0;
}

static bool by_lookup(void) {
    return access("file", F_OK) == 0;
}

static bool by_open(void) {
    return open("file", O_RDONLY) >= 0;
}

static bool by_create(void) {
    return open("file", O_WRONLY | O_CREAT, 0600) >= 0;
}

static bool by_mkdir(void) {
    return mkdir("new", 0700) == 0;
}

static bool by_rename(void) {
    return rename("file", "new") == 0;
}

static bool by_unlink(void) {
    return unlink("file") == 0;
}

static bool by_truncate(void) {
    return ftruncate(file, 0) == 0;
}

static bool by_fsync(void) {
    return fsync(file) == 0;
}

static bool by_close(void) {
    return close(fcntl(file, F_DUPFD, FIRST_UNCOPIED)) == 0;
}

static bool by_read(void) {
    return read(file, buffer, sizeof buffer) == sizeof buffer;
}

static bool by_write(void) {
    return write(file, buffer, 1) == 1;
}

static bool (*call)(void);
static int error;

static void make_call(void) {
    errno = 0;
    error = call() ? 0 : errno ? errno : -1;
}

/* Returns when the server holds the call's request. */
static const struct worker *start_client(bool (*make)(void), enum fuse_opcode opcode, int holds) {
    call = make;
    hold_requests(opcode, holds);
    const struct worker *client = start_worker(make_call);
    AWAIT(server->arrivals);
    await_sleep(client);
    const int threads = ph_threads_open(getpid());
    AWAIT(ph_thread_blocked_call(threads, client->id).pc);
    ph_close(threads);
    return client;
}

static void start_server(bool as_thread) {
    SKIP_UNLESS(shows_calls(), "/proc does not show a thread's system call");
    start_fuse_server(as_thread);
    const int low = open("file", O_RDWR);
    file = fcntl(low, F_DUPFD, FIRST_UNCOPIED);
    REQUIRE(file >= 0 && close(low) == 0);
}

static void need_names_of_waits(void) {
    char name[PH_WCHAN_SIZE];
    const struct worker *sleeper = start_sleeper(sleep_for_ever);
    const int threads = ph_threads_open(getpid());
    AWAIT(ph_thread_blocked_call(threads, sleeper->id).pc);
    /* The sleeper may stay on its processor's queue for a while. */
    for (int tries = 0; ph_thread_wchan(threads, sleeper->id, name).end == name; tries++, nap())
        SKIP_UNLESS(tries < 1000, "the kernel does not say where a thread sleeps");
}

static void require_outcome(const struct worker *client, int arrivals, int interrupts) {
    join_worker(client);
    assert_int_equal(error, 0);
    assert_int_equal(server->arrivals, arrivals);
    assert_int_equal(server->interrupts, interrupts);
}

/* Calls that can be made again. */

/* If it were only restarted after the pause, the next pause could abort it again. */
static void require_answered(void) {
    REQUIRE(server->answers == 1);
}

static void require_repeated(bool (*make)(void), enum fuse_opcode opcode) {
    const struct worker *client = start_client(make, opcode, 1);
    pause_world(require_answered);
    require_outcome(client, 2, 1);
}

static void check_queries(bool as_thread) {
    need_every_call_restarted();
    start_server(as_thread);
    require_repeated(by_stat, FUSE_GETATTR);
    require_repeated(by_statfs, FUSE_STATFS);
    require_repeated(by_lookup, FUSE_LOOKUP);
}

ISOLATED_TEST(a_query_that_a_fuse_server_aborts_is_repeated_before_the_pause) {
    check_queries(false);
}

ISOLATED_TEST(a_fuse_server_in_the_same_process_is_stopped_after_its_clients) {
    check_queries(true);
}

ISOLATED_TEST(an_open_that_a_fuse_server_aborts_is_repeated) {
    need_every_call_restarted();
    start_server(false);
    need_names_of_waits();
    require_repeated(by_open, FUSE_OPEN);
}

static void fail_to_pause(void) {
    require_reason("in time");
}

ISOLATED_TEST(a_fuse_call_that_is_aborted_after_the_pause_has_failed_is_repeated) {
    need_every_call_restarted();
    start_server(true);
    server->defers_aborts = true;
    const struct worker *client = start_client(by_stat, FUSE_GETATTR, 1);
    join_worker(start_worker(fail_to_pause));
    require_reason("FUSE");
    server->defers_aborts = false;
    require_outcome(client, 2, 1);
    assert_null(try_pause(NULL));
    require_no_helper();
}

static void do_nothing(int signal) {
    (void)signal;
}

ISOLATED_TEST(a_signal_still_interrupts_a_repeated_fuse_call) {
    need_every_call_restarted();
    start_server(false);
    handle(SIGUSR1, do_nothing);
    const struct worker *client = start_client(by_stat, FUSE_GETATTR, 2);
    fail_to_pause();
    AWAIT(server->arrivals == 2);
    REQUIRE(tgkill(getpid(), client->id, SIGUSR1) == 0);
    join_worker(client);
    assert_int_equal(error, EINTR);
}

/* The server may be waiting for a lock that the pausing thread holds. */
ISOLATED_TEST(a_pause_gives_up_on_a_fuse_server_that_keeps_the_tracer_from_starting) {
    start_server(true);
    REQUIRE(open("file", O_RDONLY) < FIRST_UNCOPIED);
    hold_requests(FUSE_FLUSH, 1);
    require_reason("in time");
    AWAIT(server->arrivals);
    require_reason("FUSE");
    server->releases = true;
    AWAIT(!try_pause(NULL));
    require_no_helper();
}

/* Calls that must be left alone. */

static void require_undisturbed(bool (*make)(void), enum fuse_opcode opcode, int requests) {
    const struct worker *client = start_client(make, opcode, 1);
    fail_to_pause();
    server->releases = true;
    require_outcome(client, requests, 0);
    pause_world(NULL);
}

ISOLATED_TEST(a_change_on_a_fuse_mount_is_not_interrupted) {
    start_server(false);
    require_undisturbed(by_mkdir, FUSE_MKDIR, 1);
    require_undisturbed(by_rename, FUSE_RENAME, 1);
    require_undisturbed(by_fsync, FUSE_FSYNC, 1);
    require_undisturbed(by_close, FUSE_FLUSH, 1);
    require_undisturbed(by_unlink, FUSE_UNLINK, 1);
}

ISOLATED_TEST(a_transfer_or_an_unlisted_call_on_a_fuse_mount_is_not_interrupted) {
    start_server(true);
    need_names_of_waits();
    require_undisturbed(by_read, FUSE_READ, 3);
    require_undisturbed(by_write, FUSE_WRITE, 1);
    require_undisturbed(by_truncate, FUSE_SETATTR, 1);
    require_undisturbed(by_create, FUSE_OPEN, 1);
}

static enum ph_fuse_request_kind kind_of_write(void) {
    const struct worker *client = start_client(by_write, FUSE_WRITE, 1);
    const enum ph_fuse_request_kind kind =
        ph_fuse_request_of(ph_threads_open(getpid()), client->id).kind;
    server->releases = true;
    join_worker(client);
    return kind;
}

ISOLATED_TEST(a_write_that_appends_on_a_fuse_mount_counts_as_a_change) {
    start_server(false);
    need_names_of_waits();
    assert_int_equal(kind_of_write(), PH_FUSE_TRANSFER);
    REQUIRE(fcntl(file, F_SETFL, O_APPEND) == 0);
    assert_int_equal(kind_of_write(), PH_FUSE_CHANGE);
}

/* Calls that begin just after the tracer has checked. */

static void check_unseen_call(bool as_thread) {
    need_every_call_restarted();
    start_server(as_thread);
    const struct worker *client = start_client(by_mkdir, FUSE_MKDIR, 1);
    missed_polls = 1;
    try_pause(NULL);
    require_outcome(client, 2, 1);
}

ISOLATED_TEST(an_unseen_fuse_call_that_is_aborted_is_restarted) {
    check_unseen_call(false);
}

ISOLATED_TEST(an_unseen_fuse_call_is_restarted_though_its_server_was_stopped) {
    check_unseen_call(true);
}

/* The closed descriptor's number may be another thread's by now. */
ISOLATED_TEST(an_aborted_close_is_never_repeated) {
    start_server(false);
    const struct worker *client = start_client(by_close, FUSE_FLUSH, 1);
    missed_polls = 1;
    try_pause(NULL);
    join_worker(client);
    assert_int_equal(error, EINTR);
}

/* With the whole collector. */

static atomic_int calls;
static atomic_bool enough;

static void call_ceaselessly(void) {
    for (; !enough; calls++)
        REQUIRE(call());
}

static void require_progress_of_both(bool (*make)(void), enum fuse_opcode opcode) {
    call = make;
    calls = 0;
    enough = false;
    hold_requests(opcode, INT32_MAX);
    const struct worker *client = start_worker(call_ceaselessly);
    for (int cycles = 0; cycles < 10 || calls < 10;)
        cycles += phalloc_gc_collect() == 0;
    enough = true;
    join_worker(client);
}

ISOLATED_TEST(ceaseless_cycles_and_ceaseless_fuse_calls_both_make_progress) {
    need_every_call_restarted();
    start_server(false);
    need_names_of_waits();
    server->most_polls = 10;
    require_progress_of_both(by_stat, FUSE_GETATTR);
    SKIP_UNLESS(access("/proc/self/io", R_OK) == 0, "the kernel does not count transfers");
    require_progress_of_both(by_write, FUSE_WRITE);
}
