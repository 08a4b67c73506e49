/* The calls for types, one promise at a time. Most are tested under PHALLOC_GC_TEST=move. */
#include "lib/api/phalloc.h"

#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

/* Two registers of a waiting thread can add up to the address of a cell, and so pin it. */
enum { CELLS = 1000, MAX_STRAY_PINS = 10 };

struct cell {
    struct cell *next;
    size_t value;
};

static const size_t first[] = {0};
static const phalloc_gc_type *cell_type, *vector_type;

static struct {
    struct cell **cells, *conservative;
    phalloc_weak *weak;
} roots;

/* Where each cell was, inverted. */
static uintptr_t places[CELLS];

/* Runs code in a thread of its own, so that it leaves no address on a stack or in a register. */
static void apart(void *(*run)(void *)) {
    enum { STACK_SIZE = 1 << 20 };
    void *stack =
        mmap(NULL, STACK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pthread_attr_t attributes;
    pthread_t thread;
    assert_true(stack != MAP_FAILED && pthread_attr_init(&attributes) == 0);
    assert_int_equal(pthread_attr_setstack(&attributes, stack, STACK_SIZE), 0);
    assert_int_equal(pthread_create(&thread, &attributes, run, NULL), 0);
    assert_int_equal(pthread_join(thread, NULL), 0);
    munmap(stack, STACK_SIZE);
}

static void *collect_here(void *unused) {
    assert_int_equal(phalloc_gc_collect(), 0);
    return unused;
}

static void collect(void) {
    apart(collect_here);
}

static void collect_between(void *(*before)(void *), void *(*after)(void *)) {
    apart(before);
    collect();
    apart(after);
}

static void *make_cells(void *unused) {
    roots.cells = phalloc_gc_new(vector_type, CELLS);
    for (size_t index = 0; index < CELLS; index++) {
        struct cell *cell = roots.cells[index] = phalloc_gc_new(cell_type, 0);
        *cell = (struct cell){index % 2 ? cell : index ? roots.cells[index - 1] : NULL, index};
        places[index] = ~(uintptr_t)cell;
    }
    return unused;
}

static bool has_moved(size_t index) {
    return (uintptr_t)roots.cells[index] != ~places[index];
}

static size_t count_moved(void) {
    size_t count = 0;
    for (size_t index = 0; index < CELLS; index++) {
        const struct cell *cell = roots.cells[index];
        assert_int_equal(cell->value, index);
        assert_ptr_equal(cell->next, index % 2 ? cell : index ? roots.cells[index - 1] : NULL);
        count += has_moved(index);
    }
    return count;
}

static void *check_all_moved(void *unused) {
    assert_in_range(count_moved(), CELLS - MAX_STRAY_PINS, CELLS);
    assert_int_equal(*(unsigned char *)~places[0], 0xdb);
    return unused;
}

static void blocks_move_and_their_old_places_are_poisoned(void **state) {
    (void)state;
    collect_between(make_cells, check_all_moved);
}

static void *hold_two(void *unused) {
    make_cells(NULL);
    roots.conservative = (struct cell *)&roots.cells[10]->value;
    assert_int_equal(phalloc_gc_pin(roots.cells[20]), 0);
    assert_int_equal(phalloc_gc_pin(&roots.cells[20]->value), 0);
    assert_int_equal(phalloc_gc_unpin(roots.cells[20]), 0);
    return unused;
}

static void *release_two(void *unused) {
    assert_in_range(count_moved(), CELLS - 2 - MAX_STRAY_PINS, CELLS - 2);
    assert_false(has_moved(10) || has_moved(20));
    roots.conservative = NULL;
    assert_int_equal(phalloc_gc_unpin(roots.cells[20]), 0);
    assert_true(phalloc_gc_unpin(roots.cells[20]) == -1 && errno == EINVAL);
    assert_true(phalloc_gc_pin(&roots) == -1 && errno == EINVAL);
    return unused;
}

static void *check_two_moved(void *unused) {
    assert_true(count_moved() && has_moved(10) && has_moved(20));
    return unused;
}

static void a_conservative_reference_or_a_pin_holds_just_its_block(void **state) {
    (void)state;
    apart(hold_two);
    collect();
    collect_between(release_two, check_two_moved);
}

static uint32_t hashes[CELLS];
static size_t finalized;

static void finalize(void *block, void *data) {
    finalized += ((struct cell *)block)->value == 1 && ((struct cell *)data)->value == 3;
}

static void *watch_cells(void *unused) {
    make_cells(NULL);
    for (size_t index = 0; index < CELLS; index++)
        hashes[index] = phalloc_gc_hash(roots.cells[index]);
    assert_int_not_equal(hashes[0], hashes[1]);
    assert_non_null(roots.weak = phalloc_weak_new(roots.cells[5]));
    const phalloc_finalizer finalizer = {finalize, roots.cells[3], PHALLOC_FINALIZE_ANY_ORDER};
    assert_int_equal(phalloc_gc_set_finalizer(roots.cells[1], &finalizer, NULL), 0);
    return unused;
}

static void *check_and_drop_cells(void *unused) {
    assert_true(count_moved() && has_moved(1) && has_moved(5));
    for (size_t index = 0; index < CELLS; index++)
        assert_int_equal(phalloc_gc_hash(roots.cells[index]), hashes[index]);
    assert_ptr_equal(phalloc_weak_get(roots.weak), roots.cells[5]);
    assert_int_equal(finalized, 0);
    roots.cells = NULL;
    return unused;
}

static void *check_cells_gone(void *unused) {
    assert_null(phalloc_weak_get(roots.weak));
    assert_int_equal(finalized, 1);
    return unused;
}

static void hashes_weak_references_and_finalizers_survive_moves(void **state) {
    (void)state;
    apart(watch_cells);
    collect();
    collect();
    apart(check_and_drop_cells);
    collect();
    apart(check_cells_gone);
}

static void a_forked_child_moves_its_own_blocks(void **state) {
    (void)state;
    apart(make_cells);
    const pid_t child = fork();
    if (!child) {
        collect();
        apart(check_all_moved);
        _exit(0);
    }
    int status;
    assert_true(waitpid(child, &status, 0) == child && status == 0);
    collect();
    apart(check_all_moved);
}

enum { COMPARED_BYTES = 200000 };
static atomic_bool is_comparing;

static void *make_equal_blocks(void *unused) {
    roots.cells = phalloc_gc_new(vector_type, 2);
    for (size_t index = 0; index < 2; index++)
        roots.cells[index] = phalloc_gc_new(vector_type, COMPARED_BYTES / sizeof(void *));
    return unused;
}

static void *compare_blocks(void *unused) {
    while (is_comparing)
        assert_int_equal(memcmp(roots.cells[0], roots.cells[1], COMPARED_BYTES), 0);
    return unused;
}

/* On x86-64, glibc's memcmp keeps only its distance from the first block to find the second. */
static void a_block_that_two_registers_add_up_to_stays(void **state) {
    (void)state;
    pthread_t thread;
    apart(make_equal_blocks);
    is_comparing = true;
    assert_int_equal(pthread_create(&thread, NULL, compare_blocks, NULL), 0);
    for (size_t count = 0; count < 8; count++)
        collect();
    is_comparing = false;
    assert_int_equal(pthread_join(thread, NULL), 0);
}

static atomic_bool has_begun_comparing;

static void *hide_equal_blocks(void *unused) {
    for (size_t index = 0; index < 2; index++)
        places[index] = ~(uintptr_t)phalloc_gc_malloc_pointer_free(COMPARED_BYTES);
    return unused;
}

#if defined(__x86_64__)
/* Waits as memcmp would work: with one block's address, and only the distance to the other. */
static void *hold_by_distance(void *unused) {
    uintptr_t one = places[0], other = places[1];
    __asm__ volatile("not %0; not %1; sub %0, %1; movb $1, %2\n"
                     "1: cmpb $0, %3; jne 1b"
                     : "+D"(one), "+S"(other), "=m"(has_begun_comparing)
                     : "m"(is_comparing)
                     : "cc", "memory");
    return unused;
}
#else
static void *(*const hold_by_distance)(void *);
#endif

static void *check_second_is_live(void *unused) {
    assert_non_null(phalloc_gc_base((void *)~places[1], NULL));
    return unused;
}

static void a_block_that_only_a_distance_names_stays_alive(void **state) {
    (void)state;
    void *(*const hold)(void *) = hold_by_distance;
    pthread_t thread;
    if (!hold)
        skip();
    phalloc_gc_disable();
    apart(hide_equal_blocks);
    is_comparing = true;
    assert_int_equal(pthread_create(&thread, NULL, hold, NULL), 0);
    while (!has_begun_comparing)
        continue;
    phalloc_gc_enable();
    collect();
    is_comparing = false;
    assert_int_equal(pthread_join(thread, NULL), 0);
    apart(check_second_is_live);
}

static void *grow_vector(void *unused) {
    make_cells(NULL);
    for (size_t count = CELLS; count < (size_t)200 * CELLS; count *= 3) {
        roots.cells = phalloc_gc_realloc(roots.cells, 3 * count * sizeof(void *));
        assert_ptr_equal(phalloc_gc_type_of(roots.cells + count), vector_type);
        assert_null(roots.cells[3 * count - 1]);
    }
    return unused;
}

static void realloc_keeps_the_type(void **state) {
    (void)state;
    collect_between(grow_vector, check_all_moved);
}

static void *allocate_edge_cases(void *unused) {
    size_t size;
    struct cell *cell = phalloc_gc_new(cell_type, SIZE_MAX);
    assert_true(phalloc_gc_base(cell, &size) == cell && size == sizeof *cell);
    phalloc_gc_free(cell);
    assert_null(phalloc_gc_type_of(cell));
    assert_null(phalloc_gc_type_of(phalloc_gc_malloc(1)));
    assert_null(phalloc_gc_type_of(&roots));
    assert_ptr_equal(phalloc_gc_type_of(phalloc_gc_new(vector_type, 0)), vector_type);
    assert_true(!phalloc_gc_new(vector_type, SIZE_MAX / 4) && errno == ENOMEM);
    assert_true(!phalloc_gc_new(vector_type, SIZE_MAX / 8) && errno == ENOMEM);
    return unused;
}

static void blocks_have_no_padding_and_huge_counts_fail(void **state) {
    (void)state;
    apart(allocate_edge_cases);
}

static void assert_refused(const phalloc_gc_layout *layout, int error, const char *words) {
    const char *cause = NULL;
    assert_null(phalloc_gc_register_type(layout, &cause));
    assert_int_equal(errno, error);
    if (!cause || !strstr(cause, words))
        fail_msg("'%s' lacks '%s'", cause, words);
}

static void a_bad_layout_is_refused_with_its_cause(void **state) {
    (void)state;
    static const size_t odd[] = {4}, far[] = {16}, vast[] = {SIZE_MAX - 7}, twice[] = {8, 8};
    const struct {
        phalloc_gc_layout layout;
        const char *words;
    } cases[] = {
        {{.movable = 1}, "empty"},
        {{.head = {16, NULL, 1, NULL, 0}}, "NULL"},
        {{.head = {16, odd, 1, NULL, 0}}, "multiple"},
        {{.head = {23, far, 1, NULL, 0}}, "within"},
        {{.head = {16, NULL, 0, vast, 1}}, "within"},
        {{.head = {8, NULL, 0, NULL, 0}, .tail = {0, first, 1, NULL, 0}}, "within"},
        {{.tail = {16, twice, 2, NULL, 0}}, "ascending"},
        {{.head = {16, first, 1, first, 1}}, "both strong and weak"},
        {{.head = {16, first, SIZE_MAX, NULL, 0}}, "65536"},
        {{.head = {SIZE_MAX, NULL, 0, NULL, 0}}, "4 GiB"},
        {{.head = {4, NULL, 0, NULL, 0}, .tail = {8, first, 1, NULL, 0}}, "tail has references"},
        {{.head = {8, first, 1, NULL, 0}, .tag_mask = 16}, "tag mask has"},
        {{.head = {8, first, 1, NULL, 0}, .tag_mask = 1, .reference_tag = 2}, "outside"},
    };
    for (size_t index = 0; index < sizeof cases / sizeof *cases; index++)
        assert_refused(&cases[index].layout, EINVAL, cases[index].words);
    assert_refused(NULL, EINVAL, "NULL");
    const phalloc_gc_layout bytes = {.tail.size = 1};
    size_t count = 2;
    while (phalloc_gc_register_type(&bytes, NULL))
        count++;
    assert_int_equal(count, 16383);
    assert_refused(&bytes, ENOMEM, "16383");
}

static uint64_t counter(const char *name) {
    uint64_t value = 0;
    assert_int_equal(phalloc_counter(name, &value), 0);
    return value;
}

enum { MANY = 400000, KEPT_ONE_IN = 10 };

static void *leave_survivors(void *unused) {
    roots.cells = phalloc_gc_new(vector_type, MANY);
    for (size_t index = 0; index < MANY; index++)
        (roots.cells[index] = phalloc_gc_new(cell_type, 0))->value = index;
    for (size_t index = 0; index < MANY; index++)
        roots.cells[index] = index % KEPT_ONE_IN ? NULL : roots.cells[index];
    return unused;
}

static void *check_survivors(void *unused) {
    for (size_t index = 0; index < MANY; index += KEPT_ONE_IN)
        assert_int_equal(roots.cells[index]->value, index);
    return unused;
}

static void a_collection_empties_sparse_spans_and_then_moves_no_more(void **state) {
    (void)state;
    const size_t live = MANY / KEPT_ONE_IN * sizeof(struct cell);
    collect_between(leave_survivors, check_survivors);
    assert_in_range(counter("heap.movable_span_bytes"), live, 2 * live);
    const uint64_t moved = counter("gc.moved_bytes"), cycles = counter("gc.cycles");
    assert_in_range(moved, live / 2, live);
    collect();
    assert_int_equal(counter("gc.moved_bytes"), moved);
    assert_int_equal(counter("gc.cycles"), cycles + 1);
}

static void *pin_survivors(void *unused) {
    leave_survivors(NULL);
    struct cell **pins = phalloc_gc_malloc(MANY * sizeof(void *));
    roots.conservative = memcpy(pins, roots.cells, MANY * sizeof(void *));
    return unused;
}

static void spans_that_cannot_be_emptied_are_not_tried_in_every_cycle(void **state) {
    (void)state;
    const uint64_t moved = counter("gc.moved_bytes");
    collect_between(pin_survivors, check_survivors);
    const uint64_t cycles = counter("gc.cycles");
    collect();
    assert_int_equal(counter("gc.cycles"), cycles + 1);
    assert_int_equal(counter("gc.moved_bytes"), moved);
}

static void *allocate_garbage_for_a_cycle(void *unused) {
    for (const uint64_t cycles = counter("gc.cycles"); counter("gc.cycles") == cycles;)
        for (size_t count = 0; count < 256; count++)
            assert_non_null(phalloc_gc_malloc_pointer_free(1024));
    return unused;
}

static void a_rare_cycle_moves_what_snapshots_cannot(void **state) {
    (void)state;
    enum { CYCLES = 16 };
    const size_t live = MANY / KEPT_ONE_IN * sizeof(struct cell);
    apart(leave_survivors);
    for (size_t count = 0; count < CYCLES; count++)
        apart(allocate_garbage_for_a_cycle);
    apart(check_survivors);
    assert_in_range(counter("heap.movable_span_bytes"), live, 2 * live);
    assert_in_range(counter("gc.cycles") - counter("gc.snapshot_cycles"), 1, 2);
}

static int run_without_dirty_pages(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_rare_cycle_moves_what_snapshots_cannot)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* With an argument, it expects that the system refuses userfaultfd. */
int main(int count, char **arguments) {
    (void)arguments;
    cell_type = phalloc_gc_register_type(
        &(phalloc_gc_layout){.head = {sizeof(struct cell), first, 1, NULL, 0}, .movable = 1}, NULL);
    vector_type = phalloc_gc_register_type(
        &(phalloc_gc_layout){.tail = {sizeof(void *), first, 1, NULL, 0}, .movable = 1}, NULL);
    phalloc_gc_set_root_scope(PHALLOC_GC_ROOTS_REGISTERED);
    if (!cell_type || !vector_type || phalloc_gc_add_roots(&roots, sizeof roots))
        return 1;
    /* An assertion that fails in another thread cannot jump back to the first. */
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    if (count > 1)
        return run_without_dirty_pages();
    const struct CMUnitTest usual[] = {
        cmocka_unit_test(a_collection_empties_sparse_spans_and_then_moves_no_more),
        cmocka_unit_test(spans_that_cannot_be_emptied_are_not_tried_in_every_cycle),
    };
    if (!getenv("PHALLOC_GC_TEST"))
        return cmocka_run_group_tests(usual, NULL, NULL);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(blocks_move_and_their_old_places_are_poisoned),
        cmocka_unit_test(a_conservative_reference_or_a_pin_holds_just_its_block),
        cmocka_unit_test(hashes_weak_references_and_finalizers_survive_moves),
        cmocka_unit_test(realloc_keeps_the_type),
        cmocka_unit_test(blocks_have_no_padding_and_huge_counts_fail),
        cmocka_unit_test(a_forked_child_moves_its_own_blocks),
        cmocka_unit_test(a_block_that_only_a_distance_names_stays_alive),
        cmocka_unit_test(a_block_that_two_registers_add_up_to_stays),
        cmocka_unit_test(a_bad_layout_is_refused_with_its_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
