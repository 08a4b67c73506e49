/* Regions pass from thread to thread, and are destroyed while earlier users evict their caches. */
#include "lib/heap/region.h"
#include "tests/heap/support/calls.h"
#include "tests/heap/support/choices.h"
#include "tests/heap/support/isolate.h"

#include <pthread.h>

enum { THREADS = 3, STEPS = 4000, PLACES = 3 * PH_REGION_CACHES, BLOCKS = 20 };

/* Each is the first block of its region. */
struct parcel {
    struct ph_region *region;
    size_t *blocks[BLOCKS]; /* each holds its index */
};

static struct parcel *_Atomic places[PLACES];
static struct ph_region *common;

static void renew_blocks(struct parcel *parcel, struct choices *choices) {
    REQUIRE(ph_route_to_region(parcel->region));
    for (size_t index = 0; index < BLOCKS; index++) {
        if (parcel->blocks[index]) {
            REQUIRE(*parcel->blocks[index] == index);
            release(parcel->blocks[index]);
        }
        parcel->blocks[index] = allocate(one_in(choices, 200) ? PH_MIB : 8 + choose(choices, 100));
        *parcel->blocks[index] = index;
        release(ph_region_allocate(common, choose(choices, 100), 1, true));
    }
    ph_route_to(space);
}

static void *pass_regions_on(void *number) {
    struct choices choices = {.seed = scramble((uintptr_t)number)};
    struct parcel *parcel = NULL;
    for (size_t step = 0; step < STEPS; step++) {
        if (!parcel) {
            struct ph_region *region = ph_region_create();
            parcel = ph_region_allocate(region, sizeof *parcel, 1, true);
            parcel->region = region;
        }
        renew_blocks(parcel, &choices);
        parcel = atomic_exchange(&places[choose(&choices, PLACES)], parcel);
        if (parcel && one_in(&choices, 3)) {
            REQUIRE(ph_region_destroy(parcel->region));
            parcel = NULL;
        }
        if (one_in(&choices, 500))
            ph_heap_trim(0);
    }
    REQUIRE(!parcel || ph_region_destroy(parcel->region));
    return NULL;
}

ISOLATED_TEST(regions_pass_between_threads_and_die_in_any) {
    pthread_t threads[THREADS];
    common = ph_region_create();
    for (size_t index = 0; index < THREADS; index++)
        REQUIRE(pthread_create(&threads[index], NULL, pass_regions_on, (void *)index) == 0);
    for (size_t index = 0; index < THREADS; index++)
        REQUIRE(pthread_join(threads[index], NULL) == 0);
    for (size_t index = 0; index < PLACES; index++)
        REQUIRE(!places[index] || ph_region_destroy(places[index]->region));
    assert_int_equal(count_heap().allocated_blocks, 0);
    ph_heap_trim(0);
    assert_int_equal(ph_load(&space->taken_slices), 0);
}
