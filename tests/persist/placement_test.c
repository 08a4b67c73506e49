/* The addresses and descriptors of many heaps, in this system's address space and in 39 bits. */
#include "tests/persist/support/heaps.h"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>

enum { HEAPS = 63, CREATORS = 7, DEFAULT_DESCRIPTORS = 1024 };

static uintptr_t forced_end;

uintptr_t __real_ph_address_space_end(void);
uintptr_t __wrap_ph_address_space_end(void);

uintptr_t __wrap_ph_address_space_end(void) {
    return forced_end ? forced_end : __real_ph_address_space_end();
}

static void use_39_bits(void) {
    forced_end = UINT64_C(1) << 39;
}

static void limit_descriptors(rlim_t count) {
    REQUIRE(setrlimit(RLIMIT_NOFILE, &(struct rlimit){count, count}) == 0);
}

static phalloc_heap *heaps[HEAPS];

static void open_numbered(size_t number, unsigned flags) {
    char path[16];
    (void)snprintf(path, sizeof path, "%zu", number);
    heaps[number] = open_with(path, (phalloc_open_options){.flags = flags});
    REQUIRE(!forced_end || (uintptr_t)statistics_of(heaps[number]).address < forced_end);
}

static void *create_share(void *first) {
    for (size_t number = (size_t)first; number < HEAPS; number += CREATORS)
        open_numbered(number, PHALLOC_OPEN_NEW);
    return NULL;
}

/* A commit of so many new pages takes every descriptor that a heap can have. */
enum { BLOCK_SIZE = 2 * PH_MIB };

static void create_all_at_once(void *unused) {
    (void)unused;
    pthread_t threads[CREATORS];
    for (size_t index = 0; index < CREATORS; index++)
        REQUIRE(pthread_create(&threads[index], NULL, create_share, (void *)index) == 0);
    for (size_t index = 0; index < CREATORS; index++)
        REQUIRE(pthread_join(threads[index], NULL) == 0);
    for (size_t number = 0; number < HEAPS; number++) {
        put(heaps[number], "block", BLOCK_SIZE, number);
        succeeds(phalloc_commit(heaps[number]));
    }
    ASSERT_OPEN_FAILS(EMFILE, "only 63 heaps", 0);
}

static void open_all_again(void *unused) {
    (void)unused;
    for (size_t number = 0; number < HEAPS; number++)
        open_numbered(number, PHALLOC_OPEN_EXISTING);
    for (size_t number = 0; number < HEAPS; number++)
        REQUIRE(holds(heaps[number], "block", BLOCK_SIZE, number));
}

static void create_and_open_again(rlim_t descriptors) {
    limit_descriptors(descriptors);
    assert_true(passes_in_child(create_all_at_once, NULL));
    assert_true(passes_in_child(open_all_again, NULL));
}

FILE_TEST(threads_create_63_heaps_and_a_later_process_opens_them_all) {
    create_and_open_again(DEFAULT_DESCRIPTORS);
}

FILE_TEST(so_they_do_with_39_address_bits_and_few_descriptors) {
    use_39_bits();
    create_and_open_again(DEFAULT_DESCRIPTORS / 3);
}

static size_t least_distance(const uintptr_t *addresses, size_t count) {
    size_t least = SIZE_MAX;
    for (size_t one = 0; one < count; one++)
        for (size_t other = 0; other < count; other++)
            if (one != other && addresses[one] >= addresses[other])
                least = ph_min(least, addresses[one] - addresses[other]);
    return least;
}

static size_t least_distance_of_new_heaps(bool closes) {
    uintptr_t addresses[HEAPS];
    for (size_t number = 0; number < HEAPS; number++) {
        open_numbered(number, PHALLOC_OPEN_NEW);
        addresses[number] = (uintptr_t)statistics_of(heaps[number]).address;
        if (closes)
            succeeds(phalloc_abandon(heaps[number]));
    }
    return least_distance(addresses, HEAPS);
}

/* Random addresses alone would be this far apart once in 2,000 times. */
#define ROOM_IN_39_BITS (128 * PH_MIB)

FILE_TEST(each_has_room_to_grow) {
    use_39_bits();
    assert_true(least_distance_of_new_heaps(false) >= ROOM_IN_39_BITS);
}

FILE_TEST(so_have_heaps_that_were_created_and_closed_in_turn) {
    use_39_bits();
    assert_true(least_distance_of_new_heaps(true) >= ROOM_IN_39_BITS);
}

static void create_and_tell(void *address) {
    *(uintptr_t *)address = (uintptr_t)statistics_of(OPEN(.flags = PHALLOC_OPEN_NEW)).address;
    REQUIRE(unlink(PATH) == 0);
}

/* A pair has one address once in 32,768 times. From 64 addresses, 12 pairs would. */
FILE_TEST(forked_children_choose_apart_from_many_addresses) {
    enum { CHILDREN = 40, MAX_PAIRS = 4 };
    use_39_bits();
    uintptr_t *addresses = mmap(NULL, CHILDREN * sizeof *addresses, PROT_READ | PROT_WRITE,
                                MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    open_numbered(0, PHALLOC_OPEN_NEW);
    succeeds(phalloc_close(heaps[0]));
    size_t pairs = 0;
    for (size_t index = 0; index < CHILDREN; index++) {
        assert_true(passes_in_child(create_and_tell, &addresses[index]));
        for (size_t earlier = 0; earlier < index; earlier++)
            pairs += addresses[earlier] == addresses[index];
    }
    assert_in_range(pairs, 0, MAX_PAIRS);
}

FILE_TEST(no_file_is_made_if_every_address_is_taken) {
    use_39_bits();
    void *start = (void *)(forced_end / 8 * 3);
    REQUIRE(mmap(start, forced_end / 8, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1,
                 0) == start);
    ASSERT_OPEN_FAILS(EADDRINUSE, "all taken", 0);
    assert_int_equal(access(PATH, F_OK), -1);
}

static void assert_names_first(bool failed, int error) {
    assert_failed(failed, error, "the open heap /");
    assert_failed(failed, error, "/first");
}

FILE_TEST(the_heap_that_is_in_the_way_is_named) {
    phalloc_heap *first = open_with("first", (phalloc_open_options){0});
    char *address = statistics_of(first).address;
    const phalloc_open_options same = {.address = address};
    assert_names_first(!phalloc_open(PATH, &same), EADDRINUSE);
    assert_int_equal(access(PATH, F_OK), -1);
    put(first, "block", 100, 1);
    succeeds(phalloc_close(first));

    phalloc_heap *below = OPEN(.address = address - 16 * PH_MIB);
    first = open_with("first", same);
    assert_names_first(!phalloc_heap_malloc(below, 20 * PH_MIB), ENOMEM);
    succeeds(phalloc_close(first));
    succeeds(phalloc_root_set(below, "block", allocate(below, 20 * PH_MIB)));
    succeeds(phalloc_close(below));

    open_with("first", same);
    assert_names_first(!phalloc_open(PATH, NULL), EADDRINUSE);
}
