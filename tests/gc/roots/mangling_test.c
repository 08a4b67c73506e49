/* The collector under each way that a libc may have of mangling pointers. */
#include "lib/os/vm/mangling.h"
#include "tests/heap/support/choices.h"
#include "tests/heap/support/isolate.h"

#include <errno.h>
#include <phalloc.h>
#include <string.h>

#if defined(__x86_64__)
enum { STACK_POINTER_INDEX = 6, PC_INDEX = 7 };
#else
enum { STACK_POINTER_INDEX = 13, PC_INDEX = 11 };
#endif

static uintptr_t (*mangle)(uintptr_t value);
static struct ph_mangling scheme;

int __wrap__setjmp(uintptr_t *buffer);

/* The library's _setjmp, in this program. Nothing jumps back to it. */
int __wrap__setjmp(uintptr_t *buffer) {
    REQUIRE(mangle);
    buffer[STACK_POINTER_INDEX] = mangle((uintptr_t)__builtin_dwarf_cfa());
    buffer[PC_INDEX] = mangle((uintptr_t)__builtin_return_address(0));
    return 0;
}

static uintptr_t mangle_by_scheme(uintptr_t value) {
    value ^= scheme.guard;
    for (unsigned turn = 0; turn < scheme.rotation; turn++)
        value = value << 1 | value >> 63;
    return value;
}

static void check_scheme_is_learnt(void *unused) {
    (void)unused;
    mangle = mangle_by_scheme;
    const struct ph_mangling learnt = ph_mangling();
    assert_true(learnt.is_known);
    assert_int_equal(learnt.guard, scheme.guard);
    assert_int_equal(learnt.rotation, scheme.rotation);
    /* No later call may ask libc, since it could come from the marker process. */
    mangle = NULL;
    assert_int_equal(ph_mangling().guard, scheme.guard);
}

ISOLATED_TEST(any_guard_and_rotation_are_learnt_once) {
    assert_true(passes_in_child(check_scheme_is_learnt, NULL));
    for (unsigned rotation = 0; rotation < 64; rotation++) {
        scheme = (struct ph_mangling){scramble(rotation + 1), rotation, true};
        assert_true(passes_in_child(check_scheme_is_learnt, NULL));
    }
}

static uintptr_t mangle_by_multiplying(uintptr_t value) {
    return value * UINT64_C(0x9e3779b97f4a7c15);
}

ISOLATED_TEST(an_unknown_mangling_stops_collection) {
    mangle = mangle_by_multiplying;
    for (int count = 0; count < 1000; count++)
        assert_non_null(phalloc_gc_malloc(100));
    const int original = capture_stderr();
    const int result = phalloc_gc_collect(), error = errno;
    const char *message = capture_stderr_end(original);
    assert_true(result != 0 && error == EAGAIN);
    assert_non_null(strstr(message, "setjmp"));
    phalloc_gc_statistics statistics;
    phalloc_gc_get_statistics(&statistics);
    assert_int_equal(statistics.skipped_cycles, 1);
    assert_int_equal(statistics.reclaimed_bytes, 0);
}
