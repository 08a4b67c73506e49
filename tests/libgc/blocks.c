/* Allocation, sizes, statistics and running out of memory. */
#include "tests/libgc/contract.h"

#include <errno.h>
#include <gc/gc_inline.h>
#include <gc/gc_mark.h>
#include <gc/gc_typed.h>
#include <string.h>

static void assert_zero(const char *block, size_t from, size_t size) {
    assert_non_null(block);
    while (from < size && block[from] == 0)
        from++;
    assert_int_equal(from, size);
}

static void *aligned_to_64(size_t size) {
    return GC_memalign(64, size);
}

static void *of_the_normal_kind(size_t size) {
    return GC_generic_malloc(size, GC_I_NORMAL);
}

TEST(blocks_start_zeroed_though_their_memory_was_used) {
    void *(*const allocators[])(size_t) = {GC_malloc, GC_malloc_ignore_off_page, aligned_to_64,
                                           GC_malloc_uncollectable, of_the_normal_kind};
    for (size_t which = 0; which < sizeof allocators / sizeof *allocators; which++) {
        for (size_t size = 0; size < MIB; size = size * 2 + 1) {
            for (int round = 0; round < 4; round++) {
                char *block = allocators[which](size);
                assert_zero(block, 0, size);
                assert_int_equal((uintptr_t)block % 16, 0);
                memset(block, 1, size);
                GC_free(GC_base(block));
            }
        }
    }
    GC_free(NULL);
}

TEST(any_address_in_a_block_gives_its_base_and_size) {
    for (size_t size = 1; size < 4 * MIB; size *= 3) {
        char *block = GC_malloc_atomic(size);
        assert_ptr_equal(GC_base(block), block);
        assert_ptr_equal(GC_base(block + size - 1), block);
        assert_ptr_equal(GC_base(block + size), block);
        assert_in_range(GC_size(block), size, 2 * size + 32);
        assert_true(GC_is_heap_ptr(block + size / 2));
    }
    int local;
    assert_null(GC_base(&local));
    assert_null(GC_base(NULL));
    assert_false(GC_is_heap_ptr(&local));
}

static void grow_and_free(char *block) {
    for (size_t size = 10; size < MIB; size = size * 3 / 2) {
        GC_free(memset(GC_malloc_uncollectable(size * 3 / 2), 1, size * 3 / 2));
        memset(block, 7, size);
        block = GC_realloc(block, size * 3 / 2);
        assert_true(block[0] == 7 && block[size - 1] == 7);
        assert_zero(block, size, size * 3 / 2);
    }
    assert_null(GC_realloc(block, 0));
}

TEST(realloc_keeps_the_contents_and_zeroes_the_rest) {
    grow_and_free(GC_realloc(NULL, 10));
    grow_and_free(GC_malloc_uncollectable(10));
    assert_non_null(GC_realloc(NULL, 0));
}

TEST(alignment_is_honoured_or_refused) {
    void *block = NULL;
    for (size_t alignment = sizeof block; alignment <= 4096; alignment *= 2) {
        assert_int_equal(GC_posix_memalign(&block, alignment, 100), 0);
        assert_int_equal((uintptr_t)block % alignment, 0);
    }
    assert_int_equal(GC_posix_memalign(&block, 24, 1), EINVAL);
    assert_int_equal(GC_posix_memalign(&block, 2, 1), EINVAL);
}

TEST(strings_are_copied) {
    assert_string_equal(GC_strdup("words"), "words");
    assert_null(GC_strdup(NULL));
    assert_string_equal(GC_strndup("words", 4), "word");
    assert_string_equal(GC_strndup("words", SIZE_MAX), "words");
}

TEST(a_batch_is_a_list_of_zeroed_blocks_that_survives_a_cycle) {
    for (size_t size = 1; size < 10000; size *= 5) {
        void *list = GC_malloc_many(size);
        size_t count = 0;
        for (void *each = list; each != NULL; each = GC_NEXT(each))
            count++;
        assert_true(count > 0);
        collect_and_reuse();
        for (char *each = list; each != NULL; each = GC_NEXT(each), count--) {
            assert_true(GC_size(each) >= size);
            assert_zero(each, sizeof list, size < sizeof list ? sizeof list : size);
        }
        assert_int_equal(count, 0);
    }
}

TEST(typed_blocks_keep_what_their_pointers_lead_to) {
    GC_word second_word = 2;
    GC_descr descriptor = GC_make_descriptor(&second_word, 2);
    void *(*pairs)[2] = GC_calloc_explicitly_typed(CROWD, sizeof *pairs, descriptor);
    for (int index = 0; index < CROWD; index++) {
        void **pair = pairs[index][1] = GC_malloc_explicitly_typed(sizeof *pairs, descriptor);
        pair[1] = new_witness();
    }
    collect_and_reuse();
    for (int index = 0; index < CROWD; index++)
        assert_true(is_intact(((void **)pairs[index][1])[1]));
}

static int warnings;

static void count_warning(char *format, GC_word argument) {
    (void)argument;
    warnings += strstr(format, "GC Warning: ") == format;
}

TEST(debug_calls_allocate_too) {
    GC_warn_proc usual = GC_get_warn_proc();
    GC_set_warn_proc(count_warning);
    warnings = 0;
    char *block = GC_debug_malloc(20, GC_EXTRAS);
    assert_zero(block, 0, 20);
    block[0] = 7;
    block = GC_debug_realloc(block, 5000, GC_EXTRAS);
    assert_int_equal(block[0], 7);
    assert_string_equal(GC_debug_strdup("words", GC_EXTRAS), "words");

    void *cursor = block;
    assert_ptr_equal(GC_post_incr(&cursor, 5000), block);
    assert_ptr_equal(GC_pre_incr(&cursor, -1), block + 4999);
    GC_debug_free(block);
    GC_set_warn_proc(usual);
    assert_int_equal(warnings, under_phalloc); /* once, that there are no guards */
}

static size_t refused_size;
static char *reserve;

static void *give_reserve(size_t size) {
    refused_size = size;
    return reserve;
}

TEST(past_the_largest_heap_the_handler_gives_the_result) {
    GC_warn_proc usual_warning = GC_get_warn_proc();
    GC_oom_func usual = GC_get_oom_fn();
    GC_set_warn_proc(count_warning);
    warnings = 0;
    size_t too_much = GC_get_heap_size() + GC_get_unmapped_bytes() + 256 * MIB;
    GC_set_max_heap_size(too_much / 2 + GC_get_heap_size() / 2);

    char *witness = new_witness();
    assert_null(GC_malloc(too_much));
    assert_null(GC_realloc(witness, too_much));
    assert_true(is_intact(witness));
    assert_false(GC_expand_hp(too_much));
    assert_true(warnings > 0);

    reserve = GC_malloc(1);
    GC_set_oom_fn(give_reserve);
    assert_true(GC_oom_fn == give_reserve);
    assert_ptr_equal(GC_malloc_atomic(too_much), reserve);
    assert_int_equal(refused_size, too_much);
    GC_oom_fn = usual;
    assert_null(GC_malloc_uncollectable(too_much));

    GC_set_max_heap_size(0);
    GC_set_warn_proc(usual_warning);
}

TEST(statistics_follow_allocation) {
    GC_gcollect();
    size_t total = GC_get_total_bytes();
    GC_disable();
    void *block = GC_malloc_atomic(8 * MIB);
    GC_enable();
    GC_word heap, unused, recent, later_total;
    GC_get_heap_usage_safe(&heap, &unused, NULL, &recent, &later_total);
    assert_int_equal(heap, GC_get_heap_size());
    assert_true(heap >= unused + 7 * MIB);
    assert_in_range(recent, 7 * MIB, 9 * MIB);
    assert_true(later_total > total || under_phalloc);
    GC_free(block);
    assert_true(GC_get_total_bytes() >= later_total);

    total = GC_get_total_bytes();
    allocate_garbage(64 * MIB);
    assert_in_range(GC_get_total_bytes() - total, 32 * MIB, 80 * MIB);

    struct {
        struct GC_prof_stats_s known;
        GC_word from_a_later_version;
    } profile;
    assert_true(GC_get_prof_stats(&profile.known, sizeof profile) <= sizeof profile.known);
    assert_int_equal(profile.known.gc_no, GC_get_gc_no());
    assert_int_equal(profile.from_a_later_version, (GC_word)-1);
}

TEST(the_heap_expands_on_request) {
    size_t before = GC_get_heap_size();
    assert_true(GC_expand_hp(MIB));
    assert_true(GC_get_heap_size() >= before + MIB);
}

/* The program has its own copy of each variable that it names. */
TEST(variables_and_their_functions_agree) {
    assert_true(GC_is_init_called());
    assert_int_equal(GC_get_version() >> 16, 8);
    assert_int_equal(GC_free_space_divisor, 3);
    assert_int_equal(GC_all_interior_pointers, 1);
    GC_set_free_space_divisor(4);
    assert_int_equal(GC_free_space_divisor, 4);
    GC_set_free_space_divisor(3);
    GC_full_freq = 5;
    assert_int_equal(GC_get_full_freq(), 5);
}

int run_block_tests(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(blocks_start_zeroed_though_their_memory_was_used),
        cmocka_unit_test(any_address_in_a_block_gives_its_base_and_size),
        cmocka_unit_test(realloc_keeps_the_contents_and_zeroes_the_rest),
        cmocka_unit_test(alignment_is_honoured_or_refused),
        cmocka_unit_test(strings_are_copied),
        cmocka_unit_test(a_batch_is_a_list_of_zeroed_blocks_that_survives_a_cycle),
        cmocka_unit_test(typed_blocks_keep_what_their_pointers_lead_to),
        cmocka_unit_test(debug_calls_allocate_too),
        cmocka_unit_test(past_the_largest_heap_the_handler_gives_the_result),
        cmocka_unit_test(statistics_follow_allocation),
        cmocka_unit_test(the_heap_expands_on_request),
        cmocka_unit_test(variables_and_their_functions_agree),
    };
    return cmocka_run_group_tests_name("blocks", tests, NULL, NULL);
}
