/*
 * Usage: sharing WORKLOAD
 *
 * Threads take turns at one round of calls, over and over. After a warm-up, counts their writes
 * to shared cache lines, the locks that they share, and their system calls, which share the
 * kernel's locks. Each shared line is listed with the offset in this program of code that writes
 * it.
 */
#include "tests/budgets/recorder.h"
#include "tests/heap/support/calls.h"

#include <pthread.h>
#include <semaphore.h>
#include <string.h>

enum {
    THREADS = RECORDER_THREADS,
    WARM_UP_ROUNDS = 24,
    ROUNDS = WARM_UP_ROUNDS + 8,
    MAX_BLOCKS = 20000
};

/* In a round, each block is replaced by one of another size this many times, on average. */
enum { REPLACEMENTS = 8 };

/*
 * A turn repeats the round until it has made this many calls, and takes TURN_TIME on the heap's
 * clock. Threads that call seldom are left to share, since that costs them nothing.
 */
enum { CALLS_IN_A_TURN = 4000 };
#define TURN_TIME (10 * UINT64_C(1000000))

/* The last two are meant to share. */
enum manner {
    CHURN,       /* blocks are replaced at random */
    BATCH,       /* a round allocates them all and then frees them all */
    HANDED_OVER, /* churn, by all threads in one set of blocks */
    TRIMMED,     /* a batch, and then malloc_trim */
};

static const struct workload {
    const char *name;
    enum manner manner;
    size_t least_size, most_size, blocks;
} workloads[] = {
    {"small", CHURN, 1, PH_KIB, 2000},
    {"small_batch", BATCH, 1, 256, MAX_BLOCKS},
    {"mid", CHURN, PH_KIB, PH_CLASS_MAX_SIZE, 100},
    {"mid_batch", BATCH, PH_KIB, PH_CLASS_MAX_SIZE, 100},
    {"large", CHURN, PH_CLASS_MAX_SIZE + 1, 2 * PH_MIB, 1},
    {"large_batch", BATCH, PH_CLASS_MAX_SIZE + 1, 2 * PH_MIB, 4},
    {"handed_over", HANDED_OVER, 1, PH_KIB, 100},
    {"trimmed", TRIMMED, 1, PH_KIB, 100},
};

static const struct workload *workload;

static struct worker {
    pthread_t thread;
    sem_t turn;
    char *blocks[MAX_BLOCKS];
} workers[THREADS];

static size_t calls, steady_calls, shared_locks;

/* Every power of two in the range gets its share. */
static size_t choose_size(unsigned *seed) {
    size_t most = workload->most_size;
    while (most / 2 > workload->least_size && rand_r(seed) % 3)
        most /= 2;
    return workload->least_size + (size_t)rand_r(seed) % (most - workload->least_size + 1);
}

/* Two threads' blocks must not share a line either. */
static void replace(char **block, size_t size) {
    calls++;
    if (*block)
        release(*block);
    *block = size ? allocate(size) : NULL;
    if (size) {
        recorder_note_write(*block);
        recorder_note_write(*block + size - 1);
    }
}

static void play_round(char **blocks, unsigned seed) {
    const size_t count = workload->blocks;
    REQUIRE(count && count <= MAX_BLOCKS);
    if (workload->manner == BATCH || workload->manner == TRIMMED) {
        for (size_t index = 0; index < 2 * count; index++)
            replace(&blocks[index % count], index < count ? choose_size(&seed) : 0);
        if (workload->manner == TRIMMED)
            ph_heap_trim(0);
        return;
    }
    for (size_t step = 0; step < REPLACEMENTS * count; step++) {
        char **block = &blocks[(size_t)rand_r(&seed) % count];
        replace(block, choose_size(&seed));
    }
}

static void *work(void *argument) {
    struct worker *worker = argument;
    const unsigned number = (unsigned)(worker - workers);
    /* The last turn is idle, so that no thread ends and gives up its cache while others play. */
    for (size_t round = 0; round <= ROUNDS; round++) {
        REQUIRE(sem_wait(&worker->turn) == 0);
        const size_t calls_before = kernel.calls;
        if (round >= WARM_UP_ROUNDS)
            recorder_start(number);
        for (calls = 0; round < ROUNDS && calls < CALLS_IN_A_TURN;)
            play_round(workload->manner == HANDED_OVER ? workers->blocks : worker->blocks,
                       number + 1);
        recorder_stop();
        if (round >= WARM_UP_ROUNDS)
            steady_calls += kernel.calls - calls_before;
        kernel.now += TURN_TIME;
        sem_post(&workers[(number + 1) % THREADS].turn);
    }
    return NULL;
}

/* The recorder tells only lines apart, and an arena's two locks lie in one. */
static void count_if_shared(struct ph_lock *lock) {
    static uintptr_t counted[64];
    const uintptr_t line = (uintptr_t)lock / PH_CACHE_LINE;
    for (size_t index = 0; index < shared_locks; index++)
        if (counted[index] == line)
            return;
    REQUIRE(shared_locks < COUNT(counted));
    if (recorder_has_two_writers(lock))
        counted[shared_locks++] = line;
}

static void report(void) {
    extern const char __executable_start[];
    size_t writes = 0;
    for (const struct line *line = NULL; (line = recorder_next_shared(line));
         writes += recorder_contested_writes(line))
        printf("line %#tx %zu writes by %d threads\n",
               (const char *)line->last_writer - 1 - __executable_start,
               recorder_contested_writes(line), __builtin_popcount(line->writers));
    ph_visit_allocator_locks(count_if_shared);
    printf("writes %zu\nlocks %zu\ncalls %zu\n", writes, shared_locks, steady_calls);
}

int main(int count, char **arguments) {
    /* Upkeep visits every cache eight times a second, whatever the threads do. */
    kernel.coarse_clock_is_stopped = true;
    for (size_t index = 0; count == 2 && index < COUNT(workloads); index++)
        if (strcmp(arguments[1], workloads[index].name) == 0)
            workload = &workloads[index];
    REQUIRE(workload);
    for (struct worker *worker = workers; worker < workers + THREADS; worker++)
        REQUIRE(sem_init(&worker->turn, 0, worker == workers) == 0);
    for (struct worker *worker = workers; worker < workers + THREADS; worker++)
        REQUIRE(pthread_create(&worker->thread, NULL, work, worker) == 0);
    for (struct worker *worker = workers; worker < workers + THREADS; worker++)
        REQUIRE(pthread_join(worker->thread, NULL) == 0);
    report();
}
