/*
 * Which places are roots in each scope. A stale word can keep any one block alive, so each place is
 * filled with a crowd: all of it must stay, or most of it must go.
 */
#include "tests/capture.h"

#include <errno.h>
#include <phalloc.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>

enum { CROWD = 1024, MOST = CROWD * 9 / 10, STACK_SIZE = 256 * 1024, TRACKED = 128 * CROWD };

static void count(void *block, void *counter) {
    (void)block;
    ++*(int *)counter;
}

/* Each crowd has a counter of its own, since a straggler may be finalized in a later test. */
static int *fill(void *volatile *place) {
    int *counter = calloc(1, sizeof *counter);
    for (int index = 0; index < CROWD; index++) {
        place[index] = phalloc_gc_malloc(32);
        phalloc_gc_set_finalizer(place[index], &(phalloc_finalizer){count, counter, 0}, NULL);
    }
    return counter;
}

/* The first cycle may still start from the roots that the last one found. */
static void assert_fate(const int *counter, bool is_kept) {
    assert_int_equal(phalloc_gc_collect(), 0);
    assert_int_equal(phalloc_gc_collect(), 0);
    assert_in_range(*counter, is_kept ? 0 : MOST, is_kept ? 0 : CROWD);
}

static void assert_searched(void *place, bool is_searched) {
    assert_fate(fill(place), is_searched);
    explicit_bzero(place, CROWD * sizeof(void *));
}

static void *map(size_t size, int sharing) {
    return mmap(NULL, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
}

static void *global[CROWD];

TEST(each_scope_searches_its_own_places) {
    void *private = map(sizeof global, MAP_PRIVATE), *shared = map(sizeof global, MAP_SHARED);
    void *uncollectable = phalloc_gc_malloc_uncollectable(sizeof global);
    void *local[CROWD], *from_malloc = malloc(sizeof global);
    for (int scope = PHALLOC_GC_ROOTS_ALL; scope <= PHALLOC_GC_ROOTS_REGISTERED; scope++) {
        assert_int_equal(phalloc_gc_set_root_scope((phalloc_gc_root_scope)scope),
                         scope ? scope - 1 : 0);
        assert_searched(local, true);
        assert_searched(uncollectable, true);
        assert_searched(global, scope != PHALLOC_GC_ROOTS_REGISTERED);
        assert_searched(private, scope == PHALLOC_GC_ROOTS_ALL);
        assert_searched(from_malloc, scope == PHALLOC_GC_ROOTS_ALL);
        assert_searched(shared, scope == PHALLOC_GC_ROOTS_ALL);
    }
    free(from_malloc);
    assert_int_equal(phalloc_gc_set_root_scope((phalloc_gc_root_scope)3), -1);
    assert_int_equal(errno, EINVAL);
}

TEST(an_added_range_counts_unless_it_is_excluded) {
    void *places[] = {global, map(sizeof global, MAP_PRIVATE), map(sizeof global, MAP_SHARED),
                      phalloc_gc_malloc_pointer_free(sizeof global)};
    for (int scope = PHALLOC_GC_ROOTS_ALL; scope <= PHALLOC_GC_ROOTS_REGISTERED; scope++) {
        phalloc_gc_set_root_scope((phalloc_gc_root_scope)scope);
        for (size_t index = 0; index < sizeof places / sizeof *places; index++) {
            assert_int_equal(phalloc_gc_add_roots(places[index], sizeof global), 0);
            assert_int_equal(phalloc_gc_exclude_roots(places[index], sizeof global), 0);
            assert_searched(places[index], false);
            phalloc_gc_remove_exclusions(places[index], sizeof global);
            assert_searched(places[index], true);
            phalloc_gc_remove_roots(places[index], sizeof global);
        }
    }
    assert_int_equal(phalloc_gc_exclude_roots(global, SIZE_MAX), -1);
    assert_int_equal(errno, EINVAL);
}

/* As when a coroutine's stack is added with its guard. */
TEST(an_added_range_may_have_parts_that_cannot_be_read) {
    char *stack = map(2 * STACK_SIZE, MAP_PRIVATE);
    assert_int_equal(mprotect(stack, STACK_SIZE, PROT_NONE), 0);
    assert_int_equal(phalloc_gc_add_roots(stack, 2 * STACK_SIZE), 0);
    for (int scope = PHALLOC_GC_ROOTS_ALL; scope <= PHALLOC_GC_ROOTS_REGISTERED; scope++) {
        phalloc_gc_set_root_scope((phalloc_gc_root_scope)scope);
        assert_searched(stack + STACK_SIZE, true);
    }
    phalloc_gc_remove_roots(stack, 2 * STACK_SIZE);
}

/* The array is large enough for `dirty-pages` to track its pages. */
TEST(an_exclusion_ends_at_its_borders) {
    static void *array[3 * TRACKED];
    memset(array, 1, sizeof array);
    for (int scope = PHALLOC_GC_ROOTS_ALL; scope <= PHALLOC_GC_ROOTS_STATIC; scope++) {
        phalloc_gc_set_root_scope((phalloc_gc_root_scope)scope);
        void **middle = array + TRACKED + 3;
        phalloc_gc_exclude_roots(middle, TRACKED * sizeof *middle);
        assert_searched(middle - CROWD, true);
        assert_searched(middle, false);
        assert_searched(middle + TRACKED, true);
        const int *counter = fill(middle);
        phalloc_gc_remove_exclusions(array, sizeof array);
        assert_fate(counter, true);
        explicit_bzero(middle, sizeof global);
    }
}

/* libc's own variables hold the buffer of a stream. */
TEST(a_librarys_variables_are_static_roots) {
    phalloc_gc_set_root_scope(PHALLOC_GC_ROOTS_STATIC);
    static int finalized;
    void *volatile buffer = phalloc_gc_malloc_pointer_free(BUFSIZ);
    phalloc_gc_set_finalizer(buffer, &(phalloc_finalizer){count, &finalized, 0}, NULL);
    assert_int_equal(setvbuf(stdin, buffer, _IOFBF, BUFSIZ), 0);
    buffer = NULL;
    assert_searched(global, true);
    assert_int_equal(finalized, 0);
}

static pthread_barrier_t meeting;
static const int *counters[2];
static ucontext_t outer, inner;

static void hold_in_coroutine(void) {
    void *volatile held[CROWD];
    counters[1] = fill(held);
    pthread_barrier_wait(&meeting);
    pthread_barrier_wait(&meeting);
    held[0] = NULL;
}

static void *hold_on_two_stacks(void *stack) {
    void *volatile held[CROWD];
    counters[0] = fill(held);
    getcontext(&inner);
    inner.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_SIZE};
    inner.uc_link = &outer;
    makecontext(&inner, hold_in_coroutine, 0);
    swapcontext(&outer, &inner);
    return held[0] = NULL;
}

TEST(a_thread_keeps_its_own_stack_and_the_one_that_it_runs_on) {
    phalloc_gc_set_root_scope(PHALLOC_GC_ROOTS_REGISTERED);
    pthread_barrier_init(&meeting, NULL, 2);
    void *stacks[] = {map(STACK_SIZE, MAP_PRIVATE), malloc(STACK_SIZE)};
    for (size_t index = 0; index < sizeof stacks / sizeof *stacks; index++) {
        pthread_t thread;
        assert_int_equal(pthread_create(&thread, NULL, hold_on_two_stacks, stacks[index]), 0);
        pthread_barrier_wait(&meeting);
        assert_fate(counters[0], true);
        assert_fate(counters[1], true);
        pthread_barrier_wait(&meeting);
        pthread_join(thread, NULL);
    }
}

/* Locking a secret in memory would split a stack in the same way. */
static void split_mapping_at(void *volatile *frame) {
    const uintptr_t page = (uintptr_t)getpagesize();
    assert_int_equal(madvise((void *)((uintptr_t)frame & -page), page, MADV_DONTDUMP), 0);
}

static __attribute__((noinline)) void collect_further_down(const int *counter) {
    void *volatile gap[TRACKED / 4];
    split_mapping_at(gap + TRACKED / 8);
    assert_fate(counter, true);
}

TEST(a_stack_counts_whole_when_it_is_several_mappings) {
    phalloc_gc_set_root_scope(PHALLOC_GC_ROOTS_REGISTERED);
    void *volatile held[TRACKED / 4];
    split_mapping_at(held + TRACKED / 8);
    collect_further_down(fill(held));
    held[0] = NULL;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_scope_searches_its_own_places),
        cmocka_unit_test(an_added_range_counts_unless_it_is_excluded),
        cmocka_unit_test(an_added_range_may_have_parts_that_cannot_be_read),
        cmocka_unit_test(an_exclusion_ends_at_its_borders),
        cmocka_unit_test(a_librarys_variables_are_static_roots),
        cmocka_unit_test(a_thread_keeps_its_own_stack_and_the_one_that_it_runs_on),
        cmocka_unit_test(a_stack_counts_whole_when_it_is_several_mappings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
