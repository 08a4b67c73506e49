/*
 * cmocka tests that each run in a process of their own, and so find a heap that was never used.
 *
 * Tests register themselves. A program's argument, if any, selects those whose file or name has it.
 */
#pragma once

#include "tests/capture.h"
#include "tests/heap/support/require.h"

#include <stdbool.h>

struct isolated_test {
    const char *file, *name;
    void (*body)(void);
};

void register_test(const struct isolated_test *test);

#define ISOLATED_TEST(name)                                               \
    static void name(void);                                               \
    __attribute__((constructor)) static void register_##name(void) {      \
        static const struct isolated_test test = {__FILE__, #name, name}; \
        register_test(&test);                                             \
    }                                                                     \
    static void name(void)

/* Ends a test that cannot run here. It may be called in a child that child_passes waits for. */
_Noreturn void skip_test(const char *reason);
#define SKIP_UNLESS(condition, reason) ((condition) ? (void)0 : skip_test(reason))

/* Runs the function in a forked child, which passes if that returns. */
pid_t start_child(void (*body)(void *), void *argument);
bool child_passes(pid_t child);

static inline bool passes_in_child(void (*body)(void *), void *argument) {
    return child_passes(start_child(body, argument));
}

/* In a forked child, the function aborts and prints one line that has `complaint` in it. */
void assert_aborts(void (*body)(void *), void *argument, const char *complaint);
