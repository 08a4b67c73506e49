/* malloc_trim, mallopt and the reports. */
#include "tests/shim/support.h"

#include <limits.h>
#include <stdio.h>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

static const size_t held = 10000 * 1000;

static intmax_t in_use(void) {
    struct mallinfo2 usage = mallinfo2();
    CHECK_EQUAL(usage.uordblks + usage.fordblks, usage.arena);
    CHECK_AT_MOST(usage.keepcost, usage.fordblks);
    return (intmax_t)(usage.uordblks + usage.hblkhd);
}

SCENARIO(mallinfo_follows_the_bytes_in_use, BOTH) {
    for (size_t size = 100; size <= held; size *= 10) {
        intmax_t before = in_use();
        void **blocks = allocate_many(held / size, size);
        CHECK_BETWEEN(in_use() - before, held - 64 * KIB, held + held / 2);
        struct mallinfo narrow = mallinfo();
        CHECK_EQUAL(narrow.uordblks + narrow.hblkhd, in_use());
        free_many(blocks);
        CHECK_AT_MOST(in_use() - before, 64 * KIB);
    }
}

SCENARIO(mallinfo_saturates, NO_CONTROL) {
    if (!malloc(3 * GIB))
        skip_scenario();
    CHECK_BETWEEN(in_use(), 3 * GIB, 4 * GIB);
    CHECK_EQUAL(mallinfo().uordblks, INT_MAX);
}

SCENARIO(malloc_trim_returns_memory, BOTH) {
    /* Less than any budget, and held in by a survivor, so that free returns none of it. */
    void **blocks = allocate_many(4000, 1000);
    void *survivor = allocate_filled(1000, 9);
    free_many(blocks);
    intmax_t before = proc_value("/proc/self/smaps_rollup", "Anonymous:");
    CHECK_EQUAL(malloc_trim(0), 1);
    CHECK_BETWEEN(before - proc_value("/proc/self/smaps_rollup", "Anonymous:"), 3000, before);
    CHECK(is_filled(survivor, 1000, 9));
}

SCENARIO(malloc_trim_keeps_what_it_is_asked_to_and_says_when_it_did_nothing, NO_CONTROL) {
    free_many(allocate_many(4000, 1000));
    malloc_trim(GIB);
    CHECK_BETWEEN(mallinfo2().keepcost, 3 * MIB, 5 * MIB);
    CHECK_EQUAL(malloc_trim(0), 1);
    CHECK_EQUAL(malloc_trim(0), 0);
    CHECK_EQUAL(mallinfo2().keepcost, 0);
}

SCENARIO(mallopt_accepts_what_programs_set, BOTH) {
    CHECK_EQUAL(mallopt(M_ARENA_MAX, 1), 1);
    CHECK_EQUAL(mallopt(M_MMAP_THRESHOLD, 128 * KIB), 1);
    CHECK_EQUAL(mallopt(M_TRIM_THRESHOLD, -1), 1);
    churn(1000);
}

SCENARIO(malloc_stats_reports_the_bytes_in_use, BOTH) {
    allocate_many(held / 1000, 1000);
    capture_standard_error();
    malloc_stats();
    const char *report = end_capture();
    CHECK_BETWEEN(number_after(report, "in use bytes     ="), held, held + held / 4);
    CHECK_BETWEEN(number_after(report, "system bytes     ="), held, 2 * held);
}

SCENARIO(malloc_info_writes_xml_to_a_stream_that_allocates, BOTH) {
    allocate_many(held / 1000, 1000);
    char *report;
    size_t length;
    FILE *stream = open_memstream(&report, &length);
    CHECK(malloc_info(1, stream) != 0);
    CHECK_EQUAL(malloc_info(0, stream), 0);
    CHECK(fclose(stream) == 0);

    CHECK(strstr(report, "<malloc version=\"1\">\n") == report);
    CHECK(strstr(report, "</malloc>\n") == report + length - strlen("</malloc>\n"));
    CHECK_BETWEEN(number_after(report, "<system type=\"current\" size=\""), held, 2 * held);
}
