/* phalloc_rollback. */
#include "tests/persist/support/model.h"
#include "tests/persist/support/mounts.h"

#include <malloc.h>
#include <pthread.h>
#include <signal.h>

static phalloc_heap *heap;

static void commit_or_roll_back(phalloc_open_options options) {
    static struct table committed;
    struct choices choices = {.seed = 7};
    heap = open_with(PATH, options);
    for (size_t round = 0; round < 120; round++) {
        change_at_random(heap, &choices, one_in(&choices, 3) ? 200 : choose(&choices, 4));
        if (one_in(&choices, 3))
            malloc_trim(0);
        if (round && one_in(&choices, 2)) {
            succeeds(phalloc_rollback(heap));
            assert_memory_equal(check_blocks(heap), &committed, sizeof committed);
            continue;
        }
        committed = *(struct table *)root(heap, "table");
        succeeds(phalloc_commit(heap));
        if (one_in(&choices, 8)) {
            succeeds(phalloc_close(heap));
            heap = open_with(PATH, options);
        }
    }
    succeeds(phalloc_close(heap));
    assert_memory_equal(check_blocks(OPEN(.flags = PHALLOC_OPEN_VERIFY)), &committed,
                        sizeof committed);
}

FILE_TEST(a_rollback_brings_back_contents_blocks_and_counts) {
    commit_or_roll_back((phalloc_open_options){0});
}

FILE_TEST(so_it_does_between_spills_and_without_tracking) {
    commit_or_roll_back(
        (phalloc_open_options){.flags = PHALLOC_OPEN_UNTRACKED, .memory_bytes = PH_MIB});
}

FILE_TEST(so_it_does_on_tmpfs) {
    enter_tmpfs(256 * PH_MIB);
    commit_or_roll_back((phalloc_open_options){.memory_bytes = PH_MIB});
}

/* The tables end up as they were, and the write tracker sees no write. */
FILE_TEST(a_block_that_was_freed_released_and_allocated_again_comes_back) {
    heap = OPEN(0);
    put(heap, "block", 32 * PH_MIB, 1);
    succeeds(phalloc_close(heap));
    heap = OPEN(0);
    put(heap, "block", PH_MIB, 2);
    succeeds(phalloc_commit(heap));
    void *block = root(heap, "block");
    free(block);
    assert_ptr_equal(allocate(heap, 32 * PH_MIB), block);
    assert_false(holds(heap, "block", PH_MIB, 2));
    succeeds(phalloc_rollback(heap));
    assert_true(holds(heap, "block", PH_MIB, 2));
}

FILE_TEST(what_is_rolled_back_takes_neither_memory_nor_disk) {
    heap = OPEN(0);
    put(heap, "stays", 100, 1);
    succeeds(phalloc_commit(heap));
    const size_t before = anonymous_bytes();
    for (int round = 0; round < 4; round++) {
        put(heap, "goes", 24 * PH_MIB, 2);
        succeeds(phalloc_root_set(heap, "stays", NULL));
        succeeds(phalloc_rollback(heap));
        assert_true(holds(heap, "stays", 100, 1) && !phalloc_root_get(heap, "goes"));
    }
    assert_in_range(anonymous_bytes(), 0, before + 6 * PH_MIB);
    assert_in_range(statistics_of(heap).heap_bytes, 0, 40 * PH_MIB);
    const size_t logged = statistics_of(heap).log_bytes;
    succeeds(phalloc_commit(heap));
    assert_int_equal(statistics_of(heap).log_bytes, logged);
}

static pthread_barrier_t barrier;

static void *free_and_allocate_again(void *block) {
    succeeds(phalloc_route(heap, NULL));
    free(block);
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    for (int count = 0; count < 2000; count++) {
        void *other = malloc(100);
        REQUIRE(other != block && phalloc_heap_of(other) == heap);
    }
    succeeds(phalloc_route(NULL, NULL));
    return NULL;
}

FILE_TEST(another_thread_keeps_its_route_and_loses_its_cached_blocks) {
    pthread_t thread;
    heap = OPEN(0);
    put(heap, "block", 100, 1);
    succeeds(phalloc_commit(heap));
    pthread_barrier_init(&barrier, NULL, 2);
    REQUIRE(pthread_create(&thread, NULL, free_and_allocate_again, root(heap, "block")) == 0);
    pthread_barrier_wait(&barrier);
    succeeds(phalloc_rollback(heap));
    pthread_barrier_wait(&barrier);
    pthread_join(thread, NULL);
    assert_true(holds(heap, "block", 100, 1));
}

FILE_TEST(a_collection_goes_on_through_rollbacks) {
    struct choices choices = {.seed = 3};
    heap = OPEN(0);
    change_at_random(heap, &choices, 600);
    for (int count = 0; count < 40; count++)
        allocate(heap, 300000);
    succeeds(phalloc_heap_gc_begin(heap, NULL));
    size_t steps = 0;
    for (int more = 1; more; steps++) {
        more = phalloc_heap_gc_work(heap, 0);
        REQUIRE(more >= 0);
        change_at_random(heap, &choices, 20);
        succeeds(steps % 2 ? phalloc_commit(heap) : phalloc_rollback(heap));
        check_blocks(heap);
    }
    assert_true(steps > 2);
    succeeds(phalloc_close(heap));
    check_blocks(OPEN(.flags = PHALLOC_OPEN_VERIFY));
}

FILE_TEST(before_the_first_commit_a_rollback_leaves_an_empty_heap) {
    heap = OPEN(0);
    succeeds(phalloc_rollback(heap));
    put(heap, "goes", 5 * PH_MIB, 1);
    succeeds(phalloc_rollback(heap));
    assert_int_equal(phalloc_roots(heap, NULL, 0), 0);
    put(heap, "stays", 100, 2);
    succeeds(phalloc_close(heap));
    assert_true(holds(OPEN(.flags = PHALLOC_OPEN_VERIFY), "stays", 100, 2));
    assert_in_range(bytes_on_disk(PATH), 0, PH_MIB);
}

static void roll_back_to_seed_1(void *unused) {
    (void)unused;
    succeeds(phalloc_rollback(heap));
    assert_true(holds(heap, "block", 100000, 1));
}

FILE_TEST(a_forked_child_rolls_back_its_own_copy) {
    heap = OPEN(0);
    put(heap, "block", 100000, 1);
    succeeds(phalloc_commit(heap));
    put(heap, "block", 100000, 2);
    assert_true(passes_in_child(roll_back_to_seed_1, NULL) && holds(heap, "block", 100000, 2));
}

static void wait_for_ever(void *unused) {
    (void)unused;
    pause();
}

/* The base page looks right during the rollback, but a sealed version is yet to be copied there. */
FILE_TEST(a_checkpoint_does_not_change_what_a_rollback_has_brought_back) {
    heap = OPEN(0);
    put(heap, "block", 32 * PH_MIB, 1);
    succeeds(phalloc_close(heap));
    heap = OPEN(0);
    const pid_t child = start_child(wait_for_ever, NULL);
    put(heap, "block", PH_MIB, 2);
    succeeds(phalloc_snapshot_keep(heap, "seals"));
    succeeds(phalloc_snapshot_drop(heap, "seals"));
    put(heap, "block", PH_MIB, 1);
    succeeds(phalloc_commit(heap));
    free(root(heap, "block"));
    succeeds(phalloc_rollback(heap));
    REQUIRE(kill(child, SIGKILL) == 0 && waitpid(child, NULL, 0) == child);
    succeeds(phalloc_commit(heap));
    assert_true(statistics_of(heap).checkpoints == 1 && holds(heap, "block", PH_MIB, 1));
}

FILE_TEST(only_a_writer_rolls_back) {
    succeeds(phalloc_close(OPEN(0)));
    assert_failed(phalloc_rollback(OPEN(.flags = PHALLOC_OPEN_READ_ONLY)), EROFS, "read-only");
    assert_failed(phalloc_rollback(NULL), EINVAL, "NULL");
}
