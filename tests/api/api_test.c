/* The public interface, through the shared library. */
#include "tests/capture.h"

#include <errno.h>
#include <phalloc.h>
#include <stdlib.h>
#include <string.h>

#define ASSERT_FAILS(call, error)       \
    do {                                \
        errno = 0;                      \
        assert_int_equal(call, -1);     \
        assert_int_equal(errno, error); \
    } while (0)

static uint64_t counter(const char *name) {
    uint64_t value = 0;
    assert_int_equal(phalloc_counter(name, &value), 0);
    return value;
}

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

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_version_is_the_packages),
        cmocka_unit_test(phalloc_owns_its_blocks_and_nothing_else),
        cmocka_unit_test(counters_follow_malloc_and_free),
        cmocka_unit_test(an_unknown_counter_is_refused),
        cmocka_unit_test(all_counters_come_at_once_as_far_as_they_fit),
        cmocka_unit_test(a_report_can_be_asked_for),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
