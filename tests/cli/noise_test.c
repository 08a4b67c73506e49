#include "cli/compare/noise.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

enum { RUNS = 10, TRIALS = 20000 };

static void a_spread_has_the_middle_and_the_ends(void **state) {
    (void)state;
    const double values[] = {9, 1, 4, 2};
    const struct spread even = spread_of(values, 4);
    assert_true(even.min == 1 && even.median == 3 && even.max == 9);
    assert_true(spread_of(values, 3).median == 4);
    assert_true(spread_of(values, 1).median == 9);
}

static void few_runs_and_equal_values_tell_nothing(void **state) {
    (void)state;
    const double low[RUNS] = {1, 2, 3, 4, 5, 6}, high[RUNS] = {11, 12, 13, 14, 15, 16};
    assert_false(differ_beyond_noise(low, high, MIN_SIGNIFICANT_RUNS - 1));
    assert_true(differ_beyond_noise(low, high, MIN_SIGNIFICANT_RUNS));
    assert_true(differ_beyond_noise(high, low, MIN_SIGNIFICANT_RUNS));
    assert_false(differ_beyond_noise(low, low, RUNS));
}

/* Like a time: up to a tenth over its true value, and now and then several times that. */
static double noisy(double value) {
    return value * (1 + drand48() / 10) * (drand48() < 0.05 ? 5 : 1);
}

static double share_told_apart(double ratio) {
    srand48(1);
    int told = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        double first[RUNS], second[RUNS];
        for (size_t run = 0; run < RUNS; run++) {
            first[run] = noisy(1);
            second[run] = noisy(ratio);
        }
        told += differ_beyond_noise(first, second, RUNS);
    }
    return (double)told / TRIALS;
}

static void chance_is_seldom_taken_for_a_difference(void **state) {
    (void)state;
    assert_true(share_told_apart(1) < 0.01);
}

static void a_difference_shows_through_outliers(void **state) {
    (void)state;
    assert_true(share_told_apart(1.15) > 0.85);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_spread_has_the_middle_and_the_ends),
        cmocka_unit_test(few_runs_and_equal_values_tell_nothing),
        cmocka_unit_test(chance_is_seldom_taken_for_a_difference),
        cmocka_unit_test(a_difference_shows_through_outliers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
