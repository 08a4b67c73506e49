/* Seeded random calls against an exact model, on each kind of machine and with each option. */
#include "tests/heap/support/calls.h"
#include "tests/heap/support/isolate.h"
#include "tests/heap/support/world.h"

enum { STEPS = 1500, LARGEST = 128 << 20 };

/* Each use has a seed of its own. */
#define WORLD(...)                                                                         \
    ((struct world){                                                                       \
        .model = {.choices.seed = __COUNTER__, .budget = 48 * PH_MIB, .largest = LARGEST}, \
        __VA_ARGS__})

ISOLATED_TEST(model_holds_by_default) {
    world_run(WORLD(), 8 * STEPS);
}

ISOLATED_TEST(model_holds_with_failing_calls_and_obstacles) {
    world_run(WORLD(.hostile = true), 2 * STEPS);
}

ISOLATED_TEST(model_holds_when_calls_fail_late_and_nothing_is_retained) {
    kernel.fails_late = true;
    ph_options.retain = 0;
    world_run(WORLD(.hostile = true), 2 * STEPS);
}

ISOLATED_TEST(model_holds_among_large_blocks) {
    struct world world = WORLD();
    world.model.favours_large = true;
    world_run(world, STEPS);
}

ISOLATED_TEST(model_holds_with_strict_checks) {
    start_strict_checks();
    world_run(WORLD(), STEPS);
}

ISOLATED_TEST(model_holds_under_a_limit) {
    ph_options.limit = 12 * PH_MIB;
    world_run(WORLD(), STEPS);
}

ISOLATED_TEST(model_holds_with_16_kib_pages) {
    kernel.page_size = 16 * PH_KIB;
    ph_options.retain = PH_MIB;
    world_run(WORLD(.hostile = true), STEPS);
}

ISOLATED_TEST(model_holds_with_64_kib_pages) {
    kernel.page_size = 64 * PH_KIB;
    ph_options.retain = PH_MIB;
    world_run(WORLD(.hostile = true), STEPS);
}

ISOLATED_TEST(model_holds_with_39_address_bits) {
    kernel.address_bits = 39;
    world_run(WORLD(), STEPS);
    assert_in_range((uintptr_t)frontier(), 1, (uintptr_t)1 << 39);
}

ISOLATED_TEST(model_holds_on_an_old_kernel) {
    kernel.lacks_populate = kernel.takes_hints_only = true;
    world_run(WORLD(.hostile = true), STEPS);
}

ISOLATED_TEST(model_holds_with_locked_pages) {
    kernel.locks_pages = true;
    ph_options.retain = PH_MIB;
    world_run(WORLD(), STEPS);
}

ISOLATED_TEST(model_holds_when_every_remap_fails_late) {
    kernel.refuses_remap = kernel.fails_late = true;
    world_run(WORLD(), STEPS);
}

ISOLATED_TEST(model_holds_when_huge_pages_are_expensive) {
    kernel.huge_pages_are_expensive = true;
    world_run(WORLD(), STEPS);
}

static void run_in_modes(void *seed) {
    struct world world = WORLD();
    world.model.choices.seed += *(const uint64_t *)seed;
    world_run(world, STEPS / 3);
    assert_int_equal(heap_mappings().bytes_allowing_huge_pages, 0);
    if (ph_options.huge_pages == PH_HUGE_PAGES_NEVER)
        assert_int_equal(kernel.huge_requests, 0);
}

ISOLATED_TEST(model_holds_in_every_huge_page_mode_of_ours_and_the_systems) {
    uint64_t seed = 0;
    for (kernel.huge_pages = 0; kernel.huge_pages < SYSTEM_MODES; kernel.huge_pages++) {
        for (int ours = PH_HUGE_PAGES_AUTO; ours <= PH_HUGE_PAGES_NEVER; ours++, seed++) {
            ph_options.huge_pages = (enum ph_huge_pages)ours;
            if (!passes_in_child(run_in_modes, &seed))
                fail_msg("in our mode %d and the system's mode %d", ours, kernel.huge_pages);
        }
    }
}
