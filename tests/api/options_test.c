/* Getting and setting options while the program runs. */
#include "lib/base/options.h"
#include "tests/api/support.h"

#include <stdio.h>

static const char *get(const char *name) {
    static char value[64];
    const long length = phalloc_option_get(name, value, sizeof value);
    assert_int_equal(length, strlen(value));
    return value;
}

static void set(const char *name, const char *value) {
    assert_int_equal(phalloc_option_set(name, value), 0);
}

static void check_row(const char *name, bool is_live, const char *fallback) {
    if (!getenv(name))
        assert_string_equal(get(name), fallback);
    ASSERT_FAILS(phalloc_option_set(name, "-1?"), is_live ? EINVAL : EPERM);
    assert_int_equal(phalloc_option_set(name, fallback), is_live ? 0 : -1);
}

TEST(every_option_can_be_read_and_the_live_ones_set) {
#define CHECK(variable, field, change, forms, fallback, meaning) \
    check_row(#variable, PH_OPTION_##change, fallback);
    PH_OPTIONS(CHECK)
#undef CHECK
}

TEST(a_value_outlives_the_environment) {
    char *variable = getenv("PHALLOC_LEAKS");
    if (variable)
        *variable = 'x';
    assert_string_equal(get("PHALLOC_LEAKS"), "off");
}

TEST(a_value_is_cut_short_to_fit) {
    char value[4] = "???";
    set("PHALLOC_RETAIN", " '1.5 GiB' ");
    assert_int_equal(phalloc_option_get("PHALLOC_RETAIN", NULL, 0), strlen("1.5 GiB"));
    assert_int_equal(phalloc_option_get("PHALLOC_RETAIN", value, 3), strlen("1.5 GiB"));
    assert_memory_equal(value, "1.\0", sizeof value);
    set("PHALLOC_RETAIN", "");
    assert_string_equal(get("PHALLOC_RETAIN"), "auto");
}

TEST(a_refusal_names_its_cause_and_changes_nothing) {
    set("PHALLOC_HUGE_PAGES", "never");
    ASSERT_FAILS(phalloc_option_set("PHALLOC_HUGE_PAGES", "may\nbe"), EINVAL);
    assert_string_equal(phalloc_last_error(),
                        "cannot set PHALLOC_HUGE_PAGES=may\\x0abe: expected auto, always or never");
    assert_string_equal(get("PHALLOC_HUGE_PAGES"), "never");
    ASSERT_FAILS(phalloc_option_set("PHALLOC_GC", "on"), EPERM);
    assert_string_equal(phalloc_last_error(),
                        "cannot set PHALLOC_GC=on: it is fixed when the program starts");
    ASSERT_FAILS(phalloc_option_get("retain", NULL, 0), ENOENT);
    assert_non_null(strstr(phalloc_last_error(), "cannot get retain: there is no such option"));
    ASSERT_FAILS(phalloc_option_get(NULL, NULL, 0), EINVAL);
    ASSERT_FAILS(phalloc_option_get("PHALLOC_GC", NULL, 1), EINVAL);
    ASSERT_FAILS(phalloc_option_set("PHALLOC_RETAIN", NULL), EINVAL);

    static char junk[10000];
    memset(junk, '\1', sizeof junk - 1);
    ASSERT_FAILS(phalloc_option_set(junk, junk), ENOENT);
    assert_non_null(strstr(phalloc_last_error(), "lists them"));
    memset(junk, '0', sizeof junk - 1);
    ASSERT_FAILS(phalloc_option_set("PHALLOC_RETAIN", junk), EINVAL);
}

TEST(a_limit_comes_and_goes) {
    set("PHALLOC_LIMIT", "16M");
    assert_null(malloc(32 * MIB));
    set("PHALLOC_LIMIT", "off");
    void *block = malloc(32 * MIB);
    assert_non_null(block);
    free(block);
}

TEST(a_smaller_retain_bound_holds_at_once) {
    for (int round = 0; round < 100; round++)
        free(memset(malloc(4 * MIB), 1, 4 * MIB));
    assert_true(counter("heap.retained_bytes") >= 4 * MIB);
    set("PHALLOC_RETAIN", "0");
    assert_true(counter("heap.retained_bytes") < MIB);
    set("PHALLOC_RETAIN", "auto");
}

static uint64_t cycles_in_making_garbage(void) {
    const uint64_t before = counter("gc.cycles");
    for (size_t total = 0; total < 64 * MIB; total += 1000)
        assert_non_null(phalloc_gc_malloc(1000));
    return counter("gc.cycles") - before;
}

TEST(the_collector_follows_its_options_and_they_its_settings) {
    set("PHALLOC_GC_MIN", "1G");
    assert_int_equal(cycles_in_making_garbage(), 0);
    set("PHALLOC_GC_MIN", "1M");
    set("PHALLOC_GC_GROWTH", "50");
    assert_true(cycles_in_making_garbage() > 0);

    phalloc_gc_settings settings;
    phalloc_gc_get_settings(&settings);
    assert_true(settings.min_bytes == MIB && settings.growth_percent == 50);
    settings.growth_percent = 300;
    phalloc_gc_set_settings(&settings);
    assert_string_equal(get("PHALLOC_GC_GROWTH"), "300%");
    assert_string_equal(get("PHALLOC_GC_MIN"), "1048576");
}

TEST(live_data_survives_changes_in_mid_cycle) {
    static const char *const changes[][2] = {
        {"PHALLOC_GC_GENERATIONS", "on"},  {"PHALLOC_GC_PAUSE", "50us"},
        {"PHALLOC_HUGE_PAGES", "always"},  {"PHALLOC_GC_UTILIZATION", "90%"},
        {"PHALLOC_GC_GENERATIONS", "off"}, {"PHALLOC_LIMIT", "1G"},
        {"PHALLOC_GC_PAUSE", "200us"},     {"PHALLOC_GC_UTILIZATION", "10%"},
        {"PHALLOC_HUGE_PAGES", "never"},   {"PHALLOC_LIMIT", "off"},
    };
    enum { STEPS = 1000000, STEPS_PER_CHANGE = 7000, STEPS_PER_NODE = 10 };
    struct node {
        struct node *next;
        size_t step;
    } *list = NULL;
    set("PHALLOC_GC_MIN", "1M");
    set("PHALLOC_GC_GROWTH", "50%");
    const uint64_t cycles = counter("gc.cycles");
    for (size_t step = 1; step <= STEPS; step++) {
        struct node *node = phalloc_gc_malloc(sizeof *node);
        *node = (struct node){list, step};
        list = step % STEPS_PER_NODE ? list : node;
        const size_t change = step / STEPS_PER_CHANGE % (sizeof changes / sizeof *changes);
        if (step % STEPS_PER_CHANGE == 0)
            set(changes[change][0], changes[change][1]);
    }
    assert_true(counter("gc.cycles") > cycles + 2);
    for (size_t step = STEPS; step; step -= STEPS_PER_NODE, list = list->next)
        assert_int_equal(list->step, step);
}

int main(__attribute__((unused)) int count, char **arguments) {
    if (!getenv("PHALLOC_LEAKS"))
        return execve(*arguments, arguments, (char *[]){"PHALLOC_LEAKS=off", NULL});
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_option_can_be_read_and_the_live_ones_set),
        cmocka_unit_test(a_value_outlives_the_environment),
        cmocka_unit_test(a_value_is_cut_short_to_fit),
        cmocka_unit_test(a_refusal_names_its_cause_and_changes_nothing),
        cmocka_unit_test(a_limit_comes_and_goes),
        cmocka_unit_test(a_smaller_retain_bound_holds_at_once),
        cmocka_unit_test(the_collector_follows_its_options_and_they_its_settings),
        cmocka_unit_test(live_data_survives_changes_in_mid_cycle),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
