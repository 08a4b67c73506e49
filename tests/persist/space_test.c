/* What a heap costs in writing, in disk and in memory. */
#include "tests/persist/support/heaps.h"

/* A chain of blocks under a root. */
struct link {
    struct link *next;
    uint64_t seed;
};

static void grow_chain(phalloc_heap *heap, size_t size, size_t total) {
    struct link *first = phalloc_root_get(heap, "chain");
    for (size_t count = total / size; count--;) {
        struct link *link = allocate(heap, size);
        *link = (struct link){first, first ? first->seed + 1 : 0};
        paint(link + 1, size - sizeof *link, link->seed);
        first = link;
    }
    succeeds(phalloc_root_set(heap, "chain", first));
}

static void free_chain(phalloc_heap *heap) {
    for (struct link *link = root(heap, "chain"), *next; link; link = next) {
        next = link->next;
        free(link);
    }
    succeeds(phalloc_root_set(heap, "chain", NULL));
}

static size_t bytes_to_commit(phalloc_heap *heap) {
    const size_t before = statistics_of(heap).written_bytes;
    succeeds(phalloc_commit(heap));
    return statistics_of(heap).written_bytes - before;
}

static void write_only_what_changed(unsigned flags) {
    phalloc_heap *heap = OPEN(.flags = flags);
    put(heap, "block", 16 * PH_MIB, 1);
    assert_in_range(bytes_to_commit(heap), 16 * PH_MIB, 17 * PH_MIB);
    assert_int_equal(bytes_to_commit(heap), 0);
    for (size_t index = 0; index < 100; index++)
        ((char *)root(heap, "block"))[index * 100000]++;
    const size_t logged = statistics_of(heap).log_bytes;
    succeeds(phalloc_commit(heap));
    assert_int_equal(statistics_of(heap).log_bytes - logged, 4096);

    grow_chain(heap, 200, 32 * PH_MIB);
    free_chain(heap);
    free(memset(allocate(heap, 32 * PH_MIB), 1, 32 * PH_MIB));
    assert_in_range(bytes_to_commit(heap), 0, 64 * PH_KIB);
}

FILE_TEST(only_changed_pages_that_are_in_use_are_written) {
    write_only_what_changed(0);
}

FILE_TEST(only_changed_pages_are_written_without_tracking_too) {
    write_only_what_changed(PHALLOC_OPEN_UNTRACKED);
}

FILE_TEST(the_file_shrinks_when_blocks_are_freed) {
    phalloc_heap *heap = OPEN(0);
    grow_chain(heap, 1000, 24 * PH_MIB);
    put(heap, "stays", 100, 1);
    succeeds(phalloc_close(heap));
    assert_in_range(bytes_on_disk(PATH), 24 * PH_MIB, 26 * PH_MIB);

    heap = OPEN(0);
    free_chain(heap);
    succeeds(phalloc_commit(heap));
    assert_in_range(bytes_on_disk(PATH), 0, PH_MIB);
    assert_true(holds(heap, "stays", 100, 1));
}

FILE_TEST(empty_pages_among_live_blocks_are_given_back_too) {
    phalloc_heap *heap = OPEN(0);
    grow_chain(heap, 1024, 24 * PH_MIB);
    succeeds(phalloc_close(heap));
    heap = OPEN(0);
    for (struct link *link = root(heap, "chain"), *next; link; link = next) {
        next = link->next;
        if (link->seed % 64)
            free(link);
    }
    succeeds(phalloc_close(heap));
    assert_in_range(bytes_on_disk(PATH), 24 * PH_MIB / 16, 2 * PH_MIB);
}

/* Cached blocks would leak if a commit took them for live, and so would room that was not found. */
FILE_TEST(later_runs_use_the_room_that_earlier_ones_left) {
    size_t length = 0;
    for (int run = 0; run < 30; run++) {
        phalloc_heap *heap = OPEN(0);
        if (run % 2)
            free_chain(heap);
        else
            grow_chain(heap, run % 4 ? 300000 : 208, 6 * PH_MIB);
        for (size_t size = 1; size < 30000; size += size / 8 + 1)
            free(allocate(heap, size));
        succeeds(phalloc_root_set(heap, "leak", allocate(heap, 64)));
        if (run == 3)
            length = statistics_of(heap).heap_bytes;
        assert_true(run < 3 || statistics_of(heap).heap_bytes <= length + 4 * PH_MIB);
        succeeds(phalloc_close(heap));
    }
    assert_in_range(bytes_on_disk(PATH), 0, 256 * PH_KIB);
}

FILE_TEST(a_heap_can_be_many_times_its_memory_budget) {
    const size_t budget = 8 * PH_MIB, size = 4000, before = anonymous_bytes();
    phalloc_heap *heap = OPEN(.memory_bytes = budget);
    for (size_t total = 0; total < 16 * budget; total += budget / 2) {
        grow_chain(heap, size, budget / 2);
        succeeds(phalloc_commit(heap));
        assert_in_range(anonymous_bytes(), 0, before + 3 * budget);
    }
    size_t count = 0;
    for (struct link *link = root(heap, "chain"); link; link = link->next, count++)
        REQUIRE(is_painted(link + 1, size - sizeof *link, link->seed));
    assert_int_equal(count, budget / 2 / size * 32);
    assert_true(statistics_of(heap).spills >= 8);
}

static size_t bytes_read(void) {
    char text[256] = {0};
    const int counts = open("/proc/self/io", O_RDONLY);
    SKIP_UNLESS(read(counts, text, sizeof text - 1) > 0, "the system does not count what is read");
    close(counts);
    return strtoul(text + strlen("rchar:"), NULL, 10);
}

FILE_TEST(opening_and_the_first_calls_read_little) {
    phalloc_heap *heap = OPEN(0);
    grow_chain(heap, 16, 40 * PH_MIB);
    succeeds(phalloc_close(heap));
    const size_t before = bytes_read(), memory = anonymous_bytes();
    heap = OPEN(0);
    const size_t opened = bytes_read();
    free(root(heap, "chain"));
    allocate(heap, 16);
    assert_in_range(opened - before, 0, 2200 * PH_KIB);
    assert_in_range(bytes_read() - opened, 0, 128 * PH_KIB);
    assert_in_range(anonymous_bytes(), 0, memory + 2 * PH_MIB);
}
