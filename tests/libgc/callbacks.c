/* What a program hears of a cycle, and can see or do meanwhile. */
#include "tests/libgc/contract.h"

#include <string.h>

static int starts, unpaired, locked;
static GC_push_other_roots_proc earlier_hook;

static void lock(void) {
    starts += GC_get_heap_size() > 0 && GC_get_total_bytes() > 0;
    unpaired += locked++ != 0;
}

static void unlock(void) {
    unpaired += --locked != 0;
    earlier_hook();
}

TEST(the_start_callback_and_the_root_hook_come_in_pairs) {
    earlier_hook = GC_get_push_other_roots();
    GC_set_start_callback(lock);
    GC_set_push_other_roots(unlock);
    GC_word before = GC_get_gc_no();
    allocate_until_a_cycle();
    GC_gcollect();
    GC_set_start_callback(NULL);
    GC_set_push_other_roots(earlier_hook);
    assert_true(starts >= (int)(GC_get_gc_no() - before));
    assert_int_equal(unpaired + locked, 0);
    assert_int_equal(GC_gc_no, GC_get_gc_no());
}

static int always(void) {
    return 1;
}

TEST(a_stop_function_or_an_assignment_holds_cycles_off) {
    GC_gcollect();
    GC_word before = GC_get_gc_no();
    GC_stop_func usual = GC_get_stop_func();
    GC_set_stop_func(always);
    GC_gcollect();
    GC_set_stop_func(usual);
    GC_dont_gc = 1;
    assert_true(GC_is_disabled());
    allocate_garbage(GC_get_heap_size() + MIB);
    GC_gcollect();
    GC_dont_gc = 0;
    assert_int_equal(GC_get_gc_no(), before);
    allocate_until_a_cycle();
}

static void **watched;
static int marked, enumerated;

static void count_if_watched(void *block, size_t size, void *first) {
    enumerated += size >= 40 && block == *(void **)first;
}

static void *count_marks(void *unused) {
    marked = 0;
    for (int index = 0; index < CROWD; index++)
        marked += GC_is_marked(watched[index]);
    return unused;
}

static void *change_marks(void *unused) {
    GC_enumerate_reachable_objects_inner(count_if_watched, watched);
    GC_clear_mark_bit(watched[0]);
    marked -= GC_is_marked(watched[0]);
    GC_set_mark_bit(watched[0]);
    marked -= !GC_is_marked(watched[0]);
    return unused;
}

TEST(survivors_are_marked_and_enumerated) {
    watched = GC_malloc(CROWD * sizeof *watched);
    fill_watched(watched, 1);
    GC_gcollect();
    GC_call_with_alloc_lock(count_marks, NULL);
    GC_call_with_alloc_lock(change_marks, NULL);
    assert_int_equal(marked, CROWD);
    assert_int_equal(enumerated, 1);
}

static char events[1000];

static void note_event(GC_EventType event) {
    size_t length = strlen(events);
    if (length + 1 < sizeof events)
        events[length] = (char)('a' + event);
    if (event == GC_EVENT_RECLAIM_START)
        count_marks(NULL);
}

TEST(events_come_in_order_and_can_see_the_marks) {
    GC_gcollect();
    void **kept = GC_malloc(CROWD * sizeof *kept);
    watched = new_table();
    GC_disable();
    for (int index = 0; index < CROWD; index++) {
        watched[index] = new_witness();
        kept[index] = index % 2 ? watched[index] : NULL;
    }
    GC_enable();
    GC_set_on_collection_event(note_event);
    GC_gcollect();
    GC_set_on_collection_event(NULL);
    GC_reachable_here(kept);
    assert_true(strncmp(events, "aghb", 4) == 0 && strchr(events, 'c') == strrchr(events, 'c'));
    assert_string_equal(events + strlen(events) - 3, "def");
    assert_true(under_phalloc || strcmp(events, "aghbcijdef") == 0);
    assert_in_range(marked, CROWD / 2, CROWD / 2 + CROWD - MOST);
}

static GC_word announced_size;

static void note_size(GC_word size) {
    announced_size = size;
}

TEST(a_larger_heap_is_announced) {
    GC_set_on_heap_resize(note_size);
    size_t before = GC_get_heap_size();
    assert_true(GC_expand_hp(MIB));
    GC_set_on_heap_resize(NULL);
    assert_true(announced_size > before);
    assert_true(GC_get_obtained_from_os_bytes() >= GC_get_heap_size());
}

static int complaints;

static void complain(void *address) {
    complaints += address != NULL;
}

static void complain_of_two(void *address, void *other) {
    complaints += address != other;
}

TEST(failed_checks_go_to_the_programs_functions) {
    GC_is_visible_print_proc = complain;
    GC_same_obj_print_proc = complain_of_two;
    char *block = GC_malloc(100);
    assert_ptr_equal(GC_is_visible(block + 8), block + 8);
    assert_ptr_equal(GC_is_valid_displacement(block + 3), block + 3);
    GC_same_obj(block + 100, block);
    assert_int_equal(complaints, 0);
    GC_is_visible(block + 1);
    GC_same_obj(GC_malloc(100), block);
    assert_int_equal(complaints, 2);
}

TEST(freed_and_uncollectable_bytes_are_counted) {
    GC_gcollect();
    GC_disable();
    GC_malloc_uncollectable(1000); /* bdwgc does not count the first of a page */
    GC_word before = GC_get_non_gc_bytes();
    void *block = GC_malloc_uncollectable(1000);
    assert_in_range(GC_get_non_gc_bytes() - before, 1000, 1100);
    GC_free(block);
    assert_int_equal(GC_get_non_gc_bytes(), before);
    assert_in_range(GC_get_expl_freed_bytes_since_gc(), 1000, 100000);
    GC_enable();
}

int run_callback_tests(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_start_callback_and_the_root_hook_come_in_pairs),
        cmocka_unit_test(a_stop_function_or_an_assignment_holds_cycles_off),
        cmocka_unit_test(survivors_are_marked_and_enumerated),
        cmocka_unit_test(events_come_in_order_and_can_see_the_marks),
        cmocka_unit_test(a_larger_heap_is_announced),
        cmocka_unit_test(failed_checks_go_to_the_programs_functions),
        cmocka_unit_test(freed_and_uncollectable_bytes_are_counted),
    };
    return cmocka_run_group_tests_name("callbacks", tests, NULL, NULL);
}
