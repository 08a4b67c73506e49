/* Readers that follow a writer, and what they cost it. */
#include "tests/persist/support/model.h"
#include "tests/persist/support/mounts.h"
#include "tests/persist/support/turns.h"

#include <signal.h>

enum { ROUNDS = 150 };

static phalloc_heap *heap;

static size_t mapping_count(void) {
    size_t lines = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    for (int byte; maps && (byte = getc(maps)) != EOF;)
        lines += byte == '\n';
    REQUIRE(maps && fclose(maps) == 0);
    return lines;
}

/* It checks the old commit after the writer has moved on, and then the new one. */
static void follow_in_step(void *unused) {
    (void)unused;
    await(CHILD);
    heap = OPEN(.flags = PHALLOC_OPEN_READ_ONLY);
    const size_t mappings = mapping_count();
    for (uint64_t round = 1; round <= ROUNDS; round++) {
        assert_int_equal(phalloc_await_commit(heap, 0), 0);
        assert_int_equal(phalloc_refresh(heap), 0);
        take_turn(CHILD);
        assert_int_equal(phalloc_await_commit(heap, -1), 1);
        assert_true(round == 1 || check_blocks(heap)->round == round - 1);
        assert_int_equal(phalloc_refresh(heap), 1);
        assert_int_equal(check_blocks(heap)->round, round);
    }
    succeeds(phalloc_verify(heap));
    assert_in_range(mapping_count(), 0, mappings + 500);
    tell(CHILD);
    *(volatile char *)root(heap, "table") = 0;
}

static void lead_in_step(void) {
    struct choices choices = {.seed = 11};
    const pid_t child = start(follow_in_step, NULL);
    heap = OPEN(0);
    take_turn(PARENT);
    for (size_t round = 1; round <= ROUNDS; round++) {
        change_at_random(heap, &choices, round % 4 ? 1 : 150);
        succeeds(round % 16 ? phalloc_commit(heap) : phalloc_snapshot_keep(heap, NULL));
        if (round % 40 == 0) {
            succeeds(phalloc_close(heap));
            heap = OPEN(0);
        }
        take_turn(PARENT);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
}

FILE_TEST(a_reader_moves_only_when_it_refreshes_and_stays_read_only) {
    lead_in_step();
}

FILE_TEST(a_reader_follows_on_tmpfs_too) {
    enter_tmpfs(512 * PH_MIB);
    lead_in_step();
}

static void follow_freely(void *unused) {
    (void)unused;
    await(CHILD);
    heap = OPEN(.flags = PHALLOC_OPEN_READ_ONLY);
    for (uint64_t last = check_blocks(heap)->round; last < ROUNDS;) {
        assert_int_equal(phalloc_await_commit(heap, -1), 1);
        assert_int_equal(phalloc_refresh(heap), 1);
        const uint64_t round = check_blocks(heap)->round;
        assert_true(round > last);
        last = round;
    }
}

FILE_TEST(a_reader_that_races_the_writer_sees_whole_commits) {
    struct choices choices = {.seed = 12};
    const pid_t child = start(follow_freely, NULL);
    heap = OPEN(0);
    for (size_t round = 1; round <= ROUNDS; round++) {
        change_at_random(heap, &choices, 100);
        succeeds(phalloc_commit(heap));
        if (round == 1)
            tell(PARENT);
    }
    assert_true(child_passes(child));
}

FILE_TEST(neither_a_writer_nor_a_snapshot_follows_commits) {
    heap = OPEN(0);
    succeeds(phalloc_snapshot_keep(heap, "kept"));
    assert_failed(phalloc_refresh(heap) == -1, EINVAL, "read-only");
    succeeds(phalloc_close(heap));
    assert_failed(phalloc_await_commit(OPEN(.snapshot = "kept"), 1) == -1, EINVAL, "snapshot");
}
