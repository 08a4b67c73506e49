/* Reading memory and finding roots, by each means that some kernel or process is left with. */
#include "lib/heap/thread/thread.h"
#include "lib/mark/roots.h"
#include "lib/os/core/memory.h"
#include "tests/heap/support/isolate.h"

#include <string.h>
#include <sys/mman.h>

enum means { BEST, UNNAMED_GUARDS, NO_SCAN, NO_FILES, MEANS };
enum { READ_WRITE = PROT_READ | PROT_WRITE, GUARD_INSTALL = 102, PAGES = 700 };

static struct ph_page_reader pages;
static struct ph_roots roots;

static void use(enum means means) {
    ph_page_reader_open(&pages);
    if (means >= UNNAMED_GUARDS)
        pages.pagemap.reports_guards = false;
    if (means >= NO_SCAN)
        pages.pagemap.has_scan_ioctl = false;
    if (means == NO_FILES)
        pages.pagemap.descriptor = pages.mem_fd = -1;
}

static void require_pagemap(void) {
    SKIP_UNLESS(access("/proc/self/pagemap", R_OK) == 0, "there is no pagemap");
}

static char *map(size_t size, int protection, int flags) {
    char *start = mmap(NULL, size, protection, flags | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    REQUIRE(start != MAP_FAILED);
    return start;
}

/* A needle is this, with the low bits of its address in its own first byte. */
static const char needle[8] = "?needle!";

struct tally {
    size_t needles, bytes;
};

static void plant(char *place) {
    memcpy(place, needle, sizeof needle);
    place[0] = (char)(0x80 | (uintptr_t)place % 8);
}

static void count(void *context, const char *bytes, size_t size) {
    struct tally *tally = context;
    tally->bytes += size;
    for (const char *at = bytes + 1, *end = bytes + size;
         at < end && (at = memmem(at, (size_t)(end - at), needle + 1, sizeof needle - 1)); at++)
        tally->needles += (uint8_t)at[-1] == (0x80 | (uintptr_t)(at - 1) % 8);
}

static struct tally read_region(const char *from, const char *to, enum ph_access access) {
    struct tally tally = {0};
    const struct ph_scan_range region = {(uintptr_t)from, (uintptr_t)to, access};
    assert_true(ph_page_reader_visit(&pages, region, count, &tally));
    return tally;
}

ISOLATED_TEST(every_word_is_shown_once_whatever_it_straddles) {
    const size_t page = ph_page_size();
    for (enum ph_access access = PH_ACCESS_PLAIN; access <= PH_ACCESS_EVERY_PAGE; access++) {
        char *start = map(PAGES * page, READ_WRITE,
                          access >= PH_ACCESS_SHARED_MEMORY ? MAP_SHARED : MAP_PRIVATE);
        /* A dense part, then more separate stretches than one query returns. */
        size_t planted = 0;
        for (size_t index = 1; index < PAGES; index += index < 40 ? 1 : 3, planted++)
            plant(start + index * page - index % 9);
        for (enum means means = BEST; means < MEANS; means++) {
            use(means);
            assert_int_equal(read_region(start, start + PAGES * page, access).needles, planted);
            const char *first = start + page - 1;
            assert_int_equal(read_region(first, first + 8, access).needles, 1);
            assert_int_equal(read_region(first + 1, first + 8, access).needles, 0);
            assert_int_equal(read_region(first, first + 7, access).needles, 0);
        }
    }
}

static void check_only_written_page_is_read(int sharing, enum ph_access access) {
    const size_t size = 64 * PH_MIB;
    char *start = map(size, READ_WRITE, sharing);
    madvise(start, size, MADV_NOHUGEPAGE);
    plant(start + size / 2);
    /* Each end of the page is shown again, with 7 of its bytes beside 7 zeroes. */
    assert_int_equal(read_region(start, start + size, access).bytes, ph_page_size() + 4 * 7UL);
}

ISOLATED_TEST(pages_never_written_are_not_read) {
    require_pagemap();
    for (enum means means = BEST; means < NO_FILES; means++) {
        use(means);
        check_only_written_page_is_read(MAP_PRIVATE, PH_ACCESS_PRIVATE);
        check_only_written_page_is_read(MAP_PRIVATE, PH_ACCESS_GUARDED);
    }
}

ISOLATED_TEST(shared_pages_never_written_are_not_read) {
    SKIP_UNLESS(ph_shared_holes_are_known(), "there is swap in use, or a seccomp filter");
    unsigned char is_resident;
    REQUIRE(mincore(map(1, READ_WRITE, MAP_SHARED), 1, &is_resident) == 0);
    SKIP_UNLESS(!is_resident, "mincore calls every page resident");
    use(BEST);
    check_only_written_page_is_read(MAP_SHARED, PH_ACCESS_SHARED_MEMORY);
}

ISOLATED_TEST(a_neighbours_edge_is_read_only_beside_a_written_page) {
    const size_t page = ph_page_size();
    char *start = map(3 * page, READ_WRITE, MAP_PRIVATE);
    madvise(start, 3 * page, MADV_NOHUGEPAGE);
    start[0] = start[2 * page] = 1;
    const char *from = start + page - 7, *to = start + 2 * page + 7;
    require_pagemap();
    use(BEST);
    assert_int_equal(read_region(from, to, PH_ACCESS_GUARDED).bytes, 0);
    plant(start + page - 7);
    plant(start + 2 * page - 1);
    assert_int_equal(read_region(from, to, PH_ACCESS_GUARDED).needles, 2);
}

ISOLATED_TEST(a_protected_page_is_read_or_else_reported) {
    char *start = map(ph_page_size(), READ_WRITE, MAP_PRIVATE);
    plant(start);
    REQUIRE(mprotect(start, ph_page_size(), PROT_NONE) == 0);
    const struct ph_scan_range region = {(uintptr_t)start, (uintptr_t)start + 8, PH_ACCESS_GUARDED};
    for (enum means means = BEST; means < MEANS; means++) {
        use(means);
        struct tally tally = {0};
        assert_int_equal(ph_page_reader_visit(&pages, region, count, &tally),
                         ph_can_read_protected(&pages));
        assert_int_equal(tally.needles, ph_can_read_protected(&pages));
    }
    assert_false(ph_can_read_protected(&pages));
}

ISOLATED_TEST(guard_pages_are_passed_over) {
    const size_t page = ph_page_size();
    char *start = map(5 * page, READ_WRITE, MAP_PRIVATE);
    SKIP_UNLESS(madvise(start, page, GUARD_INSTALL) == 0, "the kernel has no guard regions");
    REQUIRE(madvise(start + 2 * page, 2 * page, GUARD_INSTALL) == 0);
    plant(start + page);
    plant(start + 4 * page);
    for (enum means means = BEST; means < MEANS; means++) {
        use(means);
        const enum ph_access last =
            ph_can_read_protected(&pages) ? PH_ACCESS_GUARDED : PH_ACCESS_FILE;
        for (enum ph_access access = PH_ACCESS_PRIVATE; access <= last; access++) {
            assert_int_equal(read_region(start, start + 5 * page, access).needles, 2);
            assert_int_equal(read_region(start + page - 7, start + 2 * page + 7, access).needles,
                             1);
        }
    }
}

ISOLATED_TEST(a_protected_page_is_not_taken_for_a_guard) {
    require_pagemap();
    char *start = map(ph_page_size(), READ_WRITE, MAP_PRIVATE);
    plant(start);
    REQUIRE(mprotect(start, ph_page_size(), PROT_NONE) == 0);
    use(UNNAMED_GUARDS);
    pages.mem_fd = -1;
    const struct ph_scan_range region = {(uintptr_t)start, (uintptr_t)start + 8, PH_ACCESS_GUARDED};
    assert_false(ph_page_reader_visit(&pages, region, count, &(struct tally){0}));
}

static void find_roots(void) {
    const char *reason = ph_roots_find(&roots, &ph_primary_space, &pages, NULL, 0);
    if (reason)
        fail_msg("%s", reason);
}

static bool is_root(const void *address) {
    const struct ph_scan_range *all = roots.scan_ranges.items;
    for (size_t i = 0; i < ph_vector_count(&roots.scan_ranges); i++)
        if ((uintptr_t)address - all[i].from < all[i].to - all[i].from)
            return true;
    return false;
}

ISOLATED_TEST(the_heap_and_its_tables_are_no_roots) {
    const struct ph_space *space = &ph_primary_space;
    static struct ph_metadata_mapping area;
    /* Large enough for a second directory. The neighbours merge with the metadata mapping. */
    char *block = malloc(32 * PH_MIB);
    char *above = ph_map(PH_MIB);
    assert_true(ph_metadata_grow(&area, PH_MIB));
    char *below = ph_map(PH_MIB);
    const ph_slice slice = ph_slice_of(space, block);
    *above = *below = 1;
    for (enum means means = BEST; means < MEANS; means++) {
        use(means);
        find_roots();
        const void *const ours[] = {block,
                                    ph_run_info(space, slice),
                                    ph_remote_word(space, slice, 0),
                                    ph_run_bounds(space) + slice,
                                    &space->probes,
                                    &ph_thread_cache->bins.newest[PH_LENIENT][1],
                                    area.data,
                                    (char *)area.data + area.size - 1,
                                    roots.mappings.items,
                                    roots.scan_ranges.items};
        for (size_t i = 0; i < COUNT(ours); i++)
            if (is_root(ours[i]))
                fail_msg("address %zu is a root", i);
        assert_true(is_root(above) && is_root(below + PH_MIB - 1));
        assert_true(is_root(&area) && is_root(&slice));
        assert_int_equal(roots.altered.bytes.length, 0);
    }
    free(block);
}

ISOLATED_TEST(a_long_list_of_mappings_is_complete) {
    const size_t page = ph_page_size(), total = 4000;
    char *start = map(2 * total * page, PROT_NONE, MAP_PRIVATE);
    for (size_t i = 0; i < total; i++) {
        REQUIRE(mprotect(start + 2 * i * page, page, READ_WRITE) == 0);
        start[2 * i * page] = 1;
    }
    /* The lists grow, and so move, while they are being made. */
    use(BEST);
    find_roots();
    for (size_t i = 0; i < total; i++)
        REQUIRE(is_root(start + 2 * i * page));
    for (const struct ph_metadata_mapping *area = ph_metadata_mappings; area; area = area->next)
        assert_false(is_root(area->data));
}

ISOLATED_TEST(an_unused_reservation_is_left_out_where_pagemap_is_slow) {
    char *reserved = map(8192 * PH_MIB, PROT_NONE, MAP_PRIVATE);
    for (enum means means = NO_SCAN; means < MEANS; means++) {
        use(means);
        find_roots();
        assert_false(is_root(reserved + PH_MIB));
    }
}

ISOLATED_TEST(changed_parts_of_the_heap_are_listed) {
    const size_t page = ph_page_size();
    char *block = valloc(16 * page);
    REQUIRE(mprotect(block + page, page, PROT_READ) == 0);
    REQUIRE(mprotect(block + 2 * page, page, PROT_NONE) == 0);
    REQUIRE(munmap(block + 5 * page, page) == 0);
    const uintptr_t start = (uintptr_t)block;
    const struct ph_range expected[] = {{start + page, start + 3 * page},
                                        {start + 5 * page, start + 6 * page}};
    for (enum means means = BEST; means < NO_FILES; means++) {
        use(means);
        find_roots();
        assert_int_equal(roots.altered.bytes.length, sizeof expected);
        assert_memory_equal(roots.altered.items, expected, sizeof expected);
    }
}
