/* Cycles when memory is short, and when the kernel refuses memory for tables or answers slowly. */
#include "lib/os/core/syscall.h"
#include "tests/gc/paced.h"
#include "tests/gc/probe.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>

static void leak(size_t bytes, size_t size) {
    for (size_t leaked = 0; leaked < bytes; leaked += size)
        CHECK(malloc(size));
}

static void collect_only_in_need(void) {
    CHECK(setenv("PHALLOC_GC_MIN", "100G", 1) == 0);
}

static void *sleep_for_good(void *unused) {
    while (pause())
        continue;
    return unused;
}

/* The first cycle comes when the heap has taken every last address. */
PROBE(a_heap_that_fills_the_address_space_can_still_be_collected) {
    require_ptrace();
    restart_after(collect_only_in_need);
    start_thread(sleep_for_good, NULL);
    leak(150 * MIB, 1000);
    const rlim_t most = (rlim_t)status_bytes("VmSize:");
    CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){most, most}) == 0);
    leak(200 * MIB, 1000);
    CHECK(counter("gc.cycles") >= 2);
}

static void set_small_limit(void) {
    CHECK(setenv("PHALLOC_LIMIT", "3M", 1) == 0);
}

static void *leak_plenty(void *unused) {
    leak(40 * MIB, 1000);
    return unused;
}

PROBE(threads_that_take_what_a_cycle_freed_do_not_fail_its_caller) {
    require_ptrace();
    restart_after(set_small_limit);
    pthread_t threads[8];
    for (size_t index = 0; index < LENGTH(threads); index++)
        threads[index] = start_thread(leak_plenty, NULL);
    for (size_t index = 0; index < LENGTH(threads); index++)
        join_thread(threads[index]);
}

static _Atomic size_t calls, refused_from, refused_count;
static atomic_bool clock_is_slow;

/* The library maps, moves and advises on all of its memory through this function of libc's. */
long syscall(long number, ...) {
    struct ph_syscall_arguments values;
    va_list arguments;
    va_start(arguments, number);
    for (size_t index = 0; index < LENGTH(values.value); index++)
        values.value[index] = va_arg(arguments, uintptr_t);
    va_end(arguments);
    if (number == SYS_clock_gettime && clock_is_slow)
        PH_RAW_SYSCALL(SYS_nanosleep, &(struct timespec){.tv_nsec = 100000});
    const bool is_for_memory =
        number == SYS_mmap || number == SYS_mremap || number == SYS_munmap || number == SYS_madvise;
    const long result = is_for_memory && calls++ - refused_from < refused_count
                            ? -ENOMEM
                            : ph_raw_syscall(number, values);
    if (result >= 0)
        return result;
    errno = (int)-result;
    return -1;
}

/* In a sandbox, reading the clock can take longer than the time that the program has to spare. */
PROBE(the_shortest_calls_for_work_finish_a_cycle_however_slow_the_clock) {
    if (!has_setting("PHALLOC_GC_BARRIER", "snapshot") &&
        !has_setting("PHALLOC_GC_BARRIER", "dirty-pages"))
        skip_scenario();
    collect();
    begin_cycle();
    const uint64_t cycles = cycles_done();
    clock_is_slow = true;
    for (int calls_left = 20000; phalloc_gc_work(1); calls_left--)
        CHECK(calls_left > 0);
    CHECK(cycles_done() > cycles);
}

enum { NODES = 20000, WATCHED_NODES = 300 };

static struct node {
    struct node *left, *right;
    size_t number;
    char fill[100];
} * root;

static struct node *build_tree(size_t number) {
    if (number >= NODES)
        return NULL;
    struct node *node = phalloc_gc_malloc(sizeof *node);
    CHECK(node);
    *node = (struct node){build_tree(2 * number), build_tree(2 * number + 1), number, ""};
    return node;
}

static void *links[WATCHED_NODES];

static void must_not_run(void *block, void *data) {
    (void)block;
    (void)data;
    CHECK(!"a live block is never finalized");
}

static void check_tree(struct node *node, size_t number, bool watch) {
    if (number >= NODES)
        return;
    CHECK(node->number == number);
    if (watch && number < WATCHED_NODES) {
        const phalloc_finalizer finalizer = {.run = must_not_run};
        links[number] = links;
        CHECK(phalloc_gc_set_finalizer(node, &finalizer, NULL) == 0 || errno == ENOMEM);
        CHECK(phalloc_gc_add_link(&links[number], node, PHALLOC_LINK_SHORT) == 0 ||
              errno == ENOMEM);
        CHECK(phalloc_gc_add_roots(&links[number], sizeof *links) == 0 || errno == ENOMEM);
    }
    CHECK(number >= WATCHED_NODES || links[number]);
    check_tree(node->left, 2 * number, watch);
    check_tree(node->right, 2 * number + 1, watch);
}

static void let_be(void *block, void *data) {
    (void)block;
    (void)data;
}

static struct { size_t refused_from, refused_count, calls; } * story;

/* Needs every table: for threads, roots, marks, workers, finalizers, links and added roots. */
static void tell_story(void) {
    capture_standard_error();
    start_thread(sleep_for_good, NULL);
    void *garbage[200];
    for (size_t index = 0; index < LENGTH(garbage); index++)
        garbage[index] = phalloc_gc_malloc(100);
    calls = 0;
    refused_from = story->refused_from;
    refused_count = story->refused_count;

    check_tree(root, 1, true);
    const phalloc_finalizer finalizer = {.run = let_be};
    intmax_t doomed = 0;
    for (size_t index = 0; index < LENGTH(garbage); index++)
        doomed += phalloc_gc_set_finalizer(garbage[index], &finalizer, NULL) == 0;
    explicit_bzero(garbage, sizeof garbage);
    for (int cycle = 0; cycle < 2; cycle++)
        CHECK(phalloc_gc_collect() == 0 || errno == EAGAIN);

    refused_count = 0;
    story->calls = calls;
    end_capture();
    check_tree(root, 1, false);
    collect();
    check_tree(root, 1, false);
    CHECK_BETWEEN(counter("gc.finalizers"), doomed / 2, doomed);
}

static void refuse_each_call_in_turn(size_t count) {
    require_ptrace();
    allow_any_barrier();
    story = mmap(NULL, sizeof *story, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(story != MAP_FAILED);
    root = build_tree(1);
    run_in_child(tell_story);
    const size_t total = story->calls;
    CHECK(total > 20);
    story->refused_count = count;
    for (story->refused_from = 0; story->refused_from < total; story->refused_from++)
        run_in_child(tell_story);
}

PROBE(any_one_call_for_the_tables_may_fail) {
    refuse_each_call_in_turn(1);
}

PROBE(every_call_for_the_tables_from_any_one_on_may_fail) {
    refuse_each_call_in_turn(SIZE_MAX / 2);
}
