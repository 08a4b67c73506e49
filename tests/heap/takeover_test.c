/* Threads take over each other's spans while all of them allocate, free and wait for the space. */
#include "lib/heap/span/arena.h"
#include "tests/heap/support/calls.h"
#include "tests/heap/support/choices.h"
#include "tests/heap/support/isolate.h"

#include <pthread.h>

/* Blocks large enough to be taken over, and enough of them to leave an arena worth a visit. */
enum { WORKERS = 4, ROUNDS = 24, BLOCKS = 1500, MIN_SIZE = 2048, SIZES = 2 };

/* What a block holds while it is live. */
struct stamp {
    const struct stamp *self;
    const struct ph_arena *first_owner;
};

static _Atomic(struct stamp *) places[WORKERS * BLOCKS];
static atomic_size_t workers_left, blocks_that_changed_owner;
static pthread_barrier_t round_barrier;

static struct stamp *allocate_stamped(size_t size) {
    struct stamp *block = allocate(size);
    REQUIRE(block->self != block);
    *block = (struct stamp){block, record_of(block)->owner};
    return block;
}

static void release_stamped(struct stamp *block) {
    if (!block)
        return;
    REQUIRE(block->self == block);
    if (record_of(block)->owner != block->first_owner)
        atomic_fetch_add_explicit(&blocks_that_changed_owner, 1, memory_order_relaxed);
    block->self = NULL;
    release(block);
}

/* A third of each batch is left for any thread to free, which leaves its spans half empty. */
static void *work(void *seed) {
    struct choices choices = {.seed = (uintptr_t)seed};
    struct stamp *batch[BLOCKS];
    for (int round = 0; round < ROUNDS; round++) {
        const size_t size = (size_t)MIN_SIZE << choose(&choices, SIZES);
        for (size_t index = 0; index < BLOCKS; index++)
            batch[index] = allocate_stamped(size);
        for (size_t index = 0; index < BLOCKS; index++)
            release_stamped(index % 3 ? batch[index]
                                      : atomic_exchange(&places[choose(&choices, COUNT(places))],
                                                        batch[index]));
        /* No thread may end, and so leave its arena abandoned, while another still allocates. */
        pthread_barrier_wait(&round_barrier);
    }
    workers_left--;
    return NULL;
}

ISOLATED_TEST(live_threads_take_over_spans_that_others_are_freeing_to) {
    pthread_t threads[WORKERS];
    workers_left = WORKERS;
    pthread_barrier_init(&round_barrier, NULL, WORKERS);
    for (uintptr_t index = 0; index < WORKERS; index++)
        assert_int_equal(pthread_create(&threads[index], NULL, work, (void *)index), 0);
    while (workers_left) {
        const struct ph_counters counters = count_heap();
        assert_in_range(counters.allocated_bytes, 0, counters.mapped_bytes);
        usleep(2000);
    }
    for (size_t index = 0; index < WORKERS; index++)
        assert_int_equal(pthread_join(threads[index], NULL), 0);
    excuses.races = true;
    check_heap();
    for (size_t index = 0; index < COUNT(places); index++)
        release_stamped(places[index]);
    assert_int_not_equal(blocks_that_changed_owner, 0);
    assert_int_equal(check_heap().count, 0);
}
