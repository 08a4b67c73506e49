/*
 * Programs for programs_test.sh that force a race under PHALLOC_PERSIST. The library reaches the
 * kernel through libc's syscall, which this replaces, so a thread can act at a chosen call.
 */
#include "lib/os/core/syscall.h"
#include "phalloc.h"
#include "policies/arithmetic.h"
#include "tests/heap/support/require.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

/* A commit first reads the clock: with its lock, but with no other and with signals admitted. */
#define START_OF_COMMIT SYS_clock_gettime
#define NAP SYS_nanosleep

/* As PHALLOC_PERSIST_MEMORY. */
#define BUDGET (8 * PH_MIB)

/* libc declares that malloc never calls back, so what a trap shares must be volatile. */
static __thread volatile struct trap {
    long number;
    void (*act)(void);
} trap;

/* Once, in this thread. */
static void before_next(long number, void (*act)(void)) {
    trap = (struct trap){number, act};
}

long syscall(long number, ...) {
    struct ph_syscall_arguments arguments;
    va_list list;
    va_start(list, number);
    for (size_t index = 0; index < COUNT(arguments.value); index++)
        arguments.value[index] = va_arg(list, uintptr_t);
    va_end(list);
    const struct trap set = trap;
    if (set.act && set.number == number) {
        trap.act = NULL;
        set.act();
    }
    const long result = ph_raw_syscall(number, arguments);
    if (result >= 0)
        return result;
    errno = (int)-result;
    return -1;
}

static void commit(void) {
    REQUIRE(phalloc_commit(phalloc_persistent_heap()) == 0);
}

/* The rival: a thread that is always in a commit, and ends one only when it is told to. */

static sem_t has_begun, may_go_on;
static atomic_bool is_last;

static void await(sem_t *event) {
    while (sem_wait(event) != 0)
        REQUIRE(errno == EINTR);
}

static void stall(void) {
    sem_post(&has_begun);
    await(&may_go_on);
}

static void *commit_again_and_again(void *unused) {
    while (!is_last) {
        before_next(START_OF_COMMIT, stall);
        commit();
    }
    return unused;
}

static void start_rival(void) {
    pthread_t rival;
    REQUIRE(sem_init(&has_begun, 0, 0) == 0 && sem_init(&may_go_on, 0, 0) == 0);
    REQUIRE(pthread_create(&rival, NULL, commit_again_and_again, NULL) == 0);
    await(&has_begun);
}

static void dismiss_rival(void) {
    is_last = true;
    sem_post(&may_go_on);
}

/* Outrunning a commit. */

static volatile size_t naps;

static void allocate_until_nap(void (*act)(void)) {
    start_rival();
    before_next(NAP, act);
    for (size_t bytes = 0; !naps; bytes += PH_KIB)
        REQUIRE(bytes < 2 * BUDGET && malloc(PH_KIB));
}

static void count_nap(void) {
    naps++;
    before_next(NAP, count_nap);
}

static void outrun_stuck_commit(void) {
    allocate_until_nap(count_nap);
    REQUIRE(naps > 1);
    dismiss_rival();
}

static void sleep_through_commit(void) {
    naps++;
    sem_post(&may_go_on);
    await(&has_begun);
    before_next(NAP, sleep_through_commit);
}

static void outrun_endless_commits(void) {
    allocate_until_nap(sleep_through_commit);
    for (size_t bytes = 0; bytes < BUDGET / 2; bytes += PH_KIB)
        REQUIRE(malloc(PH_KIB) && naps == 1);
    trap.act = NULL;
    dismiss_rival();
}

/* Exit from a signal handler. Only the commit at exit can have the text with a capital. */

static char *volatile text;

static void leave(int signal_number) {
    (void)signal_number;
    *text = 'F';
    exit(0); // NOLINT(bugprone-signal-handler,cert-sig30-c): as real programs do
}

static void interrupt(void) {
    REQUIRE(raise(SIGUSR1) == 0);
}

static void exit_at_start_of_commit(void) {
    before_next(START_OF_COMMIT, interrupt);
    commit();
}

static void exit_in_sync(void) {
    REQUIRE(strdup("something to commit"));
    before_next(SYS_fdatasync, interrupt);
    commit();
}

static void exit_in_queue_to_commit(void) {
    start_rival();
    before_next(SYS_futex, interrupt);
    commit();
}

static void dismiss_rival_and_interrupt(void) {
    dismiss_rival();
    interrupt();
}

static void exit_in_nap(void) {
    allocate_until_nap(dismiss_rival_and_interrupt);
}

static void exit_in_malloc(void) {
    before_next(SYS_mmap, interrupt);
    REQUIRE(malloc(64 * PH_MIB));
}

int main(int count, char **arguments) {
    static const struct {
        const char *name;
        void (*run)(void);
    } programs[] = {
        {"outrun_stuck_commit", outrun_stuck_commit},
        {"outrun_endless_commits", outrun_endless_commits},
        {"exit_at_start_of_commit", exit_at_start_of_commit},
        {"exit_in_sync", exit_in_sync},
        {"exit_in_queue_to_commit", exit_in_queue_to_commit},
        {"exit_in_nap", exit_in_nap},
        {"exit_in_malloc", exit_in_malloc},
    };
    alarm(280); /* a deadlock is a failure */
    REQUIRE(count == 2 && signal(SIGUSR1, leave) != SIG_ERR && (text = strdup("farewell")));
    commit();
    for (size_t index = 0; index < COUNT(programs); index++) {
        if (strcmp(arguments[1], programs[index].name) == 0) {
            programs[index].run();
            return 0;
        }
    }
    return 2;
}
