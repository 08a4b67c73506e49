/* How `phalloc compare` shows a figure that some run did not give. */
#include "cli/compare/comparison.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

enum { MIB = 1 << 20 };

static double ones[] = {1, 1, 1}, low[] = {2 * MIB, 4 * MIB}, high[] = {5 * MIB, 7 * MIB},
              partial[] = {MIB, NAN};
static const struct allocator ours = {.name = "phalloc"}, theirs = {.name = "glibc"};
static struct contender contenders[] = {{&ours, {ones, ones, low, partial}, NULL},
                                        {&theirs, {ones, ones, high, low}, NULL}};
static const struct comparison comparison = {
    .command = (char *[]){NULL}, .runs = 3, .memory_runs = 2, .count = 2, .contenders = contenders};

static void json_has_null_and_no_ratio(void **state) {
    (void)state;
    json_t *all = comparison_json(&comparison), *idle = NULL;
    double ratio = 0;
    assert_int_equal(json_unpack(all, "{s[{sn} {s{sf} so}]}", "allocators", "idle_bytes",
                                 "mean_bytes", "phalloc_ratio", &ratio, "idle_bytes", &idle),
                     0);
    assert_true(ratio == 0.5);
    assert_int_equal(json_integer_value(json_object_get(idle, "median")), 3 * MIB);
    assert_null(json_object_get(idle, "phalloc_ratio"));
    json_decref(all);
}

static void the_table_has_a_dash_and_the_reason(void **state) {
    (void)state;
    char text[2048] = "";
    FILE *table = tmpfile();
    const int output = dup(STDOUT_FILENO);
    assert_true(table && fflush(stdout) == 0 && dup2(fileno(table), STDOUT_FILENO) >= 0);
    print_comparison(&comparison);
    assert_true(fflush(stdout) == 0 && dup2(output, STDOUT_FILENO) >= 0);
    assert_true(pread(fileno(table), text, sizeof text - 1, 0) > 0 && fclose(table) == 0);
    assert_non_null(strstr(text, "3.00 MiB      2.00 to 4.00             -                 -\n"));
    assert_non_null(strstr(text, "6.00 MiB      5.00 to 7.00      3.00 MiB      2.00 to 4.00\n"));
    assert_non_null(strstr(text, "50% less, within the noise      -\n"));
    assert_non_null(strstr(text, "never idle"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(json_has_null_and_no_ratio),
        cmocka_unit_test(the_table_has_a_dash_and_the_reason),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
