/* Blocks, roots, commits and routes, in one thread. */
#include "tests/persist/support/heaps.h"

#include <malloc.h>
#include <sys/resource.h>
#include <sys/syscall.h>

FILE_TEST(a_commit_is_found_again_and_the_rest_is_rolled_back) {
    phalloc_heap *heap = phalloc_open(PATH, NULL);
    assert_int_equal(file_status(PATH).st_mode & 0777, 0600);
    put(heap, "small", 100, 1);
    put(heap, "large", PH_MIB, 2);
    succeeds(phalloc_commit(heap));
    put(heap, "small", 100, 3);
    put(heap, "later", 100, 4);
    succeeds(phalloc_abandon(heap));

    heap = OPEN(.flags = PHALLOC_OPEN_VERIFY);
    assert_true(holds(heap, "small", 100, 1) && holds(heap, "large", PH_MIB, 2));
    assert_failed(!phalloc_root_get(heap, "later"), ENOENT, "no root");
    put(heap, "large", PH_MIB, 5);
    succeeds(phalloc_close(heap));
    assert_true(holds(OPEN(0), "large", PH_MIB, 5));
}

/* A table of blocks in the heap itself, which is its own model. */
enum { ENTRIES = 3000 };

struct entry {
    void *block;
    size_t size;
    uint64_t seed;
};

static size_t random_size(struct choices *choices) {
    return 8 + choose(choices, (size_t)16 << choose(choices, one_in(choices, 60) ? 19 : 9));
}

static void change(phalloc_heap *heap, struct entry *entry, struct choices *choices) {
    const size_t size = random_size(choices), kind = choose(choices, 5);
    REQUIRE(is_painted(entry->block, entry->size, entry->seed));
    if (kind == 0 && entry->block) {
        REQUIRE(malloc_usable_size(entry->block) >= entry->size);
        entry->block =
            size % 2 ? realloc(entry->block, size) : phalloc_heap_realloc(heap, entry->block, size);
        REQUIRE(is_painted(entry->block, ph_min(size, entry->size), entry->seed));
    } else {
        (size % 2 ? free : phalloc_heap_free)(entry->block);
        entry->block = kind == 1   ? phalloc_heap_calloc(heap, 1, size)
                       : kind == 2 ? phalloc_heap_aligned_alloc(heap, 256, size)
                                   : allocate(heap, size);
        const char *bytes = entry->block;
        REQUIRE(kind != 1 || (bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0));
        REQUIRE(kind != 2 || (uintptr_t)bytes % 256 == 0);
    }
    REQUIRE(phalloc_heap_of(entry->block) == heap);
    entry->size = size;
    paint(entry->block, size, entry->seed = choose(choices, UINT32_MAX));
}

static void live_many_lives(phalloc_open_options options) {
    static struct entry committed[ENTRIES];
    struct choices choices = {.seed = 7};
    for (int run = 0; run < 12; run++) {
        options.flags ^= PHALLOC_OPEN_VERIFY;
        phalloc_heap *heap = open_with(PATH, options);
        if (run == 0)
            succeeds(
                phalloc_root_set(heap, "table", phalloc_heap_calloc(heap, 1, sizeof committed)));
        struct entry *table = root(heap, "table");
        assert_memory_equal(table, committed, sizeof committed);
        for (int round = 0; round < 4; round++) {
            succeeds(phalloc_commit(heap));
            memcpy(committed, table, sizeof committed);
            for (size_t count = choose(&choices, one_in(&choices, 2) ? 20 : ENTRIES); count--;)
                change(heap, &table[choose(&choices, ENTRIES)], &choices);
        }
        for (struct entry *entry = table; entry < table + ENTRIES; entry++)
            REQUIRE(is_painted(entry->block, entry->size, entry->seed));
        if (run % 3)
            memcpy(committed, table, sizeof committed);
        succeeds(run % 3 ? phalloc_close(heap) : phalloc_abandon(heap));
    }
}

FILE_TEST(random_calls_survive_commits_and_reopening) {
    live_many_lives((phalloc_open_options){0});
}

FILE_TEST(random_calls_survive_spills) {
    live_many_lives((phalloc_open_options){.memory_bytes = PH_MIB});
}

FILE_TEST(random_calls_survive_without_tracking) {
    live_many_lives(
        (phalloc_open_options){.flags = PHALLOC_OPEN_UNTRACKED, .memory_bytes = 4 * PH_MIB});
}

/* As in a container: the tracker is refused, and pagemap can only be read. */
FILE_TEST(random_calls_survive_on_an_old_kernel) {
    SKIP_UNLESS(forbid_call(SYS_ioctl), "there is no seccomp");
    live_many_lives((phalloc_open_options){.memory_bytes = 4 * PH_MIB});
}

/* As without /proc: no descriptor is left for pagemap, so every page in use is compared. */
FILE_TEST(commits_and_spills_work_without_pagemap) {
    struct rlimit limit;
    phalloc_heap *heap = OPEN(.memory_bytes = PH_MIB);
    REQUIRE(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    REQUIRE(setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, limit.rlim_max}) == 0);
    for (uint64_t seed = 1; seed < 6; seed++) {
        put(heap, "block", 3 * PH_MIB, seed);
        allocate(heap, 3 * PH_MIB);
        succeeds(phalloc_commit(heap));
        assert_true(holds(heap, "block", 3 * PH_MIB, seed));
    }
    assert_true(statistics_of(heap).spills > 0 && !statistics_of(heap).is_tracked);
    succeeds(phalloc_abandon(heap));
    REQUIRE(setrlimit(RLIMIT_NOFILE, &limit) == 0);
    assert_true(holds(OPEN(.flags = PHALLOC_OPEN_VERIFY), "block", 3 * PH_MIB, 5));
}

FILE_TEST(writes_are_not_lost_when_the_program_closes_every_descriptor) {
    char path[PATH_MAX];
    phalloc_heap *heap = OPEN(0);
    put(heap, "block", PH_MIB, 1);
    put(heap, "other", PH_MIB, 1);
    succeeds(phalloc_commit(heap));
    put(heap, "block", PH_MIB, 2);
    closefrom(3);
    REQUIRE(realpath(PATH, path) && chdir("/") == 0);
    put(heap, "other", PH_MIB, 2);
    succeeds(phalloc_commit(heap));
    put(heap, "other", PH_MIB, 3);
    assert_failed(!phalloc_open(path, NULL), EBUSY, "locked");
    succeeds(phalloc_close(heap));
    heap = open_with(path, (phalloc_open_options){0});
    assert_true(holds(heap, "block", PH_MIB, 2) && holds(heap, "other", PH_MIB, 3));
}

FILE_TEST(what_a_system_call_writes_is_committed) {
    phalloc_heap *heap = OPEN(0);
    put(heap, "block", 8192, 1);
    succeeds(phalloc_commit(heap));
    write_at("other", 0, paint(malloc(8192), 8192, 2), 8192);
    read_at("other", 0, root(heap, "block"), 8192);
    succeeds(phalloc_close(heap));
    assert_true(holds(OPEN(0), "block", 8192, 2));
}

FILE_TEST(several_heaps_are_open_at_once) {
    const char *paths[] = {"first", "second", "third"};
    phalloc_heap *heaps[COUNT(paths)];
    for (size_t index = 0; index < COUNT(paths); index++)
        put(heaps[index] = open_with(paths[index], (phalloc_open_options){0}), "own", 64, index);
    for (size_t round = 0; round < 30000; round++)
        free(paint(allocate(heaps[round % COUNT(paths)], 64), 64, round));
    for (size_t index = 0; index < COUNT(paths); index++)
        succeeds(phalloc_close(heaps[index]));
    for (size_t index = COUNT(paths); index-- > 0;) {
        phalloc_heap *heap = open_with(paths[index], (phalloc_open_options){0});
        assert_true(holds(heap, "own", 64, index) && phalloc_heap_of(allocate(heap, 64)) == heap);
    }
}

FILE_TEST(roots_are_listed_replaced_and_removed) {
    phalloc_heap *heap = OPEN(0);
    char *block = allocate(heap, 4096), name[200];
    for (int index = 0; index < 2048; index++) {
        (void)snprintf(name, sizeof name, "\"r\u00f6\u00f6t\" %d", index);
        succeeds(phalloc_root_set(heap, name, block + index));
    }
    assert_failed(phalloc_root_set(heap, "more", block), EMLINK, "only 2048 roots");
    assert_failed(phalloc_root_set(heap, "stack", name), EINVAL, "point into its heap");
    assert_failed(phalloc_root_set(heap, "", block), EINVAL, "needs a name");
    succeeds(phalloc_root_set(heap, "\"r\u00f6\u00f6t\" 0", NULL));
    succeeds(phalloc_close(heap));

    phalloc_root first;
    heap = OPEN(0);
    assert_int_equal(phalloc_roots(heap, &first, 1), 2047);
    assert_ptr_equal(first.block, root(heap, first.name));
    assert_ptr_equal(root(heap, "\"r\u00f6\u00f6t\" 2047"), block + 2047);
    assert_failed(phalloc_root_set(heap, memset(name, 'x', 120), block), ENAMETOOLONG, "119 bytes");
}

FILE_TEST(a_route_takes_every_kind_of_allocation_until_it_is_undone) {
    phalloc_heap *heap = OPEN(0), *previous = heap;
    char *ordinary = malloc(40), *other = malloc(40);
    succeeds(phalloc_route(heap, &previous));
    free(other);
    void *routed[] = {malloc(40),     calloc(3, 9000),         realloc(NULL, 5), strdup("text"),
                      malloc(PH_MIB), aligned_alloc(4096, 10), calloc(1, PH_MIB)};
    ordinary = realloc(ordinary, 5000);
    assert_null(previous);
    succeeds(phalloc_route(NULL, &previous));
    assert_ptr_equal(previous, heap);
    for (size_t index = 0; index < COUNT(routed); index++) {
        routed[index] = realloc(routed[index], 70000);
        assert_true(phalloc_heap_of(routed[index]) == heap && phalloc_owns(routed[index]));
        free(routed[index]);
    }
    assert_true(!phalloc_heap_of(ordinary) && !phalloc_heap_of(malloc(40)));

    succeeds(phalloc_route(heap, NULL));
    succeeds(phalloc_close(heap));
    assert_true(phalloc_owns(malloc(40)) && !phalloc_owns(routed[0]));
}

FILE_TEST(a_read_only_heap_refuses_every_change) {
    phalloc_heap *heap = OPEN(0);
    put(heap, "block", 100, 1);
    succeeds(phalloc_close(heap));
    REQUIRE(chmod(PATH, 0400) == 0);
    heap = OPEN(.flags = PHALLOC_OPEN_READ_ONLY);
    void *block = root(heap, "block");
    assert_int_equal(malloc_usable_size(block), 112);
    assert_failed(!phalloc_heap_malloc(heap, 1), EROFS, "read-only");
    assert_failed(phalloc_root_set(heap, "other", block), EROFS, "read-only");
    assert_failed(phalloc_commit(heap), EROFS, "read-only");
    assert_failed(phalloc_route(heap, NULL), EROFS, "read-only");
    assert_failed(phalloc_snapshot_keep(heap, NULL) < 0, EROFS, "read-only");
    assert_null(realloc(block, 1000));
    free(root(heap, "block"));
    assert_true(holds(heap, "block", 100, 1));
    succeeds(phalloc_close(heap));
}

static void free_twice(void *unused) {
    (void)unused;
    void *block = root(OPEN(0), "block");
    free(block);
    free(block); // NOLINT(clang-analyzer-unix.Malloc)
}

FILE_TEST(a_double_free_of_a_block_from_an_earlier_run_is_caught) {
    phalloc_heap *heap = OPEN(0);
    put(heap, "block", PH_MIB, 1);
    succeeds(phalloc_close(heap));
    assert_aborts(free_twice, NULL, "already free");
}
