/* Reference counts. */
#include "tests/persist/support/collections.h"

#include <pthread.h>

static size_t destroyed;

static void release_child(void *block) {
    destroyed++;
    succeeds(phalloc_release(*(void **)block, release_child));
}

static size_t blocks_in_file(void) {
    graph = (struct graph){0};
    return graph_check();
}

FILE_TEST(counts_are_committed_rolled_back_and_restored_with_their_blocks) {
    enum { BLOCKS = 6000 };
    static void *blocks[BLOCKS];
    struct choices choices = {.seed = 1};
    phalloc_heap *heap = OPEN();
    for (size_t index = 0; index < BLOCKS; index++) {
        blocks[index] =
            allocate(heap, index % 3 ? 16 : choose(&choices, index % 300 ? 3000 : 600000));
        for (long count = 1; count <= (long)index % 5; count++)
            assert_int_equal(phalloc_retain(blocks[index]), count + 1);
    }
    succeeds(phalloc_snapshot_keep(heap, "counted"));
    for (size_t round = 0; round < 3; round++) {
        for (size_t index = 0; index < BLOCKS; index++) {
            assert_int_equal(phalloc_references(blocks[index]), 1 + index % 5);
            assert_int_equal(phalloc_release(blocks[index], NULL), index % 5);
        }
        succeeds(round ? phalloc_close(heap) : phalloc_abandon(heap));
        if (round)
            succeeds(phalloc_snapshot_restore(PATH, "counted"));
        heap = OPEN(.flags = PHALLOC_OPEN_VERIFY);
    }
}

FILE_TEST(the_last_release_destroys_and_frees_so_that_nothing_is_written) {
    enum { LINKS = 100, SIZE = 100000 };
    phalloc_heap *heap = OPEN(.address = graph_base());
    void *list = NULL, *shared = NULL;
    for (size_t index = 0; index < LINKS; index++) {
        void **link = paint(allocate(heap, SIZE), SIZE, index);
        *link = list;
        list = link;
        shared = index ? shared : link;
    }
    succeeds(phalloc_retain(shared));
    assert_int_equal(phalloc_release(list, release_child), 0);
    assert_int_equal(destroyed, LINKS - 1);
    assert_int_equal(phalloc_references(shared), 1);
    succeeds(phalloc_commit(heap));
    assert_in_range(statistics_of(heap).written_bytes, SIZE, 5 * SIZE);
    assert_int_equal(blocks_in_file(), 1);
}

FILE_TEST(a_ring_is_left_to_the_slow_collector_which_clears_its_counts) {
    enum { LINKS = 5000 };
    phalloc_heap *heap = OPEN(.address = graph_base());
    void **first = phalloc_heap_calloc(heap, 1, 16), **last = first;
    for (size_t index = 1; index < LINKS; index++)
        succeeds(phalloc_retain(last = *last = phalloc_heap_calloc(heap, 1, 16)));
    succeeds(phalloc_retain(*last = first));
    assert_int_equal(phalloc_release(first, release_child), 1);
    succeeds(phalloc_root_set(heap, "kept", last = phalloc_heap_calloc(heap, 1, 16)));
    succeeds(phalloc_retain(last));
    succeeds(phalloc_close(heap));
    assert_int_equal(collect_file(ROOMY)->status.freed.blocks, LINKS);
    heap = OPEN();
    assert_int_equal(phalloc_references(last), 2);
    for (size_t index = 0; index < 2 * LINKS; index++)
        assert_int_equal(phalloc_references(allocate(heap, 16)), 1);
}

FILE_TEST(a_block_that_is_freed_with_several_references_leaves_no_count) {
    static const size_t sizes[] = {48, 40000, PH_MIB};
    phalloc_heap *heap = OPEN();
    for (size_t index = 0; index < 2 * COUNT(sizes); index++) {
        const size_t size = sizes[index / 2];
        void *block = allocate(heap, size);
        succeeds(phalloc_retain(block));
        if (index % 2) {
            succeeds(phalloc_close(heap));
            heap = OPEN();
        }
        phalloc_heap_free(block);
        assert_failed(phalloc_release(block, release_child) < 0, EINVAL, "no block starts");
        for (void *next = NULL; next != block;)
            assert_int_equal(phalloc_references(next = allocate(heap, size)), 1);
    }
    assert_int_equal(destroyed, 0);
}

FILE_TEST(a_count_goes_with_a_block_that_moves) {
    phalloc_heap *heap = OPEN();
    void *block = allocate(heap, 48);
    succeeds(phalloc_retain(block));
    for (size_t size = 48; size < 8 * PH_MIB; size *= 8) {
        const void *old = block;
        allocate(heap, size);
        block = phalloc_heap_realloc(heap, block, 8 * size);
        assert_ptr_not_equal(block, old);
        assert_int_equal(phalloc_references(block), 2);
        assert_int_equal(phalloc_references(allocate(heap, size)), 1);
    }
}

/* An offline collection empties the cache of counts, in which a page may once have been absent. */
FILE_TEST(a_count_is_cleared_after_its_page_has_left_the_cache) {
    enum { BLOCKS = 100, SIZE = 48 };
    phalloc_heap *heap = OPEN();
    void **blocks = allocate(heap, BLOCKS * sizeof *blocks);
    succeeds(phalloc_root_set(heap, "blocks", blocks));
    succeeds(phalloc_retain(blocks));
    for (int round = 0; round < 3; round++) {
        for (size_t index = 0; index < BLOCKS; index++)
            blocks[index] = allocate(heap, SIZE);
        for (size_t index = 0; round && index < BLOCKS; index++)
            assert_int_equal(phalloc_retain(blocks[index]), 2);
        assert_true(ph_collection_begin(inside(heap), ROOMY, &error) && finish_collecting(heap));
        for (size_t index = 0; index < BLOCKS; index++)
            phalloc_heap_free(blocks[index]);
    }
}

static void *retain_and_release(void *block) {
    for (size_t round = 0; round < 200000; round++)
        REQUIRE(phalloc_retain(block) > 2 && phalloc_release(block, release_child) > 1);
    return NULL;
}

FILE_TEST(threads_share_a_block_while_commits_go_on) {
    phalloc_heap *heap = OPEN();
    void *block = allocate(heap, 100);
    pthread_t threads[3];
    succeeds(phalloc_retain(block));
    for (size_t index = 0; index < COUNT(threads); index++)
        REQUIRE(pthread_create(&threads[index], NULL, retain_and_release, block) == 0);
    for (size_t index = 0; index < COUNT(threads); index++)
        while (pthread_tryjoin_np(threads[index], NULL) != 0)
            succeeds(phalloc_commit(heap));
    succeeds(phalloc_close(heap));
    OPEN();
    assert_int_equal(phalloc_references(block), 2);
}

FILE_TEST(what_is_not_a_block_has_no_count) {
    phalloc_heap *heap = OPEN();
    char *small = allocate(heap, 100), *large = allocate(heap, PH_MIB);
    assert_true(phalloc_retain(NULL) == 0 && phalloc_release(NULL, release_child) == 0);
    assert_failed(phalloc_retain(&destroyed) < 0, EINVAL, "no persistent heap");
    assert_failed(phalloc_retain(small + 16) < 0, EINVAL, "no block starts");
    assert_failed(phalloc_release(large + 70000, release_child) < 0, EINVAL, "no block starts");
    assert_failed(phalloc_references(large + 2 * PH_MIB) < 0, EINVAL, "no block starts");
    succeeds(phalloc_retain(large));
    succeeds(phalloc_close(heap));
    OPEN(.flags = PHALLOC_OPEN_READ_ONLY);
    assert_int_equal(phalloc_references(large), 2);
    assert_failed(phalloc_release(small, release_child) < 0, EROFS, "read-only");
}

FILE_TEST(a_damaged_count_frees_nothing) {
    phalloc_heap *heap = OPEN();
    void *block = allocate(heap, 100);
    succeeds(phalloc_retain(block));
    succeeds(phalloc_close(heap));
    flip_bit(PATH, offset_in_file(ph_page_in(PH_STREAM_COUNTS, 0), NULL) + 64, 0);
    OPEN();
    assert_failed(phalloc_release(block, release_child) < 0, EBADMSG, "checksum");
    assert_int_equal(destroyed, 0);
}
