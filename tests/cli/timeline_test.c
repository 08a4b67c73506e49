#include "cli/compare/timeline.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>

#include <cmocka.h>

/* A sixteenth of a second is exact in binary, and so are the results. */
enum { PER_SECOND = 16, MAX_READINGS = 200 };

struct run {
    struct reading readings[MAX_READINGS];
    size_t count;
};

/* Adds readings of the same memory, while the program uses a share of one processor. */
static void add(struct run *run, size_t count, double bytes, double share) {
    for (; count; count--, run->count++) {
        const struct reading last =
            run->count ? run->readings[run->count - 1] : (struct reading){0};
        run->readings[run->count] = (struct reading){last.seconds + 1.0 / PER_SECOND, bytes,
                                                     last.processor_seconds + share / PER_SECOND};
    }
}

static double idle_of(const struct run *run) {
    return idle_bytes(run->readings, run->count);
}

static void the_mean_is_weighted_by_time(void **state) {
    (void)state;
    const struct reading readings[] = {{1, 10, 0}, {2, 10, 0}, {3, 10, 0}, {4, 90, 0}, {11, 90, 0}};
    assert_true(mean_bytes(readings, 5) == (2 * 10 + 50 + 7 * 90) / 10.0);
    assert_true(isnan(mean_bytes(readings, 4)));
    assert_true(isnan(mean_bytes(NULL, 0)) && isnan(idle_bytes(NULL, 0)));
}

static void idle_memory_is_that_of_the_last_idle_period(void **state) {
    (void)state;
    struct run run = {0};
    add(&run, 40, 100, 0);
    add(&run, 10, 900, 1);
    add(&run, 20, 500, 0);
    add(&run, 10, 300, 0);
    assert_true(idle_of(&run) == 300);
    add(&run, 20, 700, 1);
    assert_true(idle_of(&run) == 300);
}

static void a_reading_during_exit_is_not_idle_memory(void **state) {
    (void)state;
    struct run run = {0};
    add(&run, 20, 300, 0);
    add(&run, 1, 2, 0.1);
    assert_true(idle_of(&run) == 300);
}

static void idle_means_under_a_twentieth_of_a_processor(void **state) {
    (void)state;
    struct run run = {0};
    add(&run, 50, 100, 0.06);
    assert_true(isnan(idle_of(&run)));
    add(&run, 20, 200, 0.04);
    assert_true(idle_of(&run) == 200);
}

static void idle_takes_half_a_second(void **state) {
    (void)state;
    struct run run = {0};
    add(&run, PER_SECOND / 2, 100, 0);
    assert_true(isnan(idle_of(&run)));
    add(&run, 1, 100, 0);
    assert_true(idle_of(&run) == 100);
}

static void time_lost_with_a_process_does_not_hide_work(void **state) {
    (void)state;
    struct run run = {0};
    add(&run, 20, 100, 1);
    add(&run, 1, 100, -7);
    add(&run, 20, 100, 1);
    assert_true(isnan(idle_of(&run)));
}

static void sparse_readings_lengthen_the_period(void **state) {
    (void)state;
    const struct reading readings[] = {{1, 70, 1}, {2, 70, 1}, {3, 70, 1}, {4, 70, 1}, {5, 2, 1}};
    assert_true(idle_bytes(readings, 5) == 70);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_mean_is_weighted_by_time),
        cmocka_unit_test(idle_memory_is_that_of_the_last_idle_period),
        cmocka_unit_test(a_reading_during_exit_is_not_idle_memory),
        cmocka_unit_test(idle_means_under_a_twentieth_of_a_processor),
        cmocka_unit_test(idle_takes_half_a_second),
        cmocka_unit_test(time_lost_with_a_process_does_not_hide_work),
        cmocka_unit_test(sparse_readings_lengthen_the_period),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
