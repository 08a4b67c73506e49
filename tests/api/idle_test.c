/* PHALLOC_IDLE_TRIM. Each test waits for what should happen, and an alarm ends one that hangs. */
#include "tests/api/support.h"

#include <fcntl.h>
#include <glob.h>
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/wait.h>
#include <time.h>

enum { INTERVAL_MICROSECONDS = 10000, PATIENCE_SECONDS = 120 };

/* A heap that hardly shrinks retains this much, so nothing else returns it. */
static void leave_memory_empty(void) {
    static void *live;
    live = live ? live : malloc(256 * MIB);
    static void *blocks[3000];
    free(memset(malloc(2 * MIB), 1, 2 * MIB));
    for (size_t index = 0; index < sizeof blocks / sizeof *blocks; index++)
        blocks[index] = memset(malloc(1000), 1, 1000);
    for (size_t index = 0; index < sizeof blocks / sizeof *blocks; index++)
        free(blocks[index]);
}

static void await_trim(void) {
    while (counter("heap.retained_bytes") > 3 * MIB / 2)
        usleep(INTERVAL_MICROSECONDS);
}

/* How often the second thread has gone to sleep, or -1 if it is awake. */
static long naps(const char *status_path) {
    char text[4096] = "";
    const int status = open(status_path, O_RDONLY);
    assert_true(read(status, text, sizeof text - 1) > 0);
    close(status);
    const char *label = "\nvoluntary_ctxt_switches:";
    if (!strstr(text, label))
        skip();
    return strstr(text, "State:\tS") ? strtol(strstr(text, label) + strlen(label), NULL, 10) : -1;
}

TEST(memory_goes_back_each_time_and_then_the_thread_sleeps) {
    glob_t threads;
    assert_int_equal(glob("/proc/self/task/*/status", GLOB_NOSORT, NULL, &threads), 0);
    assert_int_equal(threads.gl_pathc, 2);
    for (int round = 0; round < 3; round++) {
        const uint64_t released = counter("system.released_bytes");
        leave_memory_empty();
        await_trim();
        assert_true(counter("system.released_bytes") >= released + MIB);
        for (long before = -1; before < 0 || naps(threads.gl_pathv[1]) != before;) {
            before = naps(threads.gl_pathv[1]);
            usleep(10 * INTERVAL_MICROSECONDS);
        }
    }
    globfree(&threads);
}

static uint64_t microseconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (uint64_t)time.tv_sec * 1000000 + (uint64_t)time.tv_nsec / 1000;
}

static long settled_naps(const char *status_path) {
    long count;
    while ((count = naps(status_path)) < 0)
        usleep(1);
    return count;
}

/* Each free leaves enough to wake the thread, which finds it gone again. */
TEST(a_buffer_that_comes_and_goes_does_not_keep_waking_the_thread) {
    glob_t threads;
    assert_int_equal(glob("/proc/self/task/*/status", GLOB_NOSORT, NULL, &threads), 0);
    /* So that waking it does not put it ahead of this thread. */
    const pid_t thread = (pid_t)strtol(threads.gl_pathv[1] + strlen("/proc/self/task/"), NULL, 10);
    (void)sched_setscheduler(thread, SCHED_BATCH, &(struct sched_param){0});
    void *buffer = malloc(2 * MIB);
    malloc_trim(0);
    const uint64_t start = microseconds();
    const long before = settled_naps(threads.gl_pathv[1]);
    for (int round = 0; round < 2000; round++) {
        free(buffer);
        buffer = malloc(2 * MIB);
        usleep(1);
    }
    const long count = settled_naps(threads.gl_pathv[1]) - before;
    /* Twice in each interval, and it may wait for some locks each time. */
    assert_in_range(count, 0, 8 * ((microseconds() - start) / INTERVAL_MICROSECONDS + 2));
    free(buffer);
    globfree(&threads);
}

static void assert_child_ends(void (*run)(void)) {
    int status = -1;
    assert_int_equal(fflush(NULL), 0);
    const pid_t child = fork();
    if (child == 0) {
        alarm(PATIENCE_SECONDS);
        run();
        _exit(EXIT_SUCCESS);
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

TEST(a_child_returns_what_it_inherits) {
    for (int round = 0; round < 5; round++) {
        leave_memory_empty();
        assert_child_ends(await_trim);
    }
}

static void end_the_only_thread(void) {
    pthread_exit(NULL);
}

TEST(the_thread_keeps_no_process_alive) {
    assert_child_ends(end_the_only_thread);
}

int main(__attribute__((unused)) int count, char **arguments) {
    if (!getenv("PHALLOC_IDLE_TRIM"))
        return execve(*arguments, arguments, (char *[]){"PHALLOC_IDLE_TRIM=10ms", NULL});
    alarm(PATIENCE_SECONDS);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(memory_goes_back_each_time_and_then_the_thread_sleeps),
        cmocka_unit_test(a_buffer_that_comes_and_goes_does_not_keep_waking_the_thread),
        cmocka_unit_test(a_child_returns_what_it_inherits),
        cmocka_unit_test(the_thread_keeps_no_process_alive),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
