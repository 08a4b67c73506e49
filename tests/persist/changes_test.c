/* A commit saves what the program sees, whatever the kernel has done with its pages. */
#include "tests/persist/support/heaps.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#define HUGE_PAGE (2 * PH_MIB)
#define SIZE (4 * HUGE_PAGE)

/* Older headers lack these. */
enum { COLD = 20, PAGE_OUT = 21, COLLAPSE = 25 };

static phalloc_heap *heap;
static char *block;
static size_t page;

static void make_block(unsigned flags) {
    page = (size_t)getpagesize();
    heap = OPEN(.flags = flags);
    block = phalloc_heap_aligned_alloc(heap, HUGE_PAGE, SIZE);
    succeeds(phalloc_root_set(heap, "block", block));
    paint(block, SIZE, 1);
}

static void assert_committed_as_it_is(void) {
    /* After the commit, since reading maps pages. */
    succeeds(phalloc_commit(heap));
    char *seen = memcpy(new_array(SIZE, 1), block, SIZE);
    succeeds(phalloc_abandon(heap));
    heap = OPEN(.flags = PHALLOC_OPEN_VERIFY);
    assert_true(memcmp(block, seen, SIZE) == 0);
    succeeds(phalloc_abandon(heap));
    REQUIRE(unlink(PATH) == 0);
    free(seen);
}

/* Changes the block between two commits, with each way of finding changes. */
static void check(void (*before)(void), void (*change)(void)) {
    for (unsigned flags = 0; flags <= PHALLOC_OPEN_UNTRACKED; flags += PHALLOC_OPEN_UNTRACKED) {
        make_block(flags);
        if (before)
            before();
        succeeds(phalloc_commit(heap));
        change();
        assert_committed_as_it_is();
    }
    /* As before Linux 6.7, where pagemap can only be read. */
    static bool is_filtered;
    if (!is_filtered && (is_filtered = forbid_call(SYS_ioctl)))
        check(before, change);
}

static void zero_every_other_page(void) {
    for (size_t at = 0; at < SIZE; at += 2 * page)
        memset(block + at, 0, page);
}

static void make_huge(void) {
    SKIP_UNLESS(madvise(block, SIZE, MADV_HUGEPAGE) == 0 && madvise(block, SIZE, COLLAPSE) == 0,
                "there are no huge pages to be had");
}

/* Since Linux 6.12 a split puts the shared zero page in place of each page that is zero. */
static void zero_and_split(void) {
    zero_every_other_page();
    for (size_t at = page; at < SIZE; at += HUGE_PAGE)
        REQUIRE(madvise(block + at, page, COLD) == 0);
}

FILE_TEST(zeroed_pages_are_saved_after_their_huge_page_is_split) {
    check(make_huge, zero_and_split);
}

static void release_some_pages(void) {
    REQUIRE(madvise(block + page, 3 * page, MADV_DONTNEED) == 0);
}

FILE_TEST(released_pages_are_saved_as_zero) {
    check(NULL, release_some_pages);
}

static void release_and_read(void) {
    release_some_pages();
    REQUIRE(*(volatile char *)(block + page) == 0);
}

FILE_TEST(so_are_those_that_then_get_the_shared_zero_page) {
    check(NULL, release_and_read);
}

static void release_huge_page(void) {
    REQUIRE(madvise(block + HUGE_PAGE, HUGE_PAGE, MADV_DONTNEED) == 0);
}

FILE_TEST(so_are_those_that_leave_no_page_table) {
    check(make_huge, release_huge_page);
}

/* Without swap this only splits huge pages. */
static void change_and_page_out(void) {
    paint(block, SIZE, 2);
    zero_every_other_page();
    SKIP_UNLESS(madvise(block, SIZE - page, PAGE_OUT) == 0, "pages cannot be sent to swap");
}

FILE_TEST(changed_pages_are_saved_from_swap) {
    check(NULL, change_and_page_out);
}

FILE_TEST(zeroed_pages_outlast_a_spill) {
    page = (size_t)getpagesize();
    heap = OPEN(.memory_bytes = 3 * SIZE / 2);
    block = paint(phalloc_heap_aligned_alloc(heap, HUGE_PAGE, SIZE), SIZE, 1);
    succeeds(phalloc_commit(heap));
    release_and_read();
    put(heap, "other", 2 * SIZE, 2);
    succeeds(phalloc_commit(heap));
    assert_true(statistics_of(heap).spills > 0 && block[page] == 0 && block[2 * page] == 0);
    assert_committed_as_it_is();
}
