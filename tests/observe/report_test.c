#include "lib/base/path.h"
#include "lib/observe/report.h"
#include "tests/capture.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static const char *written(struct ph_report report, enum ph_report_format format) {
    int capture = capture_open();
    assert_int_equal(ph_report_write(&report, format, capture), 0);
    return capture_close(capture);
}

static void assert_contains(const char *text, const char *part) {
    if (strstr(text, part) == NULL)
        fail_msg("no %s in\n%s", part, text);
}

TEST(each_name_leads_to_its_own_field) {
    struct ph_counters counters = {0};
    size_t index = 0;
#define CHECK(group, name, meaning)                                      \
    counters.name = 100 + index;                                         \
    assert_string_equal(ph_counter_name(index), #group "." #name);       \
    assert_int_equal(ph_counter_value(&counters, index), counters.name); \
    index++;
    PH_COUNTERS(CHECK)
#undef CHECK
}

TEST(text_gives_exact_and_short_sizes) {
    struct ph_report report = {
        .program = "a\nb",
        .pid = 42,
        .counters = {.allocated_bytes = 1536,
                     .allocated_blocks = 2048,
                     .large_bytes = 1023,
                     .cached_bytes = (1 << 20) - 1,
                     .mapped_bytes = UINT64_MAX},
    };
    const char *text = written(report, PH_REPORT_TEXT);
    assert_contains(text, "phalloc " PACKAGE_VERSION " statistics for a\\x0ab (pid 42)\n");
    assert_contains(text, "\n  heap.allocated_bytes                 1536    1.5 KiB  in live");
    assert_contains(text, "\n  heap.allocated_blocks                2048             live");
    assert_contains(text, " 1023             in live");
    assert_contains(text, " 1048575 1023.9 KiB ");
    assert_contains(text, " 18446744073709551615   15.9 EiB ");
}

TEST(json_groups_the_counters) {
    struct ph_report report = {
        .program = "p",
        .pid = 42,
        .counters = {.allocated_bytes = UINT64_MAX, .barrier = PH_BARRIER_SNAPSHOT, .cycles = 7}};
    const char *text = written(report, PH_REPORT_JSON);
    assert_contains(text, "{\n  \"version\": \"" PACKAGE_VERSION "\",\n  \"pid\": 42,\n"
                          "  \"program\": \"p\",\n  \"heap\": {\n"
                          "    \"allocated_bytes\": 18446744073709551615,\n");
    assert_contains(text,
                    "\n  },\n  \"gc\": {\n    \"barrier\": \"snapshot\",\n    \"cycles\": 7,\n");
}

TEST(json_escapes_any_program_name) {
    static const char *const cases[][2] = {
        {"a\"b\\c\n\033", "a\\\"b\\\\c\\u000a\\u001b"},
        {"é€😀", "é€😀"},
        {"\xff-\x80", "\\ufffd-\\ufffd"},
        {"cut\xe2\x82", "cut\\ufffd\\ufffd"},
        {"\xc3\"", "\\ufffd\\\""},
        {"overlong\xc0\xaf", "overlong\\ufffd\\ufffd"},
        {"surrogate\xed\xa0\x80", "surrogate\\ufffd\\ufffd\\ufffd"},
        {"too high\xf4\x90\x80\x80", "too high\\ufffd\\ufffd\\ufffd\\ufffd"},
    };
    for (size_t index = 0; index < sizeof cases / sizeof *cases; index++) {
        char line[128];
        (void)snprintf(line, sizeof line, "\"program\": \"%s\",\n", cases[index][1]);
        assert_contains(written((struct ph_report){.program = cases[index][0]}, PH_REPORT_JSON),
                        line);
    }
}

static struct ph_path path;

static int expand(const char *pattern, int pid) {
    ph_path_prepare(&path, (struct ph_text){pattern, strlen(pattern)}, "/home/100%p");
    return ph_path_expand(&path, pid);
}

TEST(a_path_expands_the_pid_and_home_and_nothing_else) {
    assert_int_equal(expand("/%p/%%p-%s-%p%", 123), 0);
    assert_string_equal(path.name, "/123/%p-%s-123%");
    assert_int_equal(ph_path_expand(&path, 4), 0);
    assert_string_equal(path.name, "/4/%p-%s-4%");

    assert_int_equal(chdir("/"), 0);
    assert_int_equal(expand("relative", 1), 0);
    assert_string_equal(path.name, "/relative");
    assert_int_equal(expand("~/%p/~", 1), 0);
    assert_string_equal(path.name, "/home/100%p/1/~");
    assert_int_equal(expand("~backup", 1), 0);
    assert_string_equal(path.name, "/~backup");
}

TEST(a_path_that_does_not_fit_is_refused) {
    static char pattern[2 * PATH_MAX];
    memset(pattern, '/', PATH_MAX - 3);
    stpcpy(pattern + PATH_MAX - 3, "%p");
    assert_int_equal(expand(pattern, 99), 0);
    assert_int_equal(expand(pattern, 100), ENAMETOOLONG);
    memset(pattern, '/', sizeof pattern - 1);
    assert_int_equal(expand(pattern, 1), ENAMETOOLONG);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_name_leads_to_its_own_field),
        cmocka_unit_test(text_gives_exact_and_short_sizes),
        cmocka_unit_test(json_groups_the_counters),
        cmocka_unit_test(json_escapes_any_program_name),
        cmocka_unit_test(a_path_expands_the_pid_and_home_and_nothing_else),
        cmocka_unit_test(a_path_that_does_not_fit_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
