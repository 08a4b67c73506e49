/* On a full tmpfs, where touching a hole in a mapped file is a SIGBUS, only commits fail. */
#include "tests/persist/support/heaps.h"
#include "tests/persist/support/mounts.h"

#include <sys/statvfs.h>

#define ROOM (48 * PH_MIB)
#define SMALL ((size_t)20000)
#define LARGE (10 * PH_MIB)

static phalloc_heap *heap;

static size_t free_bytes(void) {
    struct statvfs system;
    REQUIRE(statvfs(".", &system) == 0);
    return system.f_bavail * system.f_frsize;
}

static void fill_disk(void) {
    static const char page[4096];
    const int file = open("filler", O_WRONLY | O_CREAT | O_APPEND, 0600);
    while (write(file, page, sizeof page) > 0) {
    }
    REQUIRE(errno == ENOSPC && close(file) == 0);
}

/* The commit fails until there is room again. */
static void write_on_full_disk(size_t size) {
    fill_disk();
    put(heap, "new", size, 7);
    assert_failed(phalloc_commit(heap), ENOSPC, "No space");
    REQUIRE(unlink("filler") == 0);
    succeeds(phalloc_close(heap));
    assert_true(holds(heap = OPEN(.flags = PHALLOC_OPEN_VERIFY), "new", size, 7));
}

static void write_to_free_slices(void) {
    put(heap = OPEN(0), "block", SMALL, 1);
    succeeds(phalloc_close(heap));
    heap = OPEN(0);
    write_on_full_disk(PH_MIB);
}

FILE_TEST(a_new_block_can_be_written) {
    enter_tmpfs(ROOM);
    write_to_free_slices();
}

FILE_TEST(so_it_can_under_overlayfs) {
    enter_overlay(ROOM);
    write_to_free_slices();
}

static void commit_and_die(void *unused) {
    (void)unused;
    put(heap = OPEN(0), "block", SMALL, 1);
    succeeds(phalloc_snapshot_keep(heap, "first"));
    put(heap, "block", SMALL, 2);
    succeeds(phalloc_commit(heap));
}

FILE_TEST(a_crashed_heap_opens) {
    enter_tmpfs(ROOM);
    assert_true(passes_in_child(commit_and_die, NULL));
    fill_disk();
    assert_true(holds(heap = OPEN(.flags = PHALLOC_OPEN_READ_ONLY), "block", SMALL, 2));
    succeeds(phalloc_close(heap));
    assert_true(holds(heap = OPEN(.snapshot = "first"), "block", SMALL, 1));
    succeeds(phalloc_close(heap));
    assert_true(holds(heap = OPEN(0), "block", SMALL, 2));
    write_on_full_disk(PH_MIB);
}

FILE_TEST(a_reader_takes_no_room_for_pages_that_were_never_written) {
    enter_tmpfs(ROOM);
    heap = OPEN(0);
    const volatile char *sparse = allocate(heap, LARGE);
    succeeds(phalloc_close(heap));
    const size_t before = free_bytes();
    heap = OPEN(.flags = PHALLOC_OPEN_READ_ONLY);
    for (size_t at = 0; at < LARGE; at += 4096)
        (void)sparse[at];
    assert_int_equal(free_bytes(), before);
}

FILE_TEST(pages_that_were_given_back_can_be_used_again) {
    enter_tmpfs(ROOM);
    put(heap = OPEN(0), "block", LARGE, 1);
    put(heap, "stays", SMALL, 2);
    succeeds(phalloc_close(heap));
    char *freed = root(heap = OPEN(0), "block");
    free(freed);
    succeeds(phalloc_root_set(heap, "block", NULL));
    succeeds(phalloc_commit(heap));
    assert_in_range(free_bytes(), ROOM - PH_MIB, ROOM);
    write_on_full_disk(LARGE);
    assert_true((size_t)labs((char *)root(heap, "new") - freed) < LARGE / 2);
    assert_true(holds(heap, "stays", SMALL, 2));
}

FILE_TEST(so_can_the_free_slices_of_a_heap_that_was_spilled) {
    enter_tmpfs(ROOM);
    put(heap = OPEN(.memory_bytes = PH_MIB), "block", LARGE, 1);
    succeeds(phalloc_commit(heap));
    assert_int_equal(statistics_of(heap).spills, 1);
    write_on_full_disk(PH_MIB);
    assert_true(holds(heap, "block", LARGE, 1));
}

static size_t mapping_count(void) {
    FILE *maps = fopen("/proc/self/maps", "r");
    size_t count = 0;
    for (int next; (next = getc(maps)) != EOF;)
        count += next == '\n';
    REQUIRE(fclose(maps) == 0);
    return count;
}

FILE_TEST(a_heap_with_many_holes_takes_few_mappings) {
    const size_t pieces = 5000, stride = 2 * (size_t)getpagesize();
    enter_tmpfs(pieces * stride + ROOM);
    char *block = allocate(heap = OPEN(0), pieces * stride);
    for (size_t piece = 0; piece < pieces; piece++)
        paint(block + piece * stride, 64, piece);
    succeeds(phalloc_close(heap));
    heap = OPEN(0);
    assert_in_range(mapping_count(), 0, 2 * 4096);
    for (size_t piece = 0; piece < pieces; piece++)
        assert_true(is_painted(block + piece * stride, 64, piece));
}

FILE_TEST(a_checkpoint_of_many_differences_needs_little_room) {
    enum { PAGES = 1000, PAGE = 4096 };
    enter_tmpfs(6 * PH_MIB);
    phalloc_heap *heap = OPEN(0);
    put(heap, "block", PAGES * PAGE, 1);
    succeeds(phalloc_close(heap));
    struct statvfs room;
    const int filler = open("filler", O_WRONLY | O_CREAT, 0600);
    REQUIRE(statvfs(".", &room) == 0 &&
            fallocate(filler, 0, 0, (off_t)(room.f_bavail * room.f_frsize - 300 * PH_KIB)) == 0);
    for (uint64_t run = 0; run < 2; run++) {
        uint64_t *words = root(heap = OPEN(0), "block");
        assert_int_equal(statistics_of(heap).log_bytes, 0);
        for (size_t page = 0; page < PAGES; page++)
            words[page * PAGE / sizeof *words] = run;
        succeeds(phalloc_close(heap));
    }
    succeeds(phalloc_verify(OPEN(0)));
}
