/* Where pointers are looked for, and where they are not. */
#include "tests/libgc/contract.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { SIZE = CROWD * sizeof(void *), STACK_SIZE = 256 * 1024 };

static void *global[CROWD];

static void *map(size_t size) {
    return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

/* A place that bdwgc leaves out is still searched if the user has asked for that. */
static void assert_searched(void *place, bool is_searched) {
    assert_fate(fill_watched(place, 1), is_searched || searches_everywhere);
    explicit_bzero(place, SIZE);
}

TEST(variables_and_stacks_are_roots_and_other_memory_is_not) {
    void *local[CROWD];
    assert_searched(local, true);
    assert_searched(global, true);
    assert_searched(map(SIZE), false);
    assert_searched(GC_malloc_atomic_uncollectable(SIZE), false);
    void *block = malloc(SIZE);
    assert_searched(block, false);
    GC_add_roots(block, (char *)block + SIZE);
    assert_searched(block, true);
    GC_clear_roots();
    assert_searched(block, false);
    assert_searched(global, true);
    assert_true(GC_is_tmp_root(global) && !GC_is_tmp_root(block));
    free(block);
}

/* bdwgc's own exclusions are in the same table, so the test never clears it there. */
TEST(an_excluded_range_is_no_root) {
    static void *excluded[2 * CROWD];
    GC_exclude_static_roots(excluded, excluded + CROWD);
    assert_searched(excluded, false);
    assert_searched(excluded + CROWD, true);
    if (under_phalloc) {
        GC_clear_exclusion_table();
        assert_searched(excluded, true);
    }
}

static int lacks_global(const char *name, void *start, size_t size) {
    (void)name;
    return (uintptr_t)global - (uintptr_t)start >= size;
}

TEST(data_segments_can_be_left_out) {
    GC_set_no_dls(1);
    assert_searched(global, false);
    GC_set_no_dls(0);
    GC_register_has_static_roots_callback(lacks_global);
    assert_searched(global, false);
    GC_register_has_static_roots_callback(NULL);
    assert_searched(global, true);
}

static GC_push_other_roots_proc earlier_hook;
static struct { void **lazy, **conditional, **eager, **marked; } * pushed;

static void push_roots(void) {
    void *copy[CROWD];
    GC_push_all(pushed->lazy, pushed->lazy + CROWD);
    GC_push_conditional(pushed->conditional, pushed->conditional + CROWD, 1);
    GC_push_all_eager(memcpy(copy, pushed->eager, SIZE), copy + CROWD);
    explicit_bzero(copy, SIZE);
    for (int index = 0; index < CROWD; index++)
        if (pushed->marked[index] != NULL)
            GC_set_mark_bit(pushed->marked[index]);
    earlier_hook();
}

TEST(the_root_hook_keeps_what_it_pushes) {
    pushed = GC_malloc(sizeof *pushed);
    void **places[] = {pushed->lazy = map(SIZE), pushed->conditional = new_table(),
                       pushed->eager = new_table(), pushed->marked = new_table()};
    earlier_hook = GC_get_push_other_roots();
    GC_set_push_other_roots(push_roots);
    void **tables[4];
    for (int index = 0; index < 4; index++)
        tables[index] = fill_watched(places[index], 1);
    for (int index = 0; index < 4; index++)
        assert_fate(tables[index], true);
    GC_set_push_other_roots(earlier_hook);
    for (int index = 0; index < 4; index++)
        assert_fate(tables[index], index == 0 && searches_everywhere);
}

static ucontext_t outer, inner;
static char *outer_top, *outer_bottom;
static void **held_by_fiber;

static void push_outer_stack(void) {
    GC_push_all_eager(outer_top, outer_bottom);
    earlier_hook();
}

static void run_fiber(void) {
    void *held[CROWD];
    held_by_fiber = fill_watched(held, 1);
    GC_gcollect();
    GC_reachable_here(held);
}

/* As Crystal does. */
TEST(a_program_switches_stacks_by_assigning_the_bottom) {
    void *held[CROWD];
    void **table = fill_watched(held, 1);
    char *stack = map(STACK_SIZE);
    getcontext(&inner);
    inner.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_SIZE};
    inner.uc_link = &outer;
    makecontext(&inner, run_fiber, 0);
    earlier_hook = GC_get_push_other_roots();
    outer_top = (char *)held;
    outer_bottom = GC_stackbottom;
    GC_set_push_other_roots(push_outer_stack);
    GC_stackbottom = stack + STACK_SIZE;
    swapcontext(&outer, &inner);
    GC_set_stackbottom(NULL, &(struct GC_stack_base){outer_bottom});
    GC_set_push_other_roots(earlier_hook);
    assert_ptr_equal(GC_stackbottom, outer_bottom);
    assert_int_equal(cleared(table) + cleared(held_by_fiber), 0);
    assert_fate(held_by_fiber, searches_everywhere);
    GC_reachable_here(held);
}

static void **held_by_handler;

static void collect_in_handler(int number) {
    void *held[CROWD];
    held_by_handler = fill_watched(held, number > 0);
    GC_gcollect();
    GC_reachable_here(held);
}

/* bdwgc would search from the signal stack to the thread's own, and fault on the way. */
TEST(both_stacks_count_in_a_signal_handler) {
    if (!under_phalloc)
        skip();
    void *stacks[] = {map(STACK_SIZE), malloc(STACK_SIZE)};
    for (int index = 0; index < 2; index++) {
        void *held[CROWD];
        void **table = fill_watched(held, 1);
        /* The thread's own stack becomes three mappings, as after mlock. */
        const uintptr_t page = (uintptr_t)getpagesize();
        assert_int_equal(
            madvise((void *)((uintptr_t)(held + CROWD / 2) & -page), page, MADV_DONTDUMP), 0);
        sigaltstack(&(stack_t){.ss_sp = stacks[index], .ss_size = STACK_SIZE}, NULL);
        sigaction(SIGUSR1,
                  &(struct sigaction){.sa_handler = collect_in_handler, .sa_flags = SA_ONSTACK},
                  NULL);
        assert_int_equal(raise(SIGUSR1), 0);
        assert_int_equal(cleared(table) + cleared(held_by_handler), 0);
        GC_reachable_here(held);
    }
    sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
}

/* Only a search of the kernel's roots needs to see these calls. */
TEST(libcs_calls_are_not_redirected) {
    const char *const names[] = {"syscall", "mmap", "epoll_ctl"};
    for (size_t index = 0; index < sizeof names / sizeof *names; index++) {
        Dl_info info;
        assert_true(dladdr(dlsym(RTLD_NEXT, names[index]), &info));
        assert_int_equal(strstr(info.dli_fname, "libphalloc") != NULL,
                         under_phalloc && searches_everywhere);
    }
}

int run_root_tests(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(variables_and_stacks_are_roots_and_other_memory_is_not),
        cmocka_unit_test(an_excluded_range_is_no_root),
        cmocka_unit_test(data_segments_can_be_left_out),
        cmocka_unit_test(the_root_hook_keeps_what_it_pushes),
        cmocka_unit_test(a_program_switches_stacks_by_assigning_the_bottom),
        cmocka_unit_test(both_stacks_count_in_a_signal_handler),
        cmocka_unit_test(libcs_calls_are_not_redirected),
    };
    return cmocka_run_group_tests_name("roots", tests, NULL, NULL);
}
