/* A page that was damaged on disk never gets a checksum that would hide the damage. */
#include "tests/persist/support/heaps.h"

#include <sys/resource.h>

enum { SIZE = 300000, DAMAGED_AT = 100000 };

static char *block;
static size_t flipped_at; /* the last time, in the file */

/* Flips a bit in the file's copies of the block that was painted with seed 1. */
static void flip_bit_at(size_t offset) {
    const size_t size = (size_t)file_status(PATH).st_size;
    char *whole = new_array(size, 1), *expected = paint(new_array(SIZE, 1), SIZE, 1);
    read_at(PATH, 0, whole, size);
    /* The log may have an old copy too. */
    size_t count = 0;
    for (char *at = whole;
         (at = memmem(at, size - (size_t)(at - whole), expected + offset, sizeof(uint64_t)));
         at++, count++)
        flip_bit(PATH, flipped_at = (size_t)(at - whole), 0);
    REQUIRE(count);
    free(expected);
    free(whole);
}

static void flip_bit_of_block(void) {
    flip_bit_at(DAMAGED_AT);
}

static void make_damaged_heap(void) {
    phalloc_heap *heap = OPEN(0);
    put(heap, "block", SIZE, 1);
    block = root(heap, "block");
    succeeds(phalloc_snapshot_keep(heap, "first"));
    succeeds(phalloc_close(heap));
    flip_bit_of_block();
}

static void change_damaged_page(void) {
    block[DAMAGED_AT + 1]++;
}

static void assert_still_damaged(void) {
    ASSERT_OPEN_FAILS(EBADMSG, "fails its checksum", .flags = PHALLOC_OPEN_VERIFY);
}

FILE_TEST(a_change_to_a_damaged_page_is_never_committed) {
    make_damaged_heap();
    for (unsigned flags = 0; flags <= PHALLOC_OPEN_UNTRACKED; flags += PHALLOC_OPEN_UNTRACKED) {
        phalloc_heap *heap = OPEN(.flags = flags);
        change_damaged_page();
        assert_failed(phalloc_commit(heap), EBADMSG, "fails its checksum");
        assert_failed(phalloc_snapshot_keep(heap, NULL) < 0, EBADMSG, "fails its checksum");
        assert_failed(phalloc_verify(heap), EBADMSG, "fails its checksum");
        assert_failed(phalloc_close(heap), EBADMSG, "fails its checksum");
        assert_still_damaged();
    }
}

FILE_TEST(nor_is_it_once_the_page_has_been_spilled_and_read_back) {
    phalloc_heap *heap = OPEN(.memory_bytes = SIZE / 4);
    put(heap, "block", SIZE, 1);
    block = root(heap, "block");
    succeeds(phalloc_commit(heap));
    assert_int_equal(statistics_of(heap).spills, 1);
    flip_bit_of_block();
    change_damaged_page();
    assert_failed(phalloc_close(heap), EBADMSG, "fails its checksum");
    assert_still_damaged();
}

FILE_TEST(nor_is_a_block_that_realloc_has_moved_out_of_it) {
    static const size_t sizes[] = {48, 20000, SIZE};
    for (size_t index = 0; index < COUNT(sizes); index++) {
        phalloc_heap *heap = OPEN(0);
        put(heap, "block", sizes[index], 1);
        /* This block keeps a large block from growing in place. */
        put(heap, "next", SIZE, 2);
        succeeds(phalloc_close(heap));
        flip_bit_at(sizes[index] - sizeof(uint64_t));
        block = root(heap = OPEN(0), "block");
        char *moved = realloc(block, 16 * SIZE);
        assert_true(moved && moved != root(heap, "block"));
        succeeds(phalloc_root_set(heap, "block", moved));
        assert_failed(phalloc_commit(heap), EBADMSG, "fails its checksum");
        assert_failed(phalloc_close(heap), EBADMSG, "fails its checksum");
        assert_still_damaged();
        REQUIRE(unlink(PATH) == 0);
    }
}

FILE_TEST(but_the_part_that_realloc_leaves_behind_may_be_damaged) {
    make_damaged_heap();
    phalloc_heap *heap = OPEN(0);
    succeeds(phalloc_root_set(heap, "block", realloc(block, 1000)));
    succeeds(phalloc_snapshot_drop(heap, "first"));
    succeeds(phalloc_close(heap));
    assert_true(holds(OPEN(.flags = PHALLOC_OPEN_VERIFY), "block", 1000, 1));
}

FILE_TEST(a_block_that_defragmentation_has_moved_out_of_a_damaged_page_is_not_committed) {
    enum { BLOCKS = 1024, BLOCK_SIZE = 512 };
    static char *blocks[BLOCKS];
    phalloc_heap *heap = OPEN(0);
    for (size_t index = 0; index < BLOCKS; index++)
        blocks[index] = allocate(heap, BLOCK_SIZE);
    block = paint(blocks[BLOCKS - 1], BLOCK_SIZE, 1);
    /* The first half keeps every other block, and the second only its last. */
    for (size_t index = 0; index < BLOCKS - 1; index++)
        if (index % 2 || index >= BLOCKS / 2)
            free(blocks[index]);
    succeeds(phalloc_close(heap));
    flip_bit_at(0);
    heap = OPEN(0);
    /* A call restores the spans that lie near its block. */
    (void)phalloc_is_sparse(blocks[0]);
    assert_ptr_not_equal(phalloc_defragment(block), block);
    assert_failed(phalloc_close(heap), EBADMSG, "fails its checksum");
    assert_still_damaged();
}

FILE_TEST(a_copy_that_was_sound_when_it_was_committed_replaces_a_damaged_base_page) {
    phalloc_heap *heap = OPEN(0);
    put(heap, "block", SIZE, 1);
    block = root(heap, "block");
    succeeds(phalloc_snapshot_keep(heap, "first"));
    succeeds(phalloc_snapshot_drop(heap, "first"));
    assert_int_equal(statistics_of(heap).checkpoints, 1);
    flip_bit_of_block();
    put(heap, "block", SIZE, 2);
    succeeds(phalloc_close(heap));
    assert_true(holds(OPEN(.flags = PHALLOC_OPEN_VERIFY), "block", SIZE, 2));
}

static void commit_a_difference_and_die(void *unused) {
    (void)unused;
    phalloc_heap *heap = OPEN(0);
    succeeds(phalloc_snapshot_drop(heap, "first"));
    block[DAMAGED_AT + 64]++;
    succeeds(phalloc_commit(heap));
}

/* The reader rebuilds the page from the log. The writer's checkpoint writes it to its place. */
FILE_TEST(damage_under_a_logged_difference_harms_only_that_page_and_stays_known) {
    make_damaged_heap();
    flip_bit(PATH, flipped_at, 0);
    assert_true(passes_in_child(commit_a_difference_and_die, NULL));
    flip_bit(PATH, flipped_at, 0);
    for (int is_writer = 0; is_writer <= 1; is_writer++) {
        phalloc_heap *heap = OPEN(.flags = is_writer ? 0 : PHALLOC_OPEN_READ_ONLY);
        assert_true(holds(heap, "block", DAMAGED_AT, 1));
        assert_int_equal(statistics_of(heap).log_bytes == 0, is_writer);
        assert_failed(phalloc_verify(heap), EBADMSG, "fails its checksum");
        succeeds(phalloc_close(heap));
    }
    phalloc_heap *heap = OPEN(0);
    change_damaged_page();
    assert_failed(phalloc_close(heap), EBADMSG, "fails its checksum");
}

FILE_TEST(a_sound_copy_outlasts_a_spill_and_repairs_the_page_under_its_difference) {
    make_damaged_heap();
    flip_bit(PATH, flipped_at, 0);
    phalloc_heap *heap = OPEN(.memory_bytes = PH_MIB);
    succeeds(phalloc_snapshot_drop(heap, "first"));
    block[DAMAGED_AT + 64]++;
    succeeds(phalloc_commit(heap));
    flip_bit(PATH, flipped_at, 0);
    put(heap, "large", 4 * PH_MIB, 2);
    succeeds(phalloc_commit(heap));
    assert_true(statistics_of(heap).spills == 1 && holds(heap, "block", DAMAGED_AT + 64, 1));
    succeeds(phalloc_close(heap));
    assert_true(holds(OPEN(.flags = PHALLOC_OPEN_VERIFY), "block", DAMAGED_AT + 64, 1));
}

/* With no descriptor for pagemap, the commit compares every page. */
FILE_TEST(a_damaged_page_that_is_left_alone_stays_damaged_through_every_other_change) {
    make_damaged_heap();
    phalloc_heap *heap = OPEN(0);
    block[0]++;
    struct rlimit limit;
    REQUIRE(getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
            setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max}) == 0);
    succeeds(phalloc_commit(heap));
    REQUIRE(setrlimit(RLIMIT_NOFILE, &limit) == 0);
    succeeds(phalloc_snapshot_keep(heap, "second"));
    succeeds(phalloc_close(heap));
    assert_still_damaged();
    succeeds(phalloc_snapshot_restore(PATH, "first"));
    assert_still_damaged();
}

FILE_TEST(freeing_its_blocks_gets_rid_of_a_damaged_page_but_a_snapshot_keeps_it) {
    make_damaged_heap();
    phalloc_heap *heap = OPEN(0);
    free(block);
    succeeds(phalloc_root_set(heap, "block", NULL));
    succeeds(phalloc_close(heap));
    assert_still_damaged();
    assert_failed(phalloc_snapshot_restore(PATH, "first"), EBADMSG, "fails its checksum");
    succeeds(phalloc_snapshot_drop(heap = OPEN(0), "first"));
    succeeds(phalloc_verify(heap));
}
