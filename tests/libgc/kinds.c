/* Descriptors, new kinds, mark procedures, inline allocation and disclaim procedures. */
#include "tests/libgc/contract.h"

#include <gc/gc_disclaim.h>
#include <gc/gc_gcj.h>
#include <gc/gc_inline.h>
#include <gc/gc_typed.h>
#include <stdlib.h>
#include <string.h>

enum { WORD = sizeof(void *), WORDS = 200, ENVIRONMENT = 7 };

static const GC_word second_word_only = (GC_word)1 << 62 | GC_DS_BITMAP;

static int new_kind(GC_word descriptor, int adds_size) {
    return (int)GC_new_kind(GC_new_free_list(), descriptor, adds_size, 1);
}

/* Asserts what becomes of a crowd that is held only in one word of blocks from `allocate`. */
static void assert_traced(void *(*allocate)(void), size_t word, bool is_traced) {
    void ***holders = GC_malloc(CROWD * WORD), **blocks = GC_malloc(CROWD * WORD);
    void **table = fill_watched(blocks, 1);
    for (int index = 0; index < CROWD; index++)
        (holders[index] = allocate())[word] = blocks[index];
    explicit_bzero(blocks, CROWD * WORD);
    assert_fate(table, is_traced || traces_malloc);
    GC_reachable_here(holders);
}

static GC_descr descriptor;
static int kind;

static void *of_descriptor(void) {
    return GC_malloc_explicitly_typed(WORDS * WORD, descriptor);
}

static void *of_kind(void) {
    return GC_generic_malloc(4 * WORD, kind);
}

TEST(a_typed_block_is_searched_exactly) {
    for (size_t length = 3; length < WORDS; length *= 7) {
        GC_word bitmap[WORDS / GC_WORDSZ + 1] = {0};
        GC_set_bit(bitmap, length - 1);
        descriptor = GC_make_descriptor(bitmap, length);
        assert_traced(of_descriptor, length - 1, true);
        assert_traced(of_descriptor, length - 2, false);
        assert_traced(of_descriptor, length, false);
    }
}

TEST(a_typed_array_repeats_its_descriptor) {
    const size_t words = 50; /* so that the array is a large block */
    void **array =
        GC_calloc_explicitly_typed(CROWD, words * WORD, GC_make_descriptor(&(GC_word){2}, 2));
    assert_fate(fill_watched(array + 1, words), true);
    assert_fate(fill_watched(array, words), traces_malloc);
    GC_reachable_here(array);
}

static void *resized(void) {
    return GC_realloc(of_kind(), WORDS * WORD);
}

static void *with_own_descriptor(void) {
    GC_word *block = of_kind();
    block[3] = second_word_only;
    return block;
}

TEST(a_new_kind_is_searched_by_its_descriptor) {
    const GC_word descriptors[] = {second_word_only, 2 * WORD, 3 * WORD | GC_DS_PER_OBJECT};
    for (size_t index = 0; index < 3; index++) {
        kind = new_kind(descriptors[index], 0);
        assert_traced(with_own_descriptor, 1, true);
        assert_traced(with_own_descriptor, 2, false);
    }
}

TEST(a_block_keeps_and_tells_its_kind) {
    kind = new_kind(GC_DS_LENGTH, 1);
    assert_traced(resized, WORDS - 1, true);
    const int kinds[] = {GC_I_PTRFREE, GC_I_NORMAL, 2, 3, kind};
    for (size_t index = 0; index < 5; index++) {
        size_t size;
        void *block = GC_realloc(GC_generic_or_special_malloc(10, kinds[index]), 5000);
        assert_int_equal(GC_get_kind_and_size(block, &size), kinds[index]);
        assert_int_equal(size, GC_size(block));
        GC_free(block);
    }
    assert_int_equal(GC_get_size_map_at(40), GC_size(GC_malloc(40)));
}

/* A block's second word leads to memory that no cycle searches, and its third is a count. */
static struct GC_ms_entry *mark_outside(GC_word *block, struct GC_ms_entry *top,
                                        struct GC_ms_entry *limit, GC_word environment) {
    void **outside = (void **)block[1];
    for (size_t index = 0; environment == ENVIRONMENT && outside != NULL && index < block[2];
         index++)
        top = GC_MARK_AND_PUSH(outside[index], top, limit, NULL);
    return top;
}

static void **new_holder(size_t count) {
    static int holder_kind;
    if (holder_kind == 0)
        holder_kind = new_kind(GC_MAKE_PROC(GC_new_proc(mark_outside), ENVIRONMENT), 0);
    void **holder = GC_generic_malloc(3 * WORD, holder_kind);
    holder[1] = calloc(count, WORD);
    holder[2] = (void *)count;
    return holder;
}

TEST(a_mark_procedure_is_asked_anew_in_every_cycle) {
    void **volatile holder = new_holder(CROWD);
    GC_gcollect();
    void **table = fill_watched(holder[1], 1);
    allocate_until_a_cycle();
    allocate_until_a_cycle();
    assert_fate(table, true);
    holder[1] = NULL;
    if (!searches_everywhere)
        assert_fate(table, false);
}

/* Each holder leads to the next only through its procedure. */
TEST(a_long_chain_of_mark_procedures_survives) {
    void **volatile first = NULL;
    for (int index = 0; index < 20 * CROWD; index++) {
        void **holder = new_holder(2), **outside = holder[1];
        outside[0] = first;
        outside[1] = new_witness();
        first = holder;
    }
    allocate_until_a_cycle();
    allocate_until_a_cycle();
    int intact = 0;
    for (void **holder = first; holder != NULL; holder = ((void **)holder[1])[0])
        intact += is_intact(((void **)holder[1])[1]);
    assert_int_equal(intact, 20 * CROWD);
    first = NULL;
}

static int inspected, damaged;

static void inspect(void *block, void *unused) {
    (void)unused;
    inspected++;
    damaged += !is_intact(*((void ***)block)[1]);
    ((void **)block)[1] = NULL;
}

TEST(a_mark_procedure_keeps_what_a_finalizer_needs) {
    GC_set_finalize_on_demand(1);
    for (int index = 0; index < CROWD; index++) {
        void **holder = new_holder(1);
        *(void **)holder[1] = new_witness();
        GC_register_finalizer_no_order(holder, inspect, NULL, NULL, NULL);
    }
    allocate_until_a_cycle();
    collect_and_reuse();
    collect_and_reuse();
    GC_invoke_finalizers();
    GC_set_finalize_on_demand(0);
    assert_in_range(inspected, MOST, CROWD);
    assert_int_equal(damaged, 0);
}

static void *with_virtual_table(void) {
    static GC_word table[2];
    table[1] = second_word_only;
    return GC_gcj_malloc(4 * WORD, table);
}

TEST(a_gcj_block_is_searched_by_its_virtual_table) {
    GC_init_gcj_malloc(GC_GCJ_RESERVED_MARK_PROC_INDEX, (void *)mark_outside);
    assert_traced(with_virtual_table, 1, true);
    assert_traced(with_virtual_table, 2, false);
    assert_int_equal(GC_get_kind_and_size(with_virtual_table(), NULL), GC_gcj_kind);
}

TEST(inline_allocation_builds_a_list) {
    static void *lists[GC_TINY_FREELISTS];
    void **head = NULL;
    for (int index = 0; index < CROWD; index++) {
        void **cell;
        GC_MALLOC_WORDS(cell, 4, lists);
        cell[0] = new_witness();
        cell[1] = head;
        head = cell;
        if (index % 300 == 0)
            collect_and_reuse();
    }
    int count = 0;
    for (; head != NULL; head = head[1])
        count += is_intact(head[0]);
    assert_int_equal(count, CROWD);

    GC_disable();
    void *batch;
    GC_generic_malloc_many(32, GC_I_PTRFREE, &batch);
    assert_non_null(batch);
    for (; batch != NULL; batch = GC_NEXT(batch))
        assert_int_equal(GC_get_kind_and_size(batch, NULL), GC_I_PTRFREE);
    GC_enable();
}

static bool refuses;
static int disclaimed, refused, finalized;

static int disclaim(void *block) {
    void **words = block;
    if (words[1] == NULL)
        return 0; /* bdwgc asks about free blocks too */
    damaged += !is_intact(words[1]) || GC_is_marked(block);
    if (refuses)
        return ++refused;
    disclaimed++;
    words[1] = NULL;
    return 0;
}

static void count(void *block, void *counter) {
    (void)block;
    ++*(int *)counter;
}

/* bdwgc asks as it sweeps, which may be at the start of the next cycle. */
TEST(a_disclaim_procedure_has_the_last_word) {
    kind = new_kind(GC_DS_LENGTH, 1);
    GC_register_disclaim_proc(kind, disclaim, 1);
    refuses = true;
    for (int index = 0; index < CROWD; index++) {
        void **block = of_kind();
        block[0] = (void *)1; /* or bdwgc would take it for a free block */
        block[1] = new_witness();
        GC_register_finalizer_no_order(block, count, &finalized, NULL, NULL);
    }
    for (int round = 0; round < 3; round++)
        collect_and_reuse();
    assert_in_range(finalized, MOST, CROWD);
    assert_true(refused >= MOST && disclaimed == 0);
    refuses = false;
    collect_and_reuse();
    collect_and_reuse();
    assert_in_range(disclaimed, MOST, CROWD);
    assert_int_equal(damaged, 0);
}

static void count_intact(void *block, void *counter) {
    *(int *)counter += is_intact(*(void **)block);
}

TEST(a_finalized_block_runs_its_closure) {
    static int intact;
    static const struct GC_finalizer_closure closure = {count_intact, &intact};
    GC_init_finalized_malloc();
    for (int index = 0; index < CROWD; index++) {
        void *witness = new_witness();
        *(void **)GC_finalized_malloc(WORD, &closure) = witness;
    }
    collect_and_reuse();
    collect_and_reuse();
    assert_in_range(intact, MOST, CROWD);
}

int run_kind_tests(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_typed_block_is_searched_exactly),
        cmocka_unit_test(a_typed_array_repeats_its_descriptor),
        cmocka_unit_test(a_new_kind_is_searched_by_its_descriptor),
        cmocka_unit_test(a_block_keeps_and_tells_its_kind),
        cmocka_unit_test(a_mark_procedure_is_asked_anew_in_every_cycle),
        cmocka_unit_test(a_long_chain_of_mark_procedures_survives),
        cmocka_unit_test(a_mark_procedure_keeps_what_a_finalizer_needs),
        cmocka_unit_test(a_gcj_block_is_searched_by_its_virtual_table),
        cmocka_unit_test(inline_allocation_builds_a_list),
        cmocka_unit_test(a_disclaim_procedure_has_the_last_word),
        cmocka_unit_test(a_finalized_block_runs_its_closure),
    };
    return cmocka_run_group_tests_name("kinds", tests, NULL, NULL);
}
