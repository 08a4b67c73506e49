/* The first and last moments of processes and threads. */
#include "tests/shim/modules/modules.h"
#include "tests/shim/support.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>

static void check_first_call(void) {
    const struct early *early = find_symbol(RTLD_DEFAULT, "early");
    CHECK(early->environ_was_unset && is_served(early->first_block));
    free(realloc(early->first_block, 100));
    churn(200);
}

#define FIRST_CALL_SCENARIO(name, call)                                                 \
    SCENARIO_WITH(name##_can_come_before_constructors, BOTH, "EARLY=" #name, "early") { \
        check_first_call();                                                             \
    }
FIRST_CALLS(FIRST_CALL_SCENARIO)

static void *churn_briefly(void *unused) {
    churn(500);
    return unused;
}

static void churn_here_and_in_a_thread(void) {
    join_thread(start_thread(churn_briefly, NULL));
    free_many(allocate_many(32 * KIB, KIB));
    churn_briefly(NULL);
}

SCENARIO_WITH(libc_may_allocate_for_our_key_and_fork_handlers, BOTH, "EARLY=tables", "early") {
    churn_here_and_in_a_thread();
    run_in_child(churn_here_and_in_a_thread);
}

SCENARIO_WITH(wrappers_in_another_preload_may_allocate, PRELOAD_BEFORE, NULL, "meddler") {
    churn_here_and_in_a_thread();
}

SCENARIO(allocating_leaves_dlerror_alone, BOTH) {
    CHECK(!dlsym(RTLD_DEFAULT, "no_such_symbol"));
    churn_here_and_in_a_thread();
    const char *message = dlerror();
    CHECK(message && strstr(message, "no_such_symbol"));
}

SCENARIO(options_are_read_once, NO_CONTROL) {
    CHECK(setenv("PHALLOC_LIMIT", "1M", 1) == 0 && setenv("PHALLOC_MISSPELT", "1", 1) == 0);
    churn_here_and_in_a_thread();
    CHECK(clearenv() == 0);
    churn_here_and_in_a_thread();
}

/* The end of the process. */

static void **kept_to_the_end;

static void churn_at_exit(void) {
    churn(20);
}

/* exit flushes streams last of all, after every library's destructors. */
static ssize_t write_at_the_end(void *cookie, const char *bytes, size_t length) {
    (void)cookie;
    (void)bytes;
    (void)length;
    free_many(kept_to_the_end);
    churn_here_and_in_a_thread();
    _exit(EXIT_SUCCESS);
}

SCENARIO(the_heap_works_to_the_very_end, BOTH) {
    kept_to_the_end = allocate_many(1000, 100);
    start_churning_threads(2);
    for (int i = 0; i < 100; i++)
        CHECK(atexit(churn_at_exit) == 0);
    FILE *stream = fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_at_the_end});
    CHECK(stream && fputs("buffered", stream) >= 0);
    exit(EXIT_FAILURE);
}

/* The ends of threads. */

static pthread_key_t key;
static atomic_int destructor_calls;

/* Asks to be called again, so it also runs after phalloc's destructor and in the last round. */
static void allocate_in_destructor(void *block) {
    free(block);
    free(allocate_filled(20000, 1));
    if (++destructor_calls % PTHREAD_DESTRUCTOR_ITERATIONS != 0)
        CHECK(pthread_setspecific(key, allocate_filled(100, 1)) == 0);
}

static void *leave_work_for_destructors(void *block) {
    CHECK(pthread_setspecific(key, block) == 0);
    /* glibc frees this message after every key destructor has run. */
    CHECK(strerror(-1));
    return NULL;
}

/* Makes its thread's first call in the last round, after which no destructor runs. */
static void allocate_in_last_round(void *value) {
    if (++destructor_calls % PTHREAD_DESTRUCTOR_ITERATIONS != 0)
        CHECK(pthread_setspecific(key, value) == 0);
    else
        free(allocate_filled(20000, 1));
}

static void *set_key(void *value) {
    CHECK(pthread_setspecific(key, value) == 0);
    return NULL;
}

/* Runs threads one after another, each given a block, and checks that they leave nothing behind. */
static void check_threads_leave_memory_flat(int count, void *(*function)(void *)) {
    intmax_t before = resident();
    for (int i = 0; i < count; i++)
        free(join_thread(start_thread(function, allocate_filled(KIB, 1))));
    CHECK_AT_MOST(resident() - before, 16 * MIB);
}

SCENARIO(threads_may_allocate_in_and_after_key_destructors, BOTH) {
    enum { THREADS = 5000 };
    CHECK(pthread_key_create(&key, allocate_in_destructor) == 0);
    check_threads_leave_memory_flat(THREADS, leave_work_for_destructors);
    CHECK_EQUAL(destructor_calls, THREADS * PTHREAD_DESTRUCTOR_ITERATIONS);
}

SCENARIO(a_thread_may_first_allocate_in_the_last_round_of_destructors, BOTH) {
    CHECK(pthread_key_create(&key, allocate_in_last_round) == 0);
    for (int i = 0; i < 100; i++)
        join_thread(start_thread(set_key, &key));
    /* These visit every thread's cache, and the dead threads' stacks have been reused. */
    malloc_trim(0);
    CHECK_AT_MOST(mallinfo2().uordblks, MIB);
    run_in_child(churn_here_and_in_a_thread);
}

static void *only_free(void *block) {
    free(block);
    return NULL;
}

SCENARIO(threads_that_only_free_leave_memory_flat, BOTH) {
    check_threads_leave_memory_flat(20000, only_free);
}

static void *work_briefly(void *block) {
    for (size_t size = 16; size <= 4 * KIB; size *= 4)
        free(allocate_filled(size, 1));
    free(block);
    return allocate_filled(300, 1);
}

SCENARIO(a_hundred_thousand_short_threads_leave_memory_flat, NO_CONTROL) {
    check_threads_leave_memory_flat(100000, work_briefly);
}

static void *take_every_path(void *unused) {
    churn(2000);
    free_many(allocate_many(32 * KIB, KIB));
    malloc_trim(mallinfo2().keepcost / 2);
    return unused;
}

SCENARIO(the_smallest_stack_is_enough, BOTH) {
    pthread_attr_t attributes;
    pthread_t thread;
    CHECK(pthread_attr_init(&attributes) == 0);
    CHECK(pthread_attr_setstacksize(&attributes, (size_t)PTHREAD_STACK_MIN) == 0);
    CHECK(pthread_create(&thread, &attributes, take_every_path, NULL) == 0);
    join_thread(thread);
}
