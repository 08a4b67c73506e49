/* Readers that follow a writer, and what they cost it. */
#include "tests/persist/support/model.h"
#include "tests/persist/support/mounts.h"
#include "tests/persist/support/turns.h"

#include <signal.h>
#include <sys/mman.h>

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

static void lead_in_step(size_t budget) {
    struct choices choices = {.seed = 11};
    const pid_t child = start(follow_in_step, NULL);
    heap = OPEN(.memory_bytes = budget);
    take_turn(PARENT);
    for (size_t round = 1; round <= ROUNDS; round++) {
        change_at_random(heap, &choices, round % 4 ? 1 : 150);
        succeeds(round % 16 ? phalloc_commit(heap) : phalloc_snapshot_keep(heap, NULL));
        check_blocks(heap);
        if (round % 40 == 0) {
            assert_true(!budget || statistics_of(heap).spills);
            succeeds(phalloc_close(heap));
            heap = OPEN(.memory_bytes = budget);
        }
        take_turn(PARENT);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
}

FILE_TEST(a_reader_moves_only_when_it_refreshes_and_stays_read_only) {
    lead_in_step(0);
}

/* A spill then meets pages that the sealed log is about to change. */
FILE_TEST(a_writer_spills_beside_a_reader) {
    lead_in_step(PH_MIB);
}

FILE_TEST(a_reader_follows_on_tmpfs_too) {
    enter_tmpfs(512 * PH_MIB);
    lead_in_step(0);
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

enum { BLOCK = 2 * PH_MIB, TURNS = 60 };

/* At each turn it checks the commit that it has, and then opens the latest or refreshes. */
static void overlap(void *refreshes) {
    uint64_t seed = 0;
    for (heap = NULL;; tell(CHILD)) {
        await(CHILD);
        REQUIRE(!heap || holds(heap, "block", BLOCK, seed));
        if (heap && refreshes) {
            REQUIRE(phalloc_refresh(heap) == 1);
        } else {
            REQUIRE(!heap || phalloc_close(heap) == 0);
            heap = OPEN(.flags = PHALLOC_OPEN_READ_ONLY);
        }
        seed = *(uint64_t *)root(heap, "seed");
    }
}

/* The writer logs more than the bound, and never finds the file without a reader that is behind. */
FILE_TEST(readers_that_overlap_or_refresh_keep_the_file_within_64_mib_of_the_heap) {
    pid_t children[3];
    int sockets[COUNT(children)];
    for (size_t index = 0; index < COUNT(children); index++) {
        children[index] = start(overlap, index ? NULL : &heap);
        sockets[index] = ends[PARENT];
    }
    heap = OPEN(0);
    uint64_t *seed = allocate(heap, sizeof *seed);
    succeeds(phalloc_root_set(heap, "seed", seed));
    for (*seed = 1; *seed <= TURNS; ++*seed) {
        put(heap, "block", BLOCK, *seed);
        succeeds(phalloc_commit(heap));
        assert_in_range(bytes_on_disk(PATH), 0, BLOCK + 64 * PH_MIB);
        ends[PARENT] = sockets[*seed % COUNT(children)];
        take_turn(PARENT);
    }
    assert_true(statistics_of(heap).checkpoints > 4);
    for (size_t index = 0; index < COUNT(children); index++)
        REQUIRE(kill(children[index], SIGKILL) == 0 && waitpid(children[index], NULL, 0) > 0);
}

static void meet_an_obstacle(void *unused) {
    (void)unused;
    await(CHILD);
    heap = OPEN(.flags = PHALLOC_OPEN_READ_ONLY);
    const phalloc_heap_statistics statistics = statistics_of(heap);
    char *end = (char *)statistics.address + statistics.heap_bytes;
    REQUIRE(mmap(end, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) ==
            end);
    take_turn(CHILD);
    assert_failed(phalloc_refresh(heap) == -1, EADDRINUSE, "another mapping");
    assert_failed(!phalloc_root_get(heap, "large"), EADDRINUSE, "another mapping");
    REQUIRE(munmap(end, 1) == 0);
    assert_failed(phalloc_refresh(heap) == -1, EADDRINUSE, "another mapping");
    assert_failed(phalloc_await_commit(heap, 0) == -1, EADDRINUSE, "another mapping");
    succeeds(phalloc_close(heap));
    assert_true(holds(OPEN(.flags = PHALLOC_OPEN_READ_ONLY), "large", 6 * PH_MIB, 2));
}

FILE_TEST(a_refresh_that_fails_half_way_is_never_taken_for_done) {
    const pid_t child = start(meet_an_obstacle, NULL);
    heap = OPEN(0);
    put(heap, "small", 100, 1);
    succeeds(phalloc_commit(heap));
    take_turn(PARENT);
    put(heap, "large", 6 * PH_MIB, 2);
    succeeds(phalloc_commit(heap));
    tell(PARENT);
    assert_true(child_passes(child));
}

FILE_TEST(neither_a_writer_nor_a_snapshot_follows_commits) {
    heap = OPEN(0);
    succeeds(phalloc_snapshot_keep(heap, "kept"));
    assert_failed(phalloc_refresh(heap) == -1, EINVAL, "read-only");
    succeeds(phalloc_close(heap));
    assert_failed(phalloc_await_commit(OPEN(.snapshot = "kept"), 1) == -1, EINVAL, "snapshot");
}
