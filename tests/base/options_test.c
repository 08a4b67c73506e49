#include "lib/base/options.h"
#include "lib/os/vm/footprint.h"
#include "tests/capture.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)
#define COUNT(array) (sizeof(array) / sizeof *(array))

static const char *complaint;

static struct ph_options read_environment(char *const *environment) {
    struct ph_options options = PH_DEFAULT_OPTIONS;
    int original = capture_stderr();
    ph_options_read(&options, environment);
    complaint = capture_stderr_end(original);
    return options;
}

/* Clang reads an atomic member only from an object, not from what a function returns. */
#define HELD(options) ((struct ph_options[]){options}[0])

static struct ph_options read_variable(const char *variable) {
    return read_environment((char *[]){(char *)variable, NULL});
}

static struct ph_options accepted(const char *variable) {
    struct ph_options options = read_variable(variable);
    assert_string_equal(complaint, "");
    return options;
}

static void assert_defaults(struct ph_options options) {
    assert_int_equal(options.stats.kind, PH_DESTINATION_NONE);
    assert_int_equal(options.huge_pages, PH_HUGE_PAGES_AUTO);
    assert_int_equal(options.retain, PH_OPTION_UNSET);
    assert_int_equal(options.idle_trim, 0);
    assert_int_equal(options.limit, PH_OPTION_UNSET);
    assert_int_equal(options.checks, PH_CHECKS_BASIC);
    assert_int_equal(options.gc, PH_GC_OFF);
    assert_int_equal(options.gc_barrier, PH_BARRIER_AUTO);
    assert_int_equal(options.gc_generations, PH_GENERATIONS_AUTO);
    assert_int_equal(options.gc_pause, 1000000);
    assert_int_equal(options.gc_utilization, 70);
    assert_int_equal(options.gc_log.kind, PH_DESTINATION_NONE);
    assert_false(options.gc_verify);
    assert_int_equal(options.gc_growth, 100);
    assert_int_equal(options.gc_min, 16 * MIB);
    assert_int_equal(options.gc_test, PH_GC_TEST_OFF);
    assert_int_equal(options.leaks.kind, PH_DESTINATION_STDERR);
    assert_int_equal(options.leaks_depth, 1);
    assert_int_equal(options.leaks_exit, 0);
}

static void assert_one_clean_line(void) {
    size_t length = strlen(complaint);
    assert_in_range(length, 1, 1024);
    assert_memory_equal(complaint, "phalloc: ", strlen("phalloc: "));
    assert_int_equal(complaint[length - 1], '\n');
    for (size_t index = 0; index < length - 1; index++)
        assert_true((unsigned char)complaint[index] >= ' ' && complaint[index] != '\177');
}

TEST(nothing_set_leaves_the_defaults) {
    assert_defaults(read_environment(NULL));
    static const char *const variables[] = {
        "PATH=/bin",
        "P",
        "",
        "PHALLOC=1",
        "PHALLOCATOR=1",
        "MY_PHALLOC_LIMIT=1M",
        "PHALLOC_LIMIT=",
        "PHALLOC_LIMIT",
        "PHALLOC_STATS= \r",
        "PHALLOC_STATS=\"\"",
        "PHALLOC_UNKNOWN=",
    };
    for (size_t index = 0; index < COUNT(variables); index++)
        assert_defaults(accepted(variables[index]));
}

TEST(each_stated_default_is_the_default) {
#define CHECK(variable, field, change, forms, fallback, meaning)                             \
    assert_defaults(                                                                         \
        HELD(read_environment((char *[]){"PHALLOC_GC=off", #variable "=" fallback, NULL}))); \
    assert_string_equal(complaint, "");
    PH_OPTIONS(CHECK)
#undef CHECK
}

TEST(asking_for_a_leak_report_turns_it_on_unless_the_mode_is_chosen) {
    static char *const asking[] = {"PHALLOC_LEAKS=stderr", "PHALLOC_LEAKS=file",
                                   "PHALLOC_LEAKS_EXIT=9", "PHALLOC_LEAKS_SIGNAL=USR1"};
    for (size_t index = 0; index < COUNT(asking); index++) {
        assert_int_equal(accepted(asking[index]).gc, PH_GC_LEAKS);
        assert_int_equal(read_environment((char *[]){asking[index], "PHALLOC_GC=off", NULL}).gc,
                         PH_GC_OFF);
        assert_int_equal(read_environment((char *[]){"PHALLOC_GC=on", asking[index], NULL}).gc,
                         PH_GC_COLLECT);
    }
    assert_int_equal(accepted("PHALLOC_LEAKS=off").gc, PH_GC_OFF);
    assert_int_equal(accepted("PHALLOC_LEAKS_EXIT=off").gc, PH_GC_OFF);
}

TEST(words_are_read_as_typed) {
    assert_int_equal(HELD(accepted("PHALLOC_HUGE_PAGES=Always")).huge_pages, PH_HUGE_PAGES_ALWAYS);
    assert_int_equal(HELD(accepted("PHALLOC_HUGE_PAGES=1")).huge_pages, PH_HUGE_PAGES_ALWAYS);
    assert_int_equal(HELD(accepted("PHALLOC_HUGE_PAGES='YES'")).huge_pages, PH_HUGE_PAGES_ALWAYS);
    assert_int_equal(HELD(accepted("PHALLOC_HUGE_PAGES= never\r")).huge_pages, PH_HUGE_PAGES_NEVER);
    assert_int_equal(HELD(accepted("PHALLOC_HUGE_PAGES=false")).huge_pages, PH_HUGE_PAGES_NEVER);
    assert_int_equal(HELD(accepted("PHALLOC_CHECKS=\" strict \"\r")).checks, PH_CHECKS_STRICT);
    assert_int_equal(HELD(accepted("PHALLOC_CHECKS=on")).checks, PH_CHECKS_STRICT);
    assert_int_equal(HELD(accepted("PHALLOC_RETAIN=off")).retain, 0);
    assert_int_equal(HELD(accepted("PHALLOC_IDLE_TRIM=on")).idle_trim, 5000000000);
    assert_defaults(accepted("PHALLOC_LIMIT=Unlimited"));
    assert_defaults(accepted("PHALLOC_LIMIT=0M"));
}

TEST(sizes_are_read_as_typed) {
    assert_int_equal(HELD(accepted("PHALLOC_RETAIN=0")).retain, 0);
    assert_int_equal(HELD(accepted("PHALLOC_RETAIN=0100")).retain, 100);
    assert_int_equal(HELD(accepted("PHALLOC_RETAIN=4096 bytes")).retain, 4096);
    assert_int_equal(HELD(accepted("PHALLOC_RETAIN=.5k")).retain, 512);
    assert_int_equal(HELD(accepted("PHALLOC_LIMIT=512M")).limit, 512 * MIB);
    assert_int_equal(HELD(accepted("PHALLOC_LIMIT=512 mb")).limit, 512 * MIB);
    assert_int_equal(HELD(accepted("PHALLOC_LIMIT=512Mi")).limit, 512 * MIB);
    assert_int_equal(HELD(accepted("PHALLOC_LIMIT=1.5GiB")).limit, 1536 * MIB);
    assert_int_equal(HELD(accepted("PHALLOC_LIMIT=2T")).limit, 2048 * GIB);
    assert_int_equal(HELD(accepted("PHALLOC_LIMIT=0.99999999999999999999999999K")).limit, KIB - 1);
    assert_int_equal(HELD(accepted("PHALLOC_LIMIT=9223372036854775807")).limit, PTRDIFF_MAX);
}

TEST(a_limit_may_be_a_share_of_the_memory_that_the_process_may_use) {
    const size_t all = ph_memory_limit();
    assert_in_range(HELD(accepted("PHALLOC_LIMIT=100%")).limit, all - 100, all);
    assert_in_range(HELD(accepted("PHALLOC_LIMIT=50%")).limit, all / 2 - 100, all / 2);
    assert_in_range(HELD(accepted("PHALLOC_LIMIT=' 25.5 %'")).limit, all / 4 - 100, all / 4);
    assert_int_equal(HELD(accepted("PHALLOC_LIMIT=50")).limit, 50);
}

TEST(the_collectors_options_are_read_as_typed) {
    assert_int_equal(accepted("PHALLOC_GC= Collect\r").gc, PH_GC_COLLECT);
    assert_int_equal(accepted("PHALLOC_GC=on").gc, PH_GC_COLLECT);
    assert_int_equal(accepted("PHALLOC_GC='LEAKS'").gc, PH_GC_LEAKS);
    assert_int_equal(HELD(accepted("PHALLOC_GC_GROWTH=50")).gc_growth, 50);
    assert_int_equal(HELD(accepted("PHALLOC_GC_GROWTH=250 %")).gc_growth, 250);
    assert_int_equal(HELD(accepted("PHALLOC_GC_GROWTH=12.5%")).gc_growth, 12);
    assert_int_equal(HELD(accepted("PHALLOC_GC_MIN=1.5 gb")).gc_min, 3 * GIB / 2);
    static const char *const bad[] = {
        "PHALLOC_GC=sweep",        "PHALLOC_GC_GROWTH=0",    "PHALLOC_GC_GROWTH=%",
        "PHALLOC_GC_GROWTH=1.5",   "PHALLOC_GC_GROWTH=1k",   "PHALLOC_GC_GROWTH=10001%",
        "PHALLOC_GC_BARRIER=wall", "PHALLOC_LEAKS_DEPTH=65", "PHALLOC_LEAKS_EXIT=256",
    };
    for (size_t index = 0; index < COUNT(bad); index++) {
        assert_defaults(read_variable(bad[index]));
        assert_one_clean_line();
    }
}

TEST(barriers_and_their_pace_are_read_as_typed) {
    assert_int_equal(accepted("PHALLOC_GC_BARRIER=Dirty_Pages").gc_barrier, PH_BARRIER_DIRTY_PAGES);
    assert_int_equal(accepted("PHALLOC_GC_BARRIER=off").gc_barrier, PH_BARRIER_NONE);
    for (enum ph_barrier barrier = 0; barrier < PH_BARRIERS; barrier++) {
        char variable[64];
        (void)snprintf(variable, sizeof variable, "PHALLOC_GC_BARRIER=%s",
                       ph_barrier_name(barrier));
        assert_int_equal(accepted(variable).gc_barrier, barrier);
    }
    assert_int_equal(HELD(accepted("PHALLOC_GC_GENERATIONS=Yes")).gc_generations,
                     PH_GENERATIONS_ON);
    assert_int_equal(HELD(accepted("PHALLOC_GC_GENERATIONS=0")).gc_generations, PH_GENERATIONS_OFF);
    assert_int_equal(HELD(accepted("PHALLOC_GC_PAUSE=10us")).gc_pause, 10000);
    assert_int_equal(HELD(accepted("PHALLOC_GC_PAUSE=' 2.5 MS'\r")).gc_pause, 2500000);
    assert_int_equal(HELD(accepted("PHALLOC_GC_PAUSE=10 seconds")).gc_pause, 10000000000);
    assert_int_equal(HELD(accepted("PHALLOC_GC_UTILIZATION=1")).gc_utilization, 1);
    assert_int_equal(HELD(accepted("PHALLOC_GC_UTILIZATION=99.9 %")).gc_utilization, 99);
    assert_int_equal(accepted("PHALLOC_GC_LOG=stderr").gc_log.kind, PH_DESTINATION_STDERR);
    assert_int_equal(accepted("PHALLOC_GC_LOG=gc-%p.log").gc_log.kind, PH_DESTINATION_FILE);
    assert_true(accepted("PHALLOC_GC_VERIFY=TRUE").gc_verify);
}

TEST(times_need_a_unit) {
    static const struct {
        const char *text;
        uint64_t nanoseconds; /* 7 if it is refused */
    } cases[] = {
        {"0s", 0},
        {"1ns", 1},
        {"1.9ns", 7},
        {"500us", 500000},
        {"500\u00b5s", 500000},
        {"500 \u03bcs", 500000},
        {".5ms", 500000},
        {"1.5 Milliseconds", 1500000},
        {"0.000000001s", 1},
        {"2m", 120000000000},
        {"2 min", 120000000000},
        {"1.25h", 4500000000000},
        {"9223372036854775807ns", INT64_MAX},
        {"9223372036854775808ns", 7},
        {"2562048h", 7},
        {"", 7},
        {"0", 7},
        {"5", 7},
        {"ms", 7},
        {".s", 7},
        {"-1ms", 7},
        {"1e3ms", 7},
        {"1,5ms", 7},
        {"1m30s", 7},
        {"1MB", 7},
        {"1mss", 7},
    };
    for (size_t index = 0; index < COUNT(cases); index++) {
        const struct ph_text text = {cases[index].text, strlen(cases[index].text)};
        uint64_t time = 7;
        if (ph_text_to_time(text, &time) == (cases[index].nanoseconds == 7) ||
            time != cases[index].nanoseconds)
            fail_msg("misread '%s'", text.start);
    }
}

TEST(statistics_go_to_stderr_or_a_path) {
    assert_int_equal(accepted("PHALLOC_STATS=STDERR").stats.kind, PH_DESTINATION_STDERR);
    assert_int_equal(accepted("PHALLOC_STATS=1").stats.kind, PH_DESTINATION_STDERR);
    assert_int_equal(accepted("PHALLOC_STATS=/dev/stderr").stats.kind, PH_DESTINATION_STDERR);
    assert_defaults(accepted("PHALLOC_STATS=0"));

    struct ph_destination stats = accepted("PHALLOC_STATS=\"My Logs/a=%p.json\"\r").stats;
    assert_int_equal(stats.kind, PH_DESTINATION_FILE);
    assert_int_equal(stats.path.length, strlen("My Logs/a=%p.json"));
    assert_memory_equal(stats.path.start, "My Logs/a=%p.json", stats.path.length);
}

TEST(a_bad_value_is_named_and_changes_nothing) {
    static const char *const variables[] = {
        "PHALLOC_LEAKS_SIGNAL=SEGV",
        "PHALLOC_LEAKS_SIGNAL=33",
        "PHALLOC_LIMIT=-1",
        "PHALLOC_LIMIT=1.5",
        "PHALLOC_LIMIT=1,5G",
        "PHALLOC_LIMIT=1.2.3M",
        "PHALLOC_LIMIT=M",
        "PHALLOC_LIMIT=.G",
        "PHALLOC_LIMIT=5 1M",
        "PHALLOC_LIMIT=12Q",
        "PHALLOC_LIMIT=0x1000",
        "PHALLOC_LIMIT=1",
        "PHALLOC_LIMIT=%",
        "PHALLOC_LIMIT=0%",
        "PHALLOC_LIMIT=101%",
        "PHALLOC_LIMIT=5M%",
        "PHALLOC_LIMIT=\"1M",
        "PHALLOC_LIMIT=9223372036854775808",
        "PHALLOC_RETAIN=8388608T",
        "PHALLOC_RETAIN=18446744073709551616",
        "PHALLOC_RETAIN=50%",
        "PHALLOC_CHECKS=stric",
        "PHALLOC_CHECKS=strictest",
        "PHALLOC_HUGE_PAGES=on|1",
        "PHALLOC_STATS=/dev/stdout",
        "PHALLOC_GC_LOG=/dev/stdout",
        "PHALLOC_GC_PAUSE=1",
        "PHALLOC_GC_PAUSE=9us",
        "PHALLOC_GC_PAUSE=10.1s",
        "PHALLOC_GC_UTILIZATION=0",
        "PHALLOC_GC_UTILIZATION=0.7",
        "PHALLOC_GC_UTILIZATION=100%",
        "PHALLOC_GC_GENERATIONS=2",
        "PHALLOC_GC_VERIFY=maybe",
    };
    for (size_t index = 0; index < COUNT(variables); index++) {
        assert_defaults(read_variable(variables[index]));
        assert_one_clean_line();
        assert_non_null(strstr(complaint, variables[index]));
    }
    read_variable("PHALLOC_HUGE_PAGES=may\nbe");
    assert_string_equal(complaint, "phalloc: ignoring PHALLOC_HUGE_PAGES=may\\x0abe: "
                                   "expected auto, always or never; using auto\n");
}

TEST(a_misspelt_name_is_reported_with_the_right_ones) {
    static const char *const variables[] = {"PHALLOC_LIMI=1M", "PHALLOC_LIMITS=1M",
                                            "phalloc_limit=1M", "PHALLOC_=1M"};
    for (size_t index = 0; index < COUNT(variables); index++) {
        assert_defaults(read_variable(variables[index]));
        assert_one_clean_line();
        assert_non_null(
            memmem(complaint, strlen(complaint), variables[index], strcspn(variables[index], "=")));
#define CHECK(variable, field, change, forms, fallback, meaning) \
    assert_non_null(strstr(complaint, " " #variable));
        PH_OPTIONS(CHECK)
#undef CHECK
    }
}

TEST(a_bad_variable_does_not_hide_the_next) {
    char *environment[] = {"PHALLOC_X=1", "PHALLOC_LIMIT=x", "PHALLOC_RETAIN=1K", NULL};
    assert_int_equal(HELD(read_environment(environment)).retain, KIB);
}

static size_t below(unsigned short seed[3], size_t bound) {
    return ((size_t)nrand48(seed) << 31 | (size_t)nrand48(seed)) % bound;
}

#define PICK(seed, array) ((array)[below(seed, COUNT(array))])

TEST(random_sizes_agree_with_wide_arithmetic) {
    static const char *const padding[] = {"", " ", "\t", " \r"};
    static const char *const quotes[] = {"", "'", "\""};
    static const char *const suffixes[] = {"", "b", "B", "i", "iB", "IB"};
    unsigned short seed[3] = {1, 2, 3};
    for (int round = 0; round < 20000; round++) {
        size_t whole = below(seed, (size_t)1 << below(seed, 62));
        size_t millionths = below(seed, 1000000);
        size_t unit = below(seed, 8);
        const char *quote = PICK(seed, quotes);
        char variable[128];
        (void)snprintf(variable, sizeof variable, "PHALLOC_RETAIN=%s%s%zu.%06zu%s%c%s%s%s",
                       PICK(seed, padding), quote, whole, millionths, PICK(seed, padding),
                       "kmgtKMGT"[unit], PICK(seed, suffixes), quote, PICK(seed, padding));

        __uint128_t exact =
            (((__uint128_t)whole * 1000000 + millionths) << (10 + unit % 4 * 10)) / 1000000;
        bool fits = exact <= PTRDIFF_MAX;
        if (HELD(read_variable(variable)).retain != (fits ? (size_t)exact : PH_OPTION_UNSET) ||
            fits != (*complaint == '\0'))
            fail_msg("misread %s", variable);
    }
}

TEST(random_bytes_cost_at_most_one_clean_line) {
    static const char *const starts[] = {"PHALLOC_", "PHALLOC_LIMIT=", "PHALLOC_RETAIN=1",
                                         "PHALLOC_CHECKS=", "PHALLOC_HUGE_PAGES='"};
    unsigned short seed[3] = {4, 5, 6};
    for (int round = 0; round < 20000; round++) {
        char variable[2048] = "";
        char *end = stpcpy(variable, PICK(seed, starts));
        size_t highest = below(seed, 2) == 0 ? '\037' : 255;
        for (size_t left = below(seed, (size_t)1 << below(seed, 11)); left > 0; left--)
            *end++ = (char)(1 + below(seed, highest));

        struct ph_options options = read_variable(variable);
        if (*complaint != '\0') {
            assert_one_clean_line();
            assert_defaults(options);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nothing_set_leaves_the_defaults),
        cmocka_unit_test(each_stated_default_is_the_default),
        cmocka_unit_test(asking_for_a_leak_report_turns_it_on_unless_the_mode_is_chosen),
        cmocka_unit_test(words_are_read_as_typed),
        cmocka_unit_test(sizes_are_read_as_typed),
        cmocka_unit_test(the_collectors_options_are_read_as_typed),
        cmocka_unit_test(barriers_and_their_pace_are_read_as_typed),
        cmocka_unit_test(times_need_a_unit),
        cmocka_unit_test(statistics_go_to_stderr_or_a_path),
        cmocka_unit_test(a_bad_value_is_named_and_changes_nothing),
        cmocka_unit_test(a_misspelt_name_is_reported_with_the_right_ones),
        cmocka_unit_test(a_bad_variable_does_not_hide_the_next),
        cmocka_unit_test(random_sizes_agree_with_wide_arithmetic),
        cmocka_unit_test(random_bytes_cost_at_most_one_clean_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
