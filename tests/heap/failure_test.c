/* Refuses each system call of one story in turn. The model insists on ENOMEM or success. */
#include "tests/heap/support/calls.h"
#include "tests/heap/support/isolate.h"
#include "tests/heap/support/model.h"

static struct model model;

static void allocate_many(size_t size, size_t count, bool zeroed) {
    while (count-- && model_allocate(&model, size, 0, zeroed))
        continue;
}

/* The neighbour is there to make it move. */
static void allocate_and_grow(size_t size, size_t new_size) {
    const size_t index = model.count;
    allocate_many(size, 2, false);
    if (index < model.count)
        model_resize(&model, index, new_size);
}

static void *visit(void *unused) {
    allocate_many(100, 2, false);
    model_free(&model, 0, model.count / 2, 2);
    return unused;
}

/* Reaches every call that the heap makes, and touches little memory. */
static void tell_story(void) {
    allocate_many(4 * PH_KIB, 50, false);
    on_own_thread(visit, NULL);
    ph_heap_trim(0);
    allocate_and_grow(40 * PH_KIB, 600 * PH_KIB);
    allocate_and_grow(PH_MIB, 3 * PH_MIB);
    model_free(&model, 0, model.count, 1);

    allocate_many(2 * PH_MIB, 1, true);
    allocate_many(80 * PH_MIB, 1, true);
    model_allocate(&model, 100, 4 * PH_MIB, false);
    model_free(&model, 0, model.count, -1);
    ph_heap_trim(0);

    const enum ph_huge_pages usual = ph_options.huge_pages;
    ph_options.huge_pages = PH_HUGE_PAGES_ALWAYS;
    allocate_many(9 * PH_MIB, 1, false);
    if (model.count)
        model_resize(&model, 0, PH_MIB);
    ph_options.huge_pages = usual;
}

static void survive(void *unused) {
    (void)unused;
    tell_story();
    model_check(&model);
    kernel_fail(0, 0);

    model.failures = 0;
    allocate_and_grow(100, 30 * PH_KIB);
    allocate_many(PH_MIB, 1, true);
    allocate_many(100 * PH_MIB, 1, false);
    assert_int_equal(model.failures, 0);
    model_finish(&model);
}

static void count_calls(void *calls) {
    tell_story();
    *(size_t *)calls = kernel.calls;
    assert_int_equal(model.failures, 0);
    assert_true(count_heap().remaps && kernel.releases);
}

static void refuse_each_call_in_turn(size_t calls_refused) {
    size_t *calls =
        mmap(NULL, sizeof *calls, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_true(calls != MAP_FAILED && passes_in_child(count_calls, calls));
    for (size_t call = 0; call < *calls; call++) {
        kernel_fail(call, calls_refused);
        if (!passes_in_child(survive, NULL))
            fail_msg("after call %zu of %zu was refused", call, *calls);
    }
}

ISOLATED_TEST(any_one_call_may_fail) {
    refuse_each_call_in_turn(1);
}

ISOLATED_TEST(any_call_and_its_fallback_may_fail_and_unmap_their_destination) {
    kernel.fails_late = true;
    refuse_each_call_in_turn(2);
}

ISOLATED_TEST(every_call_from_any_one_on_may_fail) {
    refuse_each_call_in_turn(SIZE_MAX);
}

ISOLATED_TEST(every_call_from_any_one_on_may_fail_and_unmap_its_destination) {
    kernel.fails_late = true;
    refuse_each_call_in_turn(SIZE_MAX);
}

ISOLATED_TEST(freed_memory_serves_again_while_the_kernel_still_refuses) {
    allocate_many(PH_MIB, 3, false);
    kernel_fail(0, SIZE_MAX);
    allocate_many(PH_MIB, SIZE_MAX, false);
    allocate_many(PH_KIB, SIZE_MAX, false);
    model_free(&model, 0, 2, 1);
    assert_true(model_allocate(&model, PH_MIB, 0, true));
    assert_true(model_allocate(&model, 100, 0, true));
    model_check(&model);
}

ISOLATED_TEST(a_thread_that_cannot_get_a_cache_does_without) {
    allocate_many(100, 1, false);
    kernel_fail(0, SIZE_MAX);
    on_own_thread(visit, NULL);
    assert_int_equal(model.failures, 0);
    model_check(&model);
}
