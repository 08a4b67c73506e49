/* What keeps a block alive, and what happens when nothing does. */
#include "tests/libgc/contract.h"

#include <gc/javaxfc.h>
#include <string.h>

typedef void registrar(void *, GC_finalization_proc, void *, GC_finalization_proc *, void **);

/* Each test has counters of its own, since a straggler may be finalized during a later one. */
static void count(void *block, void *counter) {
    (void)block;
    ++*(int *)counter;
}

static void *new_counted(registrar *enrol, int *counter) {
    void *block = GC_malloc(32);
    enrol(block, count, counter, NULL, NULL);
    return block;
}

static void drop_counted(int *counter) {
    for (int index = 0; index < CROWD; index++)
        new_counted(GC_register_finalizer, counter);
}

TEST(interior_and_end_pointers_keep_blocks) {
    static char *volatile kept[CROWD];
    for (int index = 0; index < CROWD; index++)
        kept[index] = (char *)new_witness() + index % 41;
    collect_and_reuse();
    for (int index = 0; index < CROWD; index++)
        assert_true(is_intact(kept[index] - index % 41));
}

TEST(an_uncollectable_block_needs_no_pointer_and_is_searched) {
    void **table = new_table();
    for (int index = 0; index < CROWD; index++) {
        void **block = table[index] = GC_realloc(GC_malloc_uncollectable(8), 100);
        *block = new_witness();
    }
    collect_and_reuse();
    for (int index = 0; index < CROWD; index++) {
        assert_true(is_intact(*(void **)table[index]));
        GC_free(table[index]);
    }
}

TEST(an_atomic_block_is_searched_only_while_it_is_a_root) {
    static int finalized;
    void **table = GC_realloc(GC_malloc_atomic(8), CROWD * sizeof *table);
    GC_add_roots(table, table + CROWD);
    for (int index = 0; index < CROWD; index++)
        table[index] = new_counted(GC_register_finalizer, &finalized);
    GC_gcollect();
    assert_int_equal(finalized, 0);
    GC_remove_roots(table, table + CROWD);
    GC_gcollect();
    assert_in_range(finalized, MOST, CROWD);
    GC_reachable_here(table);
}

static int always(void) {
    return 1;
}

static int never(void) {
    return 0;
}

TEST(disabling_nests_and_overrides_requests) {
    GC_word before = GC_get_gc_no();
    GC_disable();
    GC_disable();
    GC_enable();
    assert_true(GC_is_disabled());
    GC_gcollect();
    assert_false(GC_try_to_collect(never));
    GC_enable();
    assert_false(GC_is_disabled());
    assert_false(GC_try_to_collect(always));
    assert_int_equal(GC_get_gc_no(), before);
    assert_true(GC_try_to_collect(never));
    assert_int_equal(GC_get_gc_no(), before + 1);
}

TEST(automatic_cycles_can_be_turned_off_alone) {
    GC_set_disable_automatic_collection(1);
    GC_word before = GC_get_gc_no();
    allocate_garbage(GC_get_heap_size() + 32 * MIB);
    assert_int_equal(GC_get_gc_no(), before);
    collect_and_reuse();
    GC_set_disable_automatic_collection(0);
}

TEST(a_finalizer_is_replaced_or_removed) {
    static int first, second;
    GC_finalization_proc old_run;
    void *old_data;
    for (int index = 0; index < 2 * CROWD; index++) {
        void *block = new_counted(GC_register_finalizer, &first);
        GC_register_finalizer_no_order(block, index % 2 ? count : NULL, &second, &old_run,
                                       &old_data);
        assert_true(old_run == count && old_data == &first);
    }
    GC_gcollect();
    assert_int_equal(first, 0);
    assert_in_range(second, MOST, CROWD);

    GC_register_finalizer(&first, count, &first, &old_run, &old_data);
    assert_true(old_run == NULL && old_data == NULL);
}

/* Drops a crowd of pairs, whose inner blocks must be finalized a cycle after their outer ones. */
static void check_inner_waits(registrar *enrol_outer, int *outer, registrar *enrol_inner,
                              int *inner) {
    GC_disable();
    for (int index = 0; index < CROWD; index++) {
        void **block = new_counted(enrol_outer, outer);
        *block = new_counted(enrol_inner, inner);
    }
    GC_enable();
    GC_gcollect();
    assert_in_range(*outer, MOST, CROWD);
    assert_int_equal(*inner, 0);
    GC_gcollect();
    assert_in_range(*inner, MOST, CROWD);
}

TEST(ordered_finalizers_take_a_cycle_each) {
    static int outer, inner;
    check_inner_waits(GC_register_finalizer, &outer, GC_register_finalizer, &inner);
}

/* How many of a crowd of rings, each of one or two blocks, have their first block finalized. */
static int finalized_rings(registrar *enrol, int length) {
    GC_set_warn_proc(GC_ignore_warn_proc); /* bdwgc warns of each ring, in every cycle */
    int *counter = GC_malloc(sizeof *counter);
    for (int index = 0; index < CROWD; index++) {
        void **first = new_counted(enrol, counter);
        void **last = *first = length == 1 ? first : GC_malloc(8);
        *last = first;
    }
    GC_gcollect();
    return *counter;
}

TEST(the_order_decides_which_rings_are_finalized) {
    assert_in_range(finalized_rings(GC_register_finalizer_ignore_self, 1), MOST, CROWD);
    assert_in_range(finalized_rings(GC_register_finalizer_no_order, 2), MOST, CROWD);
    assert_int_equal(finalized_rings(GC_register_finalizer, 1), 0);
    assert_int_equal(finalized_rings(GC_register_finalizer_ignore_self, 2), 0);
}

static int inspected, damaged;

static void inspect(void *block, void *data) {
    inspected++;
    damaged += !is_intact(*(void **)block) || !is_intact(data);
}

static int notices;

static void take_notice(void) {
    notices++;
}

TEST(finalizers_on_demand_wait_with_all_that_they_can_reach) {
    GC_finalize_on_demand = 1;
    GC_set_finalizer_notifier(take_notice);
    for (int index = 0; index < CROWD; index++) {
        void **block = GC_malloc(8);
        *block = new_witness();
        GC_register_finalizer_no_order(block, inspect, new_witness(), NULL, NULL);
    }
    collect_and_reuse();
    collect_and_reuse();
    assert_true(notices > 0);
    assert_int_equal(inspected, 0);
    assert_true(GC_should_invoke_finalizers());
    assert_true(GC_invoke_finalizers() >= MOST);
    assert_false(GC_should_invoke_finalizers());
    assert_in_range(inspected, MOST, CROWD);
    assert_int_equal(damaged, 0);
    GC_set_finalize_on_demand(0);
}

TEST(allocation_alone_runs_finalizers) {
    static int finalized;
    drop_counted(&finalized);
    allocate_until_a_cycle();
    allocate_until_a_cycle();
    assert_in_range(finalized, MOST, CROWD);
}

TEST(a_short_link_goes_before_the_finalizer_and_a_long_one_after) {
    static int finalized;
    static void *volatile kept;
    void **short_links = new_table();
    void **long_links = new_table();
    GC_disable();
    for (int index = 0; index < CROWD; index++) {
        kept = new_counted(GC_register_finalizer, &finalized);
        short_links[index] = long_links[index] = kept;
        assert_int_equal(GC_general_register_disappearing_link(&short_links[index], kept),
                         GC_SUCCESS);
        assert_int_equal(GC_register_long_link(&long_links[index], kept), GC_SUCCESS);
    }
    GC_enable();
    GC_gcollect();
    assert_in_range(cleared(short_links), MOST, CROWD);
    assert_int_equal(cleared(long_links), 0);
    GC_gcollect();
    assert_in_range(cleared(long_links), MOST, CROWD);
    assert_true(short_links[CROWD - 1] == kept && long_links[CROWD - 1] == kept);
}

TEST(links_move_and_are_unregistered) {
    void **from = new_table();
    void **to = new_table();
    void **withdrawn = new_table();
    for (int index = 0; index < CROWD; index++) {
        void *target = from[index] = to[index] = withdrawn[index] = new_witness();
        GC_general_register_disappearing_link(&from[index], target);
        GC_general_register_disappearing_link(&withdrawn[index], target);
        assert_int_equal(GC_general_register_disappearing_link(&from[index], target), GC_DUPLICATE);
        assert_int_equal(GC_move_disappearing_link(&from[index], &withdrawn[index]), GC_DUPLICATE);
        assert_int_equal(GC_move_disappearing_link(&from[index], &from[index]), GC_SUCCESS);
        assert_int_equal(GC_move_long_link(&from[index], &to[index]), GC_NOT_FOUND);
        assert_int_equal(GC_move_disappearing_link(&from[index], &to[index]), GC_SUCCESS);
        assert_int_equal(GC_unregister_disappearing_link(&withdrawn[index]), 1);
        assert_int_equal(GC_unregister_disappearing_link(&withdrawn[index]), 0);
        GC_reachable_here(target);
    }
    GC_gcollect();
    assert_in_range(cleared(to), MOST, CROWD);
    assert_int_equal(cleared(from) + cleared(withdrawn), 0);
}

TEST(a_link_in_a_finalizable_block_breaks_its_ring) {
    static int finalized;
    for (int index = 0; index < CROWD; index++) {
        void **block = new_counted(GC_register_finalizer, &finalized);
        block[1] = block;
        assert_int_equal(GC_register_disappearing_link(&block[1]), GC_SUCCESS);
    }
    GC_gcollect();
    assert_in_range(finalized, MOST, CROWD);
}

TEST(a_link_ends_with_the_block_that_holds_it) {
    static void *volatile target;
    static void *volatile successors[10 * CROWD];
    target = GC_malloc(8);
    for (int index = 0; index < CROWD; index++)
        GC_general_register_disappearing_link(new_witness(), target);
    GC_gcollect();
    for (int index = 0; index < 10 * CROWD; index++)
        successors[index] = new_witness();
    target = NULL;
    GC_gcollect();
    for (int index = 0; index < 10 * CROWD; index++)
        assert_true(is_intact(successors[index]));
}

TEST(a_last_finalizer_waits_for_those_that_can_reach_its_block) {
    static int outer, inner;
    check_inner_waits(GC_register_finalizer_no_order, &outer, GC_register_finalizer_unreachable,
                      &inner);
}

static int awaited;

static void note_awaited(void *block) {
    awaited += GC_base(block) == block;
}

TEST(all_finalizers_can_be_run_and_each_is_announced) {
    static int finalized;
    static void *volatile kept[CROWD];
    GC_set_await_finalize_proc(note_awaited);
    drop_counted(&finalized);
    GC_gcollect();
    GC_set_await_finalize_proc(NULL);
    assert_in_range(finalized, MOST, awaited);
    for (int index = 0; index < CROWD; index++)
        kept[index] = new_counted(GC_register_finalizer, &finalized);
    GC_finalize_all();
    assert_int_equal(finalized, 2 * CROWD);
    assert_non_null(kept[0]);
}

static bool toggles_are_strong;
static int toggles_asked;

static GC_ToggleRefStatus toggle(void *block) {
    toggles_asked += is_intact(block);
    return toggles_are_strong ? GC_TOGGLE_REF_STRONG : GC_TOGGLE_REF_WEAK;
}

TEST(a_toggle_reference_is_as_strong_as_its_callback_says) {
    toggles_are_strong = true;
    GC_set_toggleref_func(toggle);
    void **blocks = GC_malloc(CROWD * sizeof *blocks), **table = fill_watched(blocks, 1);
    for (int index = 0; index < CROWD; index++)
        assert_int_equal(GC_toggleref_add(blocks[index], index % 2), GC_SUCCESS);
    explicit_bzero(blocks, CROWD * sizeof *blocks);
    assert_fate(table, true);
    assert_true(toggles_asked >= 2 * CROWD);
    toggles_are_strong = false;
    assert_fate(table, false);
    toggles_asked = 0;
    GC_gcollect();
    assert_in_range(toggles_asked, 0, CROWD - MOST);
}

int run_lifetime_tests(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(interior_and_end_pointers_keep_blocks),
        cmocka_unit_test(an_uncollectable_block_needs_no_pointer_and_is_searched),
        cmocka_unit_test(an_atomic_block_is_searched_only_while_it_is_a_root),
        cmocka_unit_test(disabling_nests_and_overrides_requests),
        cmocka_unit_test(a_finalizer_is_replaced_or_removed),
        cmocka_unit_test(ordered_finalizers_take_a_cycle_each),
        cmocka_unit_test(finalizers_on_demand_wait_with_all_that_they_can_reach),
        cmocka_unit_test(allocation_alone_runs_finalizers),
        cmocka_unit_test(a_short_link_goes_before_the_finalizer_and_a_long_one_after),
        cmocka_unit_test(links_move_and_are_unregistered),
        cmocka_unit_test(a_link_in_a_finalizable_block_breaks_its_ring),
        cmocka_unit_test(a_link_ends_with_the_block_that_holds_it),
        cmocka_unit_test(automatic_cycles_can_be_turned_off_alone),
        cmocka_unit_test(the_order_decides_which_rings_are_finalized),
        cmocka_unit_test(a_last_finalizer_waits_for_those_that_can_reach_its_block),
        cmocka_unit_test(a_toggle_reference_is_as_strong_as_its_callback_says),
        cmocka_unit_test(all_finalizers_can_be_run_and_each_is_announced),
    };
    return cmocka_run_group_tests_name("lifetimes", tests, NULL, NULL);
}
