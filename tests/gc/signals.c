/* Signal handlers of the program's that meet a cycle. */
#include "tests/gc/probe.h"

#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>

static sigjmp_buf way_out;

static void jump_out(int number) {
    (void)number;
    siglongjmp(way_out, 1);
}

/* Run by the collector's first call to libc within a pause. */
static void (*_Atomic in_pause)(void);
static pid_t process; /* a helper process shares these variables */

int getpagesize(void) {
    sigset_t blocked;
    if (in_pause && getpid() == process && pthread_sigmask(SIG_BLOCK, NULL, &blocked) == 0 &&
        sigismember(&blocked, SIGUSR1))
        atomic_exchange(&in_pause, NULL)();
    return (int)sysconf(_SC_PAGESIZE);
}

static void send_signal(void) {
    CHECK(raise(SIGUSR1) == 0);
}

/* A pause is long, so that is when a handler that calls exit or longjmp often comes to run. */
PROBE(a_signal_that_waited_for_a_pause_finds_no_lock_held) {
    CHECK(signal(SIGUSR1, jump_out) != SIG_ERR);
    collect();
    if (!sigsetjmp(way_out, 1)) {
        process = getpid();
        in_pause = send_signal;
        phalloc_gc_collect();
        CHECK(!"the handler ran");
    }
    collect();
}

static sem_t suspended;
static atomic_bool is_over;

static void ignore(int number) {
    (void)number;
}

static void suspend(int number) {
    (void)number;
    const int saved_errno = errno;
    sigset_t all_but_resume;
    sigfillset(&all_but_resume);
    sigdelset(&all_but_resume, SIGUSR2);
    sem_post(&suspended);
    sigsuspend(&all_but_resume);
    sem_post(&suspended);
    errno = saved_errno;
}

static void *hold_locks_often(void *unused) {
    while (!is_over)
        free(malloc(MIB));
    return unused;
}

static void *collect_often(void *unused) {
    do
        phalloc_gc_collect();
    while (!is_over);
    return unused;
}

static void signal_and_wait(pthread_t thread, int number) {
    CHECK(pthread_kill(thread, number) == 0);
    while (sem_wait(&suspended) != 0)
        continue;
}

/* As a runtime with a collector of its own does. It waits for ever for a thread that is deaf. */
PROBE(the_program_can_suspend_a_thread_that_waits_to_start_a_pause) {
    require_ptrace();
    struct sigaction action = {.sa_handler = suspend};
    sigfillset(&action.sa_mask);
    CHECK(sem_init(&suspended, 0, 0) == 0 && sigaction(SIGUSR1, &action, NULL) == 0);
    CHECK(signal(SIGUSR2, ignore) != SIG_ERR);
    const pthread_t holder = start_thread(hold_locks_often, NULL);
    const pthread_t collector = start_thread(collect_often, NULL);
    for (int round = 0; round < 60; round++) {
        usleep(500);
        signal_and_wait(holder, SIGUSR1);
        usleep(2000);
        signal_and_wait(collector, SIGUSR1);
        signal_and_wait(holder, SIGUSR2);
        signal_and_wait(collector, SIGUSR2);
    }
    is_over = true;
    join_thread(holder);
    join_thread(collector);
    CHECK(counter("gc.cycles") > 0);
}
