/* Writers, readers and forked children of one file. */
#include "tests/persist/support/heaps.h"
#include "tests/persist/support/turns.h"

#define SIZE (3 * PH_MIB)

static phalloc_heap *heap;

static void commit_seed(uint64_t seed) {
    put(heap, "block", SIZE, seed);
    succeeds(phalloc_commit(heap));
}

/* Leaves the block in its base pages, and mapped from there. */
static void make_heap(phalloc_open_options options) {
    heap = OPEN(0);
    commit_seed(1);
    succeeds(phalloc_snapshot_keep(heap, "first"));
    succeeds(phalloc_close(heap));
    heap = open_with(PATH, options);
}

static void find_it_locked(void *unused) {
    (void)unused;
    await(CHILD);
    ASSERT_OPEN_FAILS(EBUSY, "locked", 0);
    take_turn(CHILD);
    OPEN(0);
}

FILE_TEST(there_is_one_writer) {
    const pid_t child = start(find_it_locked, NULL);
    heap = OPEN(0);
    take_turn(PARENT);
    ASSERT_OPEN_FAILS(EBUSY, "locked", 0);
    succeeds(phalloc_close(heap));
    tell(PARENT);
    assert_true(child_passes(child));
}

static void keep_seeing_first(void *options) {
    await(CHILD);
    if (options)
        heap = open_with(PATH, *(phalloc_open_options *)options);
    take_turn(CHILD);
    assert_true(holds(heap, "block", SIZE, 1));
    succeeds(phalloc_verify(heap));
}

static void commit_past(pid_t child) {
    take_turn(PARENT);
    for (uint64_t seed = 2; seed < 8; seed++)
        commit_seed(seed);
    assert_int_equal(statistics_of(heap).checkpoints, 0);
    tell(PARENT);
    assert_true(child_passes(child));
    commit_seed(8);
    assert_int_equal(statistics_of(heap).log_bytes, 0);
}

FILE_TEST(a_reader_puts_off_checkpoints_but_not_commits) {
    const pid_t child =
        start(keep_seeing_first, &(phalloc_open_options){.flags = PHALLOC_OPEN_READ_ONLY});
    make_heap((phalloc_open_options){0});
    commit_past(child);
}

FILE_TEST(so_does_a_forked_child) {
    make_heap((phalloc_open_options){0});
    commit_past(start(keep_seeing_first, NULL));
}

FILE_TEST(an_open_snapshot_cannot_be_dropped) {
    const pid_t child = start(keep_seeing_first, &(phalloc_open_options){.snapshot = "first"});
    make_heap((phalloc_open_options){0});
    commit_seed(2);
    take_turn(PARENT);
    assert_failed(phalloc_snapshot_drop(heap, "first"), EBUSY, "is open");
    tell(PARENT);
    assert_true(child_passes(child));
    succeeds(phalloc_snapshot_drop(heap, "first"));
}

static void grow_past(pid_t child) {
    const size_t before = anonymous_bytes();
    take_turn(PARENT);
    for (uint64_t seed = 2; seed < 26; seed++) {
        put(heap, (char[]){(char)('A' + seed), 0}, 2 * PH_MIB, seed);
        put(heap, "block", SIZE / 4, seed);
        succeeds(phalloc_commit(heap));
        assert_in_range(anonymous_bytes(), 0, before + 20 * PH_MIB);
    }
    for (uint64_t seed = 2; seed < 26; seed++)
        assert_true(holds(heap, (char[]){(char)('A' + seed), 0}, 2 * PH_MIB, seed));
    assert_true(holds(heap, "block", SIZE / 4, 25));
    assert_int_equal(statistics_of(heap).checkpoints, 0);
    tell(PARENT);
    assert_true(child_passes(child));
    succeeds(phalloc_close(heap));
    assert_true(holds(OPEN(.flags = PHALLOC_OPEN_VERIFY), "block", SIZE / 4, 25));
}

FILE_TEST(a_heap_outgrows_its_memory_budget_beside_an_idle_reader) {
    const pid_t child =
        start(keep_seeing_first, &(phalloc_open_options){.flags = PHALLOC_OPEN_READ_ONLY});
    make_heap((phalloc_open_options){.memory_bytes = 2 * PH_MIB});
    grow_past(child);
}

FILE_TEST(and_beside_a_forked_child) {
    make_heap((phalloc_open_options){.memory_bytes = 2 * PH_MIB});
    grow_past(start(keep_seeing_first, NULL));
}

/* Root may open any file, and so has to become someone else. */
static void lose_the_right_to_open(void) {
    enum { NOBODY = 65534 };
    REQUIRE(chmod(PATH, 0) == 0);
    SKIP_UNLESS(geteuid() != 0 || setuid(NOBODY) == 0, "this namespace has no other user");
    REQUIRE(open(PATH, O_RDONLY) == -1 && errno == EACCES);
}

static void close_descriptors_and_keep_seeing_first(void *unused) {
    (void)unused;
    const void *block = root(heap, "block");
    await(CHILD);
    closefrom(ends[CHILD] + 1);
    take_turn(CHILD);
    assert_true(is_painted(block, SIZE, 1));
}

FILE_TEST(a_child_that_cannot_open_the_file_puts_off_checkpoints_only_while_it_lives) {
    make_heap((phalloc_open_options){0});
    lose_the_right_to_open();
    commit_past(start(close_descriptors_and_keep_seeing_first, NULL));
}

static void collect(void *result_in_parent) {
    assert_int_equal(phalloc_gc_collect(), *(int *)result_in_parent);
}

FILE_TEST(such_a_child_can_collect_if_its_parent_can) {
    make_heap((phalloc_open_options){0});
    lose_the_right_to_open();
    assert_non_null(phalloc_gc_malloc(100));
    int result = phalloc_gc_collect();
    assert_true(passes_in_child(collect, &result));
}

static void read_again_and_again(void *unused) {
    (void)unused;
    await(CHILD);
    for (uint64_t last = 0, seed; last < 300; last = seed) {
        heap = OPEN(.flags = PHALLOC_OPEN_READ_ONLY);
        seed = *(uint64_t *)root(heap, "seed");
        REQUIRE(seed >= last && holds(heap, "block", 100000, seed));
        succeeds(phalloc_close(heap));
    }
}

FILE_TEST(readers_that_come_and_go_see_whole_commits) {
    const pid_t child = start(read_again_and_again, NULL);
    heap = OPEN(0);
    uint64_t *seed = allocate(heap, sizeof *seed);
    succeeds(phalloc_root_set(heap, "seed", seed));
    for (uint64_t next = 0; next <= 300; next++) {
        put(heap, "block", 100000, *seed = next);
        allocate(heap, 100000);
        succeeds(phalloc_commit(heap));
        if (next == 0)
            tell(PARENT);
    }
    assert_true(child_passes(child));
}

static void try_to_commit(void *unused) {
    (void)unused;
    put(heap, "block", SIZE, 9);
    put(heap, "own", 100, 9);
    assert_failed(phalloc_commit(heap), EBUSY, "forked child");
    take_turn(CHILD);
    assert_failed(phalloc_close(heap), ESTALE, "committed after this process was forked");
}

FILE_TEST(a_child_never_overwrites_its_parents_commits) {
    make_heap((phalloc_open_options){0});
    const pid_t child = start(try_to_commit, NULL);
    await(PARENT);
    commit_seed(2);
    succeeds(phalloc_close(heap));
    tell(PARENT);
    assert_true(child_passes(child));
    assert_true(holds(OPEN(.flags = PHALLOC_OPEN_VERIFY), "block", SIZE, 2));
}

static void become_daemon(void *unused) {
    (void)unused;
    make_heap((phalloc_open_options){.memory_bytes = PH_MIB});
    commit_seed(2);
    put(heap, "before", 100, 3);
    REQUIRE(daemon(0, 1) == 0);
    await(CHILD);
    put(heap, "after", SIZE, 4);
    succeeds(phalloc_commit(heap));
    REQUIRE(statistics_of(heap).log_bytes == 0);
    succeeds(phalloc_close(heap));
    tell(CHILD);
}

FILE_TEST(a_daemon_takes_the_heap_over) {
    assert_true(child_passes(start(become_daemon, NULL)));
    take_turn(PARENT);
    heap = OPEN(.flags = PHALLOC_OPEN_VERIFY);
    assert_true(holds(heap, "block", SIZE, 2) && holds(heap, "before", 100, 3) &&
                holds(heap, "after", SIZE, 4));
}

/* Changes no byte. */
static void reserve_room_for_ever(void *unused) {
    (void)unused;
    char page[4096];
    const int file = open(PATH, O_RDWR);
    REQUIRE(pread(file, page, sizeof page, 0) == sizeof page);
    for (;;) {
        REQUIRE(pwrite(file, page, sizeof page, 0) == sizeof page);
        (void)!fallocate(file, 0, 0, sizeof page);
    }
}

/* On FUSE, a kill in fallocate leaves EINTR for the next process that syncs the file. */
FILE_TEST(a_killed_writer_leaves_no_error_for_the_next) {
    succeeds(phalloc_close(OPEN(0)));
    for (uint64_t round = 1; round <= 40; round++) {
        const pid_t child = start_child(reserve_room_for_ever, NULL);
        usleep(2000);
        REQUIRE(kill(child, SIGKILL) == 0 && waitpid(child, NULL, 0) == child);
        phalloc_heap *heap = OPEN(0);
        put(heap, "block", 100, round);
        succeeds(phalloc_close(heap));
    }
}
