#include "tests/gc/probe.h"

#include "tests/gc/may_trace.h"
#include "tests/gc/paced.h"

#include <dirent.h>
#include <stdio.h>

static const uintptr_t mask = UINT64_C(0x9d3c5a7e1b486f21);

#if __has_attribute(zero_call_used_regs)
__attribute__((zero_call_used_regs("all")))
#endif
NOINLINE void
scrub(void) {
    char dead[32 * KIB];
    explicit_bzero(dead, sizeof dead);
}

static NOINLINE struct bait make_bait(size_t size, void (*hide)(void *block)) {
    /* Stale words often point to the block that was freed last, or to the first of a span. */
    static void *volatile decoys[1024];
    static size_t count;
    decoys[count % LENGTH(decoys)] = malloc(size);
    CHECK(decoys[count++ % LENGTH(decoys)]);
    void *block = allocate_filled(size, BAIT_FILL);
    /* Volatile, or the compiler would keep the address and disguise it later. */
    const volatile uintptr_t disguise = (uintptr_t)block ^ mask;
    CHECK(is_served(block));
    hide(block);
    return (struct bait){disguise, size};
}

struct bait lay_bait(size_t size, void (*hide)(void *block)) {
    const struct bait bait = make_bait(size, hide);
    scrub();
    return bait;
}

void require_ptrace(void) {
    if (!may_trace())
        skip_scenario();
}

void join_first_thread(pthread_t first) {
    join_thread(first);
    /* The kernel wakes us before it has finished with the thread. */
    while (access("/proc/self/exe", F_OK) == 0)
        usleep(1000);
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/%d/task", getpid());
    DIR *list = opendir(path);
    if (!list)
        skip_scenario();
    CHECK(closedir(list) == 0);
}

static bool allows_any_barrier;

void allow_any_barrier(void) {
    allows_any_barrier = true;
}

static intmax_t proven_cycles(void) {
    return allows_any_barrier ? (intmax_t)cycles_done() : cycles_as_asked();
}

static bool run_explicit_cycle(void) {
    return phalloc_gc_collect() == 0;
}

static void run_cycle(bool (*run)(void)) {
    const intmax_t before = proven_cycles();
    scrub();
    const bool ran = run();
    if (!ran && counter("gc.skipped_for_threads"))
        require_ptrace();
    CHECK(ran);
    CHECK(proven_cycles() > before);
}

void collect(void) {
    run_cycle(run_explicit_cycle);
}

void collect_by_pace(void) {
    run_cycle(run_paced_cycle);
}

/* All that there is becomes old and its pages clean, and the next cycle is likely to be minor. */
static void age_heap(void) {
    if (!expects_minor_cycles() || allows_any_barrier)
        return;
    const intmax_t before = counter("gc.minor_cycles");
    for (int cycles = 0; counter("gc.minor_cycles") == before; cycles++) {
        CHECK(cycles < 20);
        collect_by_pace();
    }
}

static NOINLINE bool has_fill(struct bait bait) {
    return is_filled((const void *)(bait.disguise ^ mask), bait.size, BAIT_FILL);
}

bool is_intact(struct bait bait) {
    const bool intact = has_fill(bait);
    scrub();
    return intact;
}

void probe(void (*hide)(void *block), void (*drop)(void)) {
    age_heap();
    const struct bait bait = lay_bait(BAIT_SIZE, hide);
    /* Twice, since looking must not use the pointer up. */
    CHECK_KEPT(bait);
    CHECK_KEPT(bait);
    drop();
    CHECK_RECLAIMED(bait);
}

void check_refusal(const char *words) {
    capture_standard_error();
    const int result = phalloc_gc_collect();
    const int error = errno;
    const char *message = end_capture();
    CHECK(result != 0 && error == EAGAIN);
    CHECK(strstr(message, words));
}
