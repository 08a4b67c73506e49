/* Stack capture, with libgcc's unwinder as the reference. It is built without frame pointers. */
#include "lib/unwind/symbolizer.h"
#include "tests/capture.h"
#include "tests/heap/support/require.h"

#include <alloca.h>
#include <errno.h>
#include <execinfo.h>
#include <pthread.h>
#include <signal.h>
#include <ucontext.h>

/* Keeps the call before it from becoming a jump, and the object from being optimised away. */
#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

enum { COROUTINE_STACK_SIZE = 256 * 1024 };

static _Thread_local struct {
    ph_stack_id stack;
    struct ph_call_site calls[PH_MAX_FRAMES];
    size_t depth;
    void *expected[PH_MAX_FRAMES];
    size_t expected_depth;
} seen;

/* Stands for malloc, and so is the caller that every stack starts with. */
static PH_NOINLINE void capture(void) {
    seen.stack = ph_stack_capture(NULL, PH_MAX_FRAMES);
    seen.depth = ph_stack_calls(seen.stack, seen.calls);
}

static PH_NOINLINE void capture_both(void) {
    seen.stack = ph_stack_capture(NULL, PH_MAX_FRAMES);
    seen.depth = ph_stack_calls(seen.stack, seen.calls);
    seen.expected_depth = (size_t)backtrace(seen.expected, PH_MAX_FRAMES);
}

/* The first calls differ: they are those to the two unwinders. */
static void require_agreement(size_t depth) {
    REQUIRE(seen.depth >= depth && seen.expected_depth >= depth);
    for (size_t index = 1; index < depth; index++) {
        /* An interrupted instruction's address is not that of the next. */
        REQUIRE((uintptr_t)seen.expected[index] - seen.calls[index].address <= 1);
    }
}

static void require_whole_stack(size_t least_depth) {
    REQUIRE(seen.depth == seen.expected_depth && seen.depth >= least_depth);
    require_agreement(seen.depth);
}

/* Frames of every shape, nested as the digits of `path` say. */

static void descend(uint64_t path);

static PH_NOINLINE void plain_frame(uint64_t path) {
    descend(path);
    KEEP(path);
}

static PH_NOINLINE void large_frame(uint64_t path) {
    char bytes[70000];
    descend(path);
    KEEP(bytes);
}

static PH_NOINLINE void variable_frame(uint64_t path) {
    char *bytes = alloca(path % 1000);
    descend(path);
    KEEP(bytes);
}

/* On x86-64, GCC describes this one by expressions. */
static PH_NOINLINE void realigned_frame(uint64_t path) {
    _Alignas(128) char aligned[128];
    char *bytes = alloca(path % 1000);
    descend(path);
    KEEP(aligned);
    KEEP(bytes);
}

static int compare_by_descending(const void *path, const void *same) {
    (void)same;
    descend(*(const uint64_t *)path);
    return 0;
}

static PH_NOINLINE void library_frame(uint64_t path) {
    uint64_t pair[] = {path, path};
    qsort(pair, COUNT(pair), sizeof *pair, compare_by_descending);
}

static void descend(uint64_t path) {
    static void (*const shapes[])(uint64_t) = {plain_frame, large_frame, variable_frame,
                                               realigned_frame, library_frame};
    if (path == 0)
        capture_both();
    else
        shapes[path % COUNT(shapes)](path / COUNT(shapes));
}

enum { PATH_COUNT = 3000 };

/* Runs in several threads at once, so that they race to add the same stacks. */
static void *try_every_path(void *result) {
    ph_stack_id *stacks = result;
    for (uint64_t path = 0; path < PATH_COUNT; path++) {
        descend(path);
        require_whole_stack(3);
        stacks[path] = seen.stack;
    }
    return NULL;
}

TEST(frames_of_every_shape_are_followed) {
    static ph_stack_id stacks[PATH_COUNT];
    try_every_path(stacks);
}

TEST(threads_agree_on_the_number_of_each_stack) {
    static ph_stack_id stacks[3][PATH_COUNT];
    pthread_t threads[COUNT(stacks)];
    for (size_t index = 0; index < COUNT(stacks); index++)
        assert_int_equal(pthread_create(&threads[index], NULL, try_every_path, stacks[index]), 0);
    for (size_t index = 0; index < COUNT(stacks); index++) {
        assert_int_equal(pthread_join(threads[index], NULL), 0);
        assert_memory_equal(stacks[index], stacks[0], sizeof *stacks);
    }
    for (size_t path = 1; path < PATH_COUNT; path++)
        assert_int_not_equal(stacks[0][path], stacks[0][path - 1]);
}

static PH_NOINLINE void recurse(size_t levels) {
    if (levels == 0)
        capture_both();
    else
        recurse(levels - 1);
    KEEP(levels);
}

TEST(a_deep_stack_is_cut_short) {
    recurse(1000);
    require_whole_stack(PH_MAX_FRAMES);
}

static void handle(int number) {
    recurse(2);
    KEEP(number);
}

/* The kernel's return from a handler has no unwind table on aarch64. */
TEST(a_handler_on_another_stack_is_followed) {
    static char stack[COROUTINE_STACK_SIZE];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handle, .sa_flags = SA_ONSTACK}, NULL);
    assert_int_equal(raise(SIGUSR1), 0);
#ifdef __x86_64__
    require_whole_stack(8);
#else
    require_agreement(5);
#endif
}

/* Above the stack lies as much again that cannot be read. */
static void run_in_coroutine(void (*function)(void)) {
    char *stack =
        mmap(NULL, 2 * COROUTINE_STACK_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_int_equal(mprotect(stack, COROUTINE_STACK_SIZE, PROT_READ | PROT_WRITE), 0);
    ucontext_t caller;
    ucontext_t callee;
    getcontext(&callee);
    callee.uc_link = &caller;
    callee.uc_stack = (stack_t){.ss_sp = stack, .ss_size = COROUTINE_STACK_SIZE};
    makecontext(&callee, function, 0);
    swapcontext(&caller, &callee);
    munmap(stack, 2 * COROUTINE_STACK_SIZE);
}

static void descend_far(void) {
    large_frame(3);
    KEEP(0);
}

TEST(a_coroutine_is_followed_to_its_start) {
    run_in_coroutine(descend_far);
    require_agreement(4);
}

static void tell_a_lie(void) {
    __asm__ volatile(".cfi_adjust_cfa_offset 65536" ::: "memory");
    capture();
    __asm__ volatile(".cfi_adjust_cfa_offset -65536" ::: "memory");
}

TEST(a_wrong_table_ends_the_stack_and_keeps_errno) {
    errno = EDOM;
    run_in_coroutine(tell_a_lie);
    assert_int_equal(errno, EDOM);
    assert_int_equal(seen.depth, 2);
}

extern const char __start_movable[], __stop_movable[];

__attribute__((used, section("movable"), no_stack_protector)) static void
call(void (*function)(void)) {
    function();
    KEEP(0);
}

TEST(generated_code_ends_the_stack) {
    const size_t size = (size_t)(__stop_movable - __start_movable);
    char *code = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, __start_movable, size);
    if (mprotect(code, size, PROT_READ | PROT_EXEC) != 0)
        skip();
    __builtin___clear_cache(code, code + size);
    ((void (*)(void (*)(void)))code)(capture);
    assert_int_equal(seen.depth, 2);
    assert_null(seen.calls[1].module);
    assert_in_range(seen.calls[1].address, (uintptr_t)code, (uintptr_t)code + size);
}

TEST(calls_are_named_from_both_symbol_tables) {
    static struct ph_symbolizer names;
    library_frame(0);
    ph_symbolizer_add(&names, seen.calls, seen.depth);
    ph_symbolizer_resolve(&names);
    assert_string_equal(ph_symbolizer_name(&names, seen.calls[0]), "capture_both");
    size_t in_qsort = 0;
    for (size_t index = 0; index < seen.depth; index++) {
        const char *name = ph_symbolizer_name(&names, seen.calls[index]);
        in_qsort += name && strcmp(name, "qsort_r") == 0;
    }
    assert_int_equal(in_qsort, 1);
    ph_symbolizer_clear(&names);
    assert_null(ph_symbolizer_name(&names, seen.calls[0]));
}

int main(void) {
    ph_stacks_start();
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frames_of_every_shape_are_followed),
        cmocka_unit_test(threads_agree_on_the_number_of_each_stack),
        cmocka_unit_test(a_deep_stack_is_cut_short),
        cmocka_unit_test(a_handler_on_another_stack_is_followed),
        cmocka_unit_test(a_coroutine_is_followed_to_its_start),
        cmocka_unit_test(a_wrong_table_ends_the_stack_and_keeps_errno),
        cmocka_unit_test(generated_code_ends_the_stack),
        cmocka_unit_test(calls_are_named_from_both_symbol_tables),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
