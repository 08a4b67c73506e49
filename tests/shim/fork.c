/* fork and its relatives. A deadlock shows as the runner's deadline. */
#include "tests/shim/modules/modules.h"
#include "tests/shim/support.h"

#include <dlfcn.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>

enum { FORKS = 100 };

static void **inherited;

static void use_heap(void) {
    churn(100);
    malloc_trim(0);
}

static void *use_heap_in_thread(void *unused) {
    use_heap();
    return unused;
}

static void free_inherited_then_start_a_thread_and_fork(void) {
    free_many(inherited);
    pthread_t thread = start_thread(use_heap_in_thread, NULL);
    run_in_child(use_heap);
    join_thread(thread);
}

static void allocate_inherited(void *unused) {
    (void)unused;
    inherited = allocate_many(5000, 200);
}

SCENARIO(a_child_can_use_the_heap_whatever_other_threads_were_doing, BOTH) {
    run_then_sleep(allocate_inherited, NULL);
    start_churning_threads(2);
    for (int i = 0; i < FORKS / 2; i++)
        run_in_child(free_inherited_then_start_a_thread_and_fork);
    free_many(inherited);
}

static void fork_repeatedly(void) {
    for (int i = 0; i < FORKS; i++)
        run_in_child(use_heap);
}

static void *fork_in_thread(void *unused) {
    fork_repeatedly();
    return unused;
}

SCENARIO(threads_that_never_allocated_may_fork_at_once, BOTH) {
    pthread_t first = start_thread(fork_in_thread, NULL);
    join_thread(start_thread(fork_in_thread, NULL));
    join_thread(first);
}

SCENARIO_WITH(handlers_older_and_newer_than_ours_may_allocate, BOTH, "EARLY=atfork", "early") {
    CHECK(pthread_atfork(use_heap, use_heap, use_heap) == 0);
    start_churning_threads(1);
    fork_repeatedly();
    const struct early *early = find_symbol(RTLD_DEFAULT, "early");
    CHECK_EQUAL(early->fork_handler_calls, 2 * FORKS);
}

/* A library's handler takes the library's lock, which another thread holds while it allocates. */

static pthread_mutex_t library_lock = PTHREAD_MUTEX_INITIALIZER;

static void lock_library(void) {
    CHECK(pthread_mutex_lock(&library_lock) == 0);
}

static void unlock_library(void) {
    CHECK(pthread_mutex_unlock(&library_lock) == 0);
}

static void *allocate_under_library_lock(void *unused) {
    do {
        lock_library();
        churn(20);
        unlock_library();
    } while (usleep(50) == 0);
    return unused;
}

SCENARIO(a_handler_may_wait_for_a_thread_that_allocates, BOTH) {
    CHECK(pthread_atfork(lock_library, unlock_library, unlock_library) == 0);
    start_thread(allocate_under_library_lock, NULL);
    fork_repeatedly();
}

/*
 * After the handlers, fork takes the lock on the list of streams. fflush(NULL) holds that while it
 * waits for a stream, which getline holds while it allocates. Here a thread stands in for getline
 * and allocates only once fork is under way, so that the order is certain.
 */

static atomic_bool fork_has_begun;
static pthread_barrier_t stream_is_held;

static void note_fork(void) {
    fork_has_begun = true;
}

static void *allocate_holding_stream(void *stream) {
    flockfile(stream);
    pthread_barrier_wait(&stream_is_held);
    while (!fork_has_begun)
        usleep(1000);
    usleep(50000);
    churn(500);
    funlockfile(stream);
    return NULL;
}

static void *flush_every_stream(void *unused) {
    CHECK(fflush(NULL) == 0);
    return unused;
}

SCENARIO(fork_does_not_deadlock_with_stdio, BOTH) {
    CHECK(pthread_atfork(note_fork, NULL, NULL) == 0);
    CHECK(pthread_barrier_init(&stream_is_held, NULL, 2) == 0);
    pthread_t reader = start_thread(allocate_holding_stream, fopen("/dev/null", "r+"));
    pthread_barrier_wait(&stream_is_held);
    pthread_t flusher = start_thread(flush_every_stream, NULL);
    usleep(50000);
    run_in_child(use_heap);
    join_thread(reader);
    join_thread(flusher);
}

/* Both sides return from the handler into the allocator call that it interrupted. */

static volatile sig_atomic_t signal_forks;
static volatile sig_atomic_t is_child;

static void arm_timer(void) {
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 300}, NULL);
}

static void fork_in_handler(int number) {
    (void)number;
    int saved_errno = errno;
    pid_t child = fork();
    if (child == 0) {
        is_child = true;
    } else {
        check_child_succeeds(child);
        if (++signal_forks < 2 * FORKS)
            arm_timer();
    }
    errno = saved_errno;
}

static void allocate_while_signals_fork(void) {
    CHECK(signal(SIGALRM, fork_in_handler) != SIG_ERR);
    arm_timer();
    while (signal_forks < 2 * FORKS && !is_child) {
        free(realloc(malloc(MIB), 2 * MIB));
        malloc_trim(0);
    }
    use_heap();
}

SCENARIO(a_single_threaded_program_may_fork_in_a_signal_handler, BOTH) {
    /* In a child, because the deadline is this process's SIGALRM. */
    run_in_child(allocate_while_signals_fork);
}

SCENARIO(vfork_and_posix_spawn_leave_the_heap_alone, BOTH) {
    static char *const command[] = {"/bin/true", NULL};
    start_churning_threads(1);
    for (int i = 0; i < FORKS / 4; i++) {
        pid_t child = vfork(); /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
        if (child == 0) {
            execv(command[0], command);
            _exit(EXIT_FAILURE);
        }
        check_child_succeeds(child);
        CHECK(posix_spawn(&child, command[0], NULL, NULL, command, environ) == 0);
        check_child_succeeds(child);
        use_heap();
    }
}

static void *hold_locks_often(void *unused) {
    for (void *block; (block = malloc(MIB)) != NULL; malloc_trim(0))
        free(memset(block, 1, 64 * KIB));
    return unused;
}

SCENARIO(a_real_time_thread_sleeps_while_it_waits_for_a_lock, BOTH) {
    cpu_set_t one_processor;
    CPU_ZERO(&one_processor);
    CPU_SET((size_t)sched_getcpu(), &one_processor);
    CHECK(sched_setaffinity(0, sizeof one_processor, &one_processor) == 0);
    start_thread(hold_locks_often, NULL);

    /* The kernel kills a real-time thread that runs for this many microseconds without sleeping. */
    if (setrlimit(RLIMIT_RTTIME, &(struct rlimit){500000, 500000}) != 0 ||
        pthread_setschedparam(pthread_self(), SCHED_FIFO, &(struct sched_param){1}) != 0)
        skip_scenario();
    for (int i = 0; i < 300; i++) {
        usleep(200);
        free(allocate_filled(MIB, 1));
    }
}
