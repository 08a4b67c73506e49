/* One thread drains all the time, and the kernel tells it that the busy owners are asleep. */
#include "lib/heap/thread/drain.h"
#include "tests/heap/support/calls.h"
#include "tests/heap/support/choices.h"
#include "tests/heap/support/isolate.h"

#include <pthread.h>

enum { WORKERS = 3, DRAINS = 1500, HELD = 40, SIZES = 3 };

static _Atomic(void **) places[HELD];
static atomic_bool is_over;

/* A live block holds its own address, so one with two owners fails one of these checks. */
static void **allocate_stamped(size_t size) {
    void **block = allocate(size);
    REQUIRE(*block != block);
    return *block = block;
}

static void release_stamped(void **block) {
    if (!block)
        return;
    REQUIRE(*block == block);
    *block = NULL;
    release(block);
}

static void *work(void *seed) {
    struct choices choices = {.seed = (uintptr_t)seed};
    void **held[HELD];
    while (!is_over) {
        const size_t count = choose(&choices, HELD);
        for (size_t index = 0; index < count; index++)
            held[index] = allocate_stamped((size_t)16 << choose(&choices, SIZES));
        /* A free answers no request, so pauses among the frees let drains happen. */
        for (size_t index = 0; index < count; index++) {
            if (one_in(&choices, 16))
                usleep(20);
            release_stamped(index % 2 ? held[index] : atomic_exchange(&places[index], held[index]));
        }
    }
    return NULL;
}

static void race(void) {
    pthread_t threads[WORKERS];
    for (uintptr_t index = 0; index < WORKERS; index++)
        assert_int_equal(pthread_create(&threads[index], NULL, work, (void *)index), 0);
    while (count_heap().drains < DRAINS)
        ph_drain_all(space);
    is_over = true;
    for (size_t index = 0; index < WORKERS; index++)
        assert_int_equal(pthread_join(threads[index], NULL), 0);
    excuses.races = true;
    for (size_t index = 0; index < HELD; index++)
        release_stamped(places[index]);
    assert_int_equal(check_heap().count, 0);
}

ISOLATED_TEST(drains_race_with_pushes_and_pops) {
    race();
}

ISOLATED_TEST(drains_race_with_those_of_a_strict_space) {
    start_strict_checks();
    race();
}
