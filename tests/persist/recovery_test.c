/* What the next opener of a heap makes of a process that died, on a simulated disk. */
#include "tests/persist/support/disk.h"
#include "tests/persist/support/heaps.h"

#include <sys/resource.h>

enum { SIZE = 20000, CUTS = 40 };

static void die_once_file_has_name(void) {
    disk.is_dead = access(PATH, F_OK) == 0;
}

static size_t cuts_that_lose_file(void) {
    size_t count = 0;
    for (size_t cut = 0; cut < CUTS; cut++)
        count += !disk_imagine_cut();
    return count;
}

static phalloc_heap *open_after_creator_died(const char *path) {
    disk_reset(1);
    disk.watch = die_once_file_has_name;
    ASSERT_OPEN_FAILS(EIO, "directory", 0);
    disk.watch = NULL;
    disk.is_dead = false;
    assert_true(cuts_that_lose_file() > 0);
    return open_with(path, (phalloc_open_options){.flags = PHALLOC_OPEN_EXISTING});
}

FILE_TEST(even_a_commit_that_writes_nothing_makes_the_files_name_durable) {
    succeeds(phalloc_commit(open_after_creator_died(PATH)));
    assert_int_equal(cuts_that_lose_file(), 0);
}

FILE_TEST(so_does_one_through_a_link_in_another_directory) {
    REQUIRE(mkdir("other", 0700) == 0 && symlink("../" PATH, "other/link") == 0);
    phalloc_heap *heap = open_after_creator_died("other/link");
    put(heap, "block", SIZE, 1);
    succeeds(phalloc_commit(heap));
    assert_int_equal(cuts_that_lose_file(), 0);
}

FILE_TEST(so_does_one_that_cannot_open_the_directory) {
    phalloc_heap *heap = open_after_creator_died(PATH);
    put(heap, "block", SIZE, 1);
    struct rlimit limit;
    REQUIRE(getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
            setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max}) == 0);
    succeeds(phalloc_commit(heap));
    REQUIRE(setrlimit(RLIMIT_NOFILE, &limit) == 0);
    assert_int_equal(cuts_that_lose_file(), 0);
}

FILE_TEST(a_crashed_heap_opens_on_a_disk_that_is_too_full_for_any_write) {
    disk_reset(1);
    phalloc_heap *heap = OPEN(0);
    put(heap, "block", SIZE, 1);
    succeeds(phalloc_commit(heap));
    disk.is_dead = true;
    succeeds(phalloc_abandon(heap));
    disk.is_dead = false;

    disk.is_full = disk.copies_on_write = true;
    heap = OPEN(.flags = PHALLOC_OPEN_VERIFY);
    assert_true(statistics_of(heap).log_bytes > 0 && holds(heap, "block", SIZE, 1));
    put(heap, "block", SIZE, 2);
    assert_failed(phalloc_close(heap), ENOSPC, "No space");
    disk.is_full = false;
    assert_true(holds(OPEN(.flags = PHALLOC_OPEN_VERIFY), "block", SIZE, 1));
}
