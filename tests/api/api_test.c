/* The public interface, through the shared library. */
#include "tests/api/support.h"

TEST(the_version_is_the_packages) {
    assert_string_equal(phalloc_version(), PACKAGE_VERSION);
}

TEST(phalloc_owns_its_blocks_and_nothing_else) {
    for (size_t size = 1; size <= (size_t)1 << 28; size *= 4) {
        char *block = calloc(1, size);
        assert_int_equal(phalloc_owns(block), 1);
        assert_int_equal(phalloc_owns(block + size - 1), 1);
        free(block);
    }
    const void *others[] = {NULL, &others, "static", (void *)1, (void *)UINTPTR_MAX};
    for (size_t index = 0; index < sizeof others / sizeof *others; index++)
        assert_int_equal(phalloc_owns(others[index]), 0);
}

TEST(counters_follow_malloc_and_free) {
    uint64_t blocks = counter("heap.allocated_blocks");
    uint64_t bytes = counter("heap.allocated_bytes");
    void *block = malloc(48);
    assert_int_equal(counter("heap.allocated_blocks"), blocks + 1);
    assert_int_equal(counter("heap.allocated_bytes"), bytes + 48);
    free(block);
    assert_int_equal(counter("heap.allocated_blocks"), blocks);
    assert_int_equal(counter("heap.allocated_bytes"), bytes);
}

TEST(an_unknown_counter_is_refused) {
    uint64_t value = 7;
    ASSERT_FAILS(phalloc_counter("allocated_bytes", &value), ENOENT);
    ASSERT_FAILS(phalloc_counter("heap.", &value), ENOENT);
    ASSERT_FAILS(phalloc_counter(NULL, &value), EINVAL);
    ASSERT_FAILS(phalloc_counter("heap.spans", NULL), EINVAL);
    assert_int_equal(value, 7);
}

TEST(all_counters_come_at_once_as_far_as_they_fit) {
    phalloc_reading readings[256] = {0};
    size_t count = phalloc_counters(NULL, 0);
    assert_in_range(count, 3, 255);
    assert_int_equal(phalloc_counters(readings, 2), count);
    assert_non_null(readings[1].name);
    assert_null(readings[2].name);

    assert_int_equal(phalloc_counters(readings, 256), count);
    assert_null(readings[count].name);
    for (size_t index = 0; index < count; index++)
        assert_int_equal(readings[index].value, counter(readings[index].name));
}

TEST(a_report_can_be_asked_for) {
    int capture = capture_open();
    assert_int_equal(phalloc_report(capture, PHALLOC_FORMAT_TEXT), 0);
    assert_int_equal(phalloc_report(capture, PHALLOC_FORMAT_JSON), 0);
    ASSERT_FAILS(phalloc_report(capture, (phalloc_format)4), EINVAL);
    const char *text = capture_close(capture);
    assert_non_null(strstr(text, " statistics for api_test "));
    assert_non_null(strstr(text, "\"program\": \"api_test\""));
    ASSERT_FAILS(phalloc_report(-1, PHALLOC_FORMAT_TEXT), EBADF);
}

TEST(commits_are_counted_over_all_heaps_and_outlast_them) {
    phalloc_heap *heaps[2];
    uint64_t written = 0, stopped = 0;
    char paths[2][sizeof PATH_PATTERN];
    for (size_t index = 0; index < 2; index++) {
        memcpy(paths[index], unused_path(), sizeof PATH_PATTERN);
        heaps[index] = phalloc_open(paths[index], NULL);
        if (!heaps[index])
            fail_msg("%s", phalloc_last_error());
    }
    const uint64_t written_before = counter("persist.written_bytes");
    for (size_t index = 0; index < 2; index++) {
        phalloc_heap_statistics own;
        memset(phalloc_heap_malloc(heaps[index], 50000), 1, 50000);
        assert_int_equal(phalloc_commit(heaps[index]), 0);
        assert_int_equal(phalloc_heap_get_statistics(heaps[index], &own), 0);
        written += own.written_bytes;
        stopped += own.pause_nanoseconds;
    }
    assert_int_equal(counter("persist.commits"), 2);
    assert_in_range(counter("persist.written_bytes") - written_before, 2 * 50000, written);
    assert_int_equal(counter("persist.stopped_nanoseconds"), stopped);
    assert_true(counter("persist.commit_nanoseconds") > stopped);

    assert_int_equal(phalloc_close(heaps[0]) | phalloc_close(heaps[1]), 0);
    assert_int_equal(counter("persist.commits"), 4);
    assert_int_equal(counter("persist.checkpoints"), 2);
    assert_int_equal(counter("persist.failed_commits"), 0);
    phalloc_heap *reader =
        phalloc_open(paths[0], &(phalloc_open_options){.flags = PHALLOC_OPEN_READ_ONLY});
    ASSERT_FAILS(phalloc_commit(reader), EROFS);
    assert_int_equal(counter("persist.failed_commits"), 1);
    assert_int_equal(phalloc_close(reader) | unlink(paths[0]) | unlink(paths[1]), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_version_is_the_packages),
        cmocka_unit_test(phalloc_owns_its_blocks_and_nothing_else),
        cmocka_unit_test(counters_follow_malloc_and_free),
        cmocka_unit_test(an_unknown_counter_is_refused),
        cmocka_unit_test(all_counters_come_at_once_as_far_as_they_fit),
        cmocka_unit_test(a_report_can_be_asked_for),
        cmocka_unit_test(commits_are_counted_over_all_heaps_and_outlast_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
