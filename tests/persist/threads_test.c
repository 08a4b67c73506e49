/* Commits while other threads allocate, free and write. */
#include "tests/persist/support/heaps.h"

#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/syscall.h>

enum { WORKERS = 3, PLACES = 2000, CELLS = 64, CELL_WORDS = 512 };

struct item {
    uint32_t size, seed;
    uint64_t words[];
};

/*
 * Workers take no lock, so this holds only at single instants: every place has a whole item that is
 * live, and each worker's cells, which lie on different pages, count up in order.
 */
struct shared {
    uint64_t commits;
    struct item *_Atomic places[PLACES];
    _Atomic uint64_t cells[WORKERS][CELLS][CELL_WORDS];
};

static phalloc_heap *heap;
static struct shared *shared;
static atomic_bool stopping, resting;
static atomic_uint failed_commits; /* in a row */

static void *work(void *argument) {
    const size_t worker = (size_t)argument;
    struct choices choices = {.seed = shared->commits * WORKERS + worker};
    size_t cell = 0;
    while (cell < CELLS - 1 && *shared->cells[worker][cell] > *shared->cells[worker][CELLS - 1])
        cell++;
    for (; !stopping; cell = (cell + 1) % CELLS) {
        const uint32_t size = (uint32_t)choose(&choices, one_in(&choices, 500) ? 400000 : 600);
        struct item *item = allocate(heap, sizeof *item + size);
        *item = (struct item){size, (uint32_t)choose(&choices, UINT32_MAX)};
        paint(item->words, size, item->seed);
        item = atomic_exchange(&shared->places[choose(&choices, PLACES)], item);
        REQUIRE(!item || is_painted(item->words, item->size, item->seed));
        free(item);
        ++*shared->cells[worker][cell];
        if (resting && one_in(&choices, 200))
            usleep(20000 * (1 + failed_commits));
    }
    return NULL;
}

static void open_shared(phalloc_open_options options) {
    heap = open_with(PATH, options);
    if (!phalloc_root_get(heap, "shared"))
        succeeds(phalloc_root_set(heap, "shared", phalloc_heap_calloc(heap, 1, sizeof *shared)));
    shared = root(heap, "shared");
}

/* An item that the tables took for free would be overwritten here, or abort its free. */
static uint64_t check_file(void) {
    open_shared((phalloc_open_options){.flags = PHALLOC_OPEN_VERIFY});
    for (size_t size = 8; size < 700; size += 16)
        for (int count = 0; count < 200; count++)
            memset(allocate(heap, size), 0xff, size);
    for (size_t place = 0; place < PLACES; place++) {
        struct item *item = shared->places[place];
        REQUIRE(!item || (malloc_usable_size(item) > item->size &&
                          is_painted(item->words, item->size, item->seed)));
        free(item);
    }
    for (size_t worker = 0; worker < WORKERS; worker++)
        for (size_t cell = 1; cell < CELLS; cell++)
            REQUIRE(*shared->cells[worker][cell - 1] >= *shared->cells[worker][cell] &&
                    *shared->cells[worker][0] - *shared->cells[worker][cell] <= 1);
    const uint64_t commits = shared->commits;
    succeeds(phalloc_abandon(heap));
    return commits;
}

static pthread_t workers[WORKERS];
static pthread_barrier_t barrier;

static void start_workers(void) {
    for (size_t worker = 0; worker < WORKERS; worker++)
        REQUIRE(pthread_create(&workers[worker], NULL, work, (void *)worker) == 0);
}

/*
 * Workers that cannot be stopped rest for longer, until a commit fits in between. Others fail one
 * only by waiting long for the disk, in a fault on a page that has been spilled.
 */
static void commit_among_workers(void) {
    for (failed_commits = 0; phalloc_commit(heap) != 0; failed_commits++)
        assert_failed(true, EBUSY, resting ? "cannot be stopped" : "did not stop in time");
}

static int acknowledgements[2];

static void commit_for_ever(void *options) {
    open_shared(*(phalloc_open_options *)options);
    start_workers();
    for (;;) {
        const uint64_t number = shared->commits + 1;
        shared->commits = number;
        commit_among_workers();
        REQUIRE(write(acknowledgements[1], &number, sizeof number) == sizeof number);
    }
}

static void kill_again_and_again(phalloc_open_options options, int rounds) {
    struct choices choices = {.seed = 11};
    while (rounds--) {
        uint64_t acknowledged = 0;
        int status = 0;
        REQUIRE(pipe(acknowledgements) == 0);
        const pid_t child = start_child(commit_for_ever, &options);
        close(acknowledgements[1]);
        for (size_t count = 1 + choose(&choices, 5); count--;)
            REQUIRE(read(acknowledgements[0], &acknowledged, sizeof acknowledged) > 0);
        usleep((unsigned)choose(&choices, 10000));
        REQUIRE(kill(child, SIGKILL) == 0 && waitpid(child, &status, 0) == child);
        assert_int_equal(WTERMSIG(status), SIGKILL);
        while (read(acknowledgements[0], &acknowledged, sizeof acknowledged) > 0) {
        }
        close(acknowledgements[0]);
        /* The tracer has the lock for a moment longer, on a busy machine for
         * long. */
        while (!(heap = phalloc_open(PATH, NULL)))
            assert_failed(true, EBUSY, "locked");
        succeeds(phalloc_abandon(heap));
        assert_in_range(check_file(), acknowledged, acknowledged + 1);
    }
}

FILE_TEST(a_kill_under_load_leaves_one_instant) {
    kill_again_and_again((phalloc_open_options){0}, 12);
}

FILE_TEST(a_kill_among_spills_leaves_one_instant) {
    kill_again_and_again((phalloc_open_options){.memory_bytes = 4 * PH_MIB}, 8);
    kill_again_and_again(
        (phalloc_open_options){.memory_bytes = PH_MIB, .flags = PHALLOC_OPEN_UNTRACKED}, 6);
}

/* Commits that fall into the workers' rests stop nobody. */
FILE_TEST(a_kill_among_resting_threads_leaves_one_instant) {
    resting = true;
    kill_again_and_again((phalloc_open_options){0}, 8);
}

static void *stay_idle(void *unused) {
    free(allocate(heap, 100));
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    return unused;
}

FILE_TEST(a_commit_does_not_stop_threads_that_leave_the_heap_alone) {
    pthread_t thread;
    heap = OPEN(0);
    pthread_barrier_init(&barrier, NULL, 2);
    REQUIRE(pthread_create(&thread, NULL, stay_idle, NULL) == 0);
    pthread_barrier_wait(&barrier);
    succeeds(phalloc_commit(heap));
    const phalloc_heap_statistics first = statistics_of(heap);
    SKIP_UNLESS(first.is_tracked, "the kernel does not track writes");
    for (uint64_t seed = 0; seed < 10; seed++) {
        put(heap, "block", 100000, seed);
        succeeds(phalloc_commit(heap));
    }
    assert_int_equal(statistics_of(heap).pause_nanoseconds, first.pause_nanoseconds);
    succeeds(phalloc_abandon(heap));
    assert_true(first.pause_nanoseconds && holds(OPEN(0), "block", 100000, 9));
}

FILE_TEST(threads_that_cannot_be_stopped_still_leave_one_instant) {
    resting = true;
    SKIP_UNLESS(forbid_call(SYS_ptrace) && forbid_call(SYS_rt_tgsigqueueinfo),
                "there is no seccomp");
    kill_again_and_again((phalloc_open_options){0}, 6);
    kill_again_and_again((phalloc_open_options){.flags = PHALLOC_OPEN_UNTRACKED}, 6);
}

/* Workers check each item that they free, so a write that a spill had lost would show. */
static void spill_among_workers(void) {
    open_shared((phalloc_open_options){.memory_bytes = 3 * PH_MIB});
    start_workers();
    while (statistics_of(heap).spills < 12) {
        paint(allocate(heap, 512 * PH_KIB), 512 * PH_KIB, 1);
        commit_among_workers();
    }
    stopping = true;
    for (size_t worker = 0; worker < WORKERS; worker++)
        pthread_join(workers[worker], NULL);
    succeeds(phalloc_close(heap));
    check_file();
}

FILE_TEST(spills_lose_no_write_of_a_running_thread) {
    spill_among_workers();
}

/* Only a commit that has stopped the threads spills. */
FILE_TEST(commits_stop_threads_by_signal_where_ptrace_is_refused) {
    SKIP_UNLESS(forbid_call(SYS_ptrace), "there is no seccomp");
    spill_among_workers();
    stopping = false;
    kill_again_and_again((phalloc_open_options){0}, 3);
}

static void *stay_routed(void *unused) {
    succeeds(phalloc_route(heap, NULL));
    free(malloc(100));
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    return unused;
}

static void *allocate_plainly(void *unused) {
    (void)unused;
    return malloc(100);
}

FILE_TEST(a_route_is_one_threads_and_keeps_the_heap_open) {
    pthread_t thread;
    void *block;
    heap = OPEN(0);
    pthread_barrier_init(&barrier, NULL, 2);
    REQUIRE(pthread_create(&thread, NULL, stay_routed, NULL) == 0);
    pthread_barrier_wait(&barrier);
    assert_null(phalloc_heap_of(malloc(100)));
    assert_failed(phalloc_close(heap), EBUSY, "routed");
    pthread_barrier_wait(&barrier);
    pthread_join(thread, NULL);
    REQUIRE(pthread_create(&thread, NULL, allocate_plainly, NULL) == 0);
    pthread_join(thread, &block);
    assert_null(phalloc_heap_of(block));
    succeeds(phalloc_close(heap));
}

static void *allocate_in_two_heaps(void *unused) {
    for (int round = 0; round < 2; round++) {
        pthread_barrier_wait(&barrier);
        for (int count = 0; count < 100; count++)
            free(allocate(heap, 100));
        put(heap, "block", 100, 1);
        pthread_barrier_wait(&barrier);
    }
    return unused;
}

FILE_TEST(closing_a_heap_empties_other_threads_caches) {
    pthread_t thread;
    pthread_barrier_init(&barrier, NULL, 2);
    REQUIRE(pthread_create(&thread, NULL, allocate_in_two_heaps, NULL) == 0);
    for (int round = 0; round < 2; round++) {
        heap = open_with(round ? "second" : "first", (phalloc_open_options){0});
        pthread_barrier_wait(&barrier);
        pthread_barrier_wait(&barrier);
        assert_ptr_equal(phalloc_heap_of(root(heap, "block")), heap);
        succeeds(phalloc_close(heap));
    }
    pthread_join(thread, NULL);
}
