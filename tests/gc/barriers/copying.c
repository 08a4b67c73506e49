/* What only snapshot needs or does. */
#include "tests/gc/barriers/disruptions.h"

enum { CROWD = 100, COLLAPSE = 25 };

#define HUGE_PAGE (2 * MIB)

static phalloc_weak *weaks[CROWD];
static void **links;

static NOINLINE int count_targets(void) {
    int count = 0;
    for (size_t index = 0; index < CROWD; index++) {
        const char *target = links ? links[index] : phalloc_weak_get(weaks[index]);
        CHECK(!target || is_filled(target, BAIT_SIZE, BAIT_FILL));
        count += target != NULL;
    }
    return count;
}

PROBE(a_snapshot_clears_weak_references) {
    for (size_t index = 0; index < CROWD; index++)
        weaks[index] = phalloc_weak_new(allocate_filled(BAIT_SIZE, BAIT_FILL));
    collect_by_pace();
    CHECK_BETWEEN(count_targets(), 0, CROWD / 10);
    collect();
    CHECK_EQUAL(counter("gc.snapshot_cycles"), counter("gc.cycles"));
}

/* Returns how many snapshots kept the targets before a cycle with no barrier cleared the links. */
static intmax_t snapshots_with_targets_of(size_t size) {
    CHECK((links = phalloc_gc_malloc_pointer_free(CROWD * sizeof *links)));
    for (size_t index = 0; index < CROWD; index++) {
        links[index] = allocate_filled(size, BAIT_FILL);
        CHECK(phalloc_gc_add_link(&links[index], links[index], PHALLOC_LINK_SHORT) == 0);
    }
    allow_any_barrier();
    while (counter("gc.snapshot_cycles") == counter("gc.cycles")) {
        CHECK_EQUAL(count_targets(), CROWD);
        collect_by_pace();
    }
    CHECK_BETWEEN(count_targets(), 0, CROWD / 10);
    return counter("gc.snapshot_cycles");
}

PROBE(snapshots_keep_small_targets_of_links_for_a_while) {
    CHECK_EQUAL(snapshots_with_targets_of(BAIT_SIZE), 16);
}

PROBE(one_snapshot_keeps_large_targets_of_links) {
    CHECK_EQUAL(snapshots_with_targets_of(20 * KIB), 1);
}

static intmax_t huge_bytes(void) {
    return proc_value("/proc/self/smaps_rollup", "AnonHugePages:") * (intmax_t)KIB;
}

static bool has_huge_pages_to_spare(size_t size) {
    char *area = map(size + HUGE_PAGE, READ_WRITE, MAP_PRIVATE, -1);
    char *aligned = memset(area + -(uintptr_t)area % HUGE_PAGE, 1, size);
    const bool has = madvise(aligned, size, COLLAPSE) == 0;
    CHECK(munmap(area, size + HUGE_PAGE) == 0);
    return has;
}

static void ask_for_huge_pages(void) {
    CHECK(setenv("PHALLOC_HUGE_PAGES", "always", 1) == 0);
}

/* A write while the copy lives splits a huge page. The next clone would then take far longer. */
PROBE(huge_pages_are_mended_after_a_snapshot) {
    restart_after(ask_for_huge_pages);
    const size_t size = 32 * MIB;
    OR_SKIP(page_size() == 4 * KIB && has_huge_pages_to_spare(size));
    char *volatile block = memset(phalloc_gc_malloc_pointer_free(size), 1, size);
    struct game *game = start_slow_game();
    for (int tries = 0;; tries++) {
        OR_SKIP(tries < 20);
        await_helper(game);
        const intmax_t whole = huge_bytes();
        for (size_t at = 0; at < size; at += HUGE_PAGE)
            block[at] = 2;
        if (huge_bytes() < whole - (intmax_t)size / 2)
            break;
    }
    const intmax_t split = huge_bytes();
    finish_cycle();
    const bool is_mended = huge_bytes() > split + (intmax_t)size / 4;
    OR_SKIP(is_mended || has_huge_pages_to_spare(size));
    CHECK(is_mended);
}
