#include "policies/heap/sampling.h"
#include "tests/heap/support/isolate.h"

enum { WINDOW = 1024 };

static uint64_t seed;

/* The bytes that the request is taken to stand for. */
static uint64_t estimate(struct ph_sampling *state, size_t request) {
    return ph_sampling_count(state, request)
               ? ph_weighted(ph_sampling_weigh(state, request, WINDOW, ++seed), request)
               : 0;
}

ISOLATED_TEST(no_size_and_no_place_in_a_rhythm_is_favoured) {
    static const size_t sizes[] = {1, 511, 512, WINDOW, 2 * WINDOW - 1, 1, 2 * WINDOW, 64};
    enum { COUNT = sizeof sizes / sizeof *sizes, ROUNDS = 2000000 };
    struct ph_sampling state = {0};
    uint64_t totals[COUNT] = {0};
    for (size_t round = 0; round < ROUNDS; round++)
        for (size_t index = 0; index < COUNT; index++)
            totals[index] += estimate(&state, sizes[index]);
    for (size_t index = 0; index < COUNT; index++)
        assert_in_range(totals[index] * 100 / ROUNDS / sizes[index], 93, 107);
}

ISOLATED_TEST(a_threads_first_request_is_not_favoured) {
    uint64_t total = 0;
    for (size_t thread = 0; thread < 100000; thread++)
        total += estimate(&(struct ph_sampling){0}, 100);
    assert_in_range(total / 100000, 96, 104);
}

ISOLATED_TEST(the_total_is_right_to_within_a_window) {
    struct ph_sampling state = {0};
    uint64_t total = 0;
    for (size_t count = 1; count < 100000; count++) {
        total += estimate(&state, 64);
        assert_in_range(total + WINDOW, count * 64, count * 64 + 2 * (size_t)WINDOW);
    }
}

ISOLATED_TEST(a_request_that_covers_a_window_stands_for_itself) {
    struct ph_sampling state = {0};
    for (size_t size = 2 * (size_t)WINDOW; size < 4 * (size_t)WINDOW; size++) {
        estimate(&state, 100);
        assert_int_equal(estimate(&state, size), size);
    }
}
