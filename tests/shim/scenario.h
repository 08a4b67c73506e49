/*
 * Black-box tests of the library.
 *
 * A scenario is a function that gets a fresh process to itself, so it may set limits, measure
 * memory or abort. A subject is a program made of scenarios: with no argument it lists them, and
 * `SUBJECT ALLOCATOR SCENARIO` runs one. Subjects link no test library, so that they can be static
 * or bring their own malloc. run.c turns each scenario into a cmocka test under glibc, as the
 * control, and another under phalloc.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum scenario_flag {
    BOTH = 0,
    NO_CONTROL = 1,          /* glibc makes no such promise */
    ABORTS = 2 | NO_CONTROL, /* must abort with one line; every other scenario must print nothing */
    OWN_MALLOC = 4,          /* malloc's blocks need not be phalloc's */
    PRELOAD_BEFORE = 8,      /* the module goes ahead of phalloc, not after it */
};

enum { EXIT_SKIPPED = 77 };

/* Subjects run in the directory that they were built in. */
#define MODULE_PATH "modules/.libs/%s.so"

struct scenario {
    const char *file;
    const char *name;
    void (*run)(void);
    unsigned flags;
    const char *setting; /* NAME=VALUE for the environment */
    const char *module;  /* to preload as well */
    struct scenario *next;
};

void scenario_register(struct scenario *scenario);

#define SCENARIO_WITH(name, flags, setting, module)                                           \
    static void name(void);                                                                   \
    __attribute__((constructor)) static void register_##name(void) {                          \
        static struct scenario entry = {__FILE__, #name, name, flags, setting, module, NULL}; \
        scenario_register(&entry);                                                            \
    }                                                                                         \
    static void name(void)

#define SCENARIO(name, flags) SCENARIO_WITH(name, flags, NULL, NULL)

/* Checks work in any thread or child, and when no memory is left. */
#define CHECK(condition) ((condition) ? (void)0 : fail_check(__FILE__, __LINE__, #condition))
#define CHECK_BETWEEN(value, least, most)                                           \
    check_between(__FILE__, __LINE__, #value, (intmax_t)(value), (intmax_t)(least), \
                  (intmax_t)(most))
#define CHECK_AT_MOST(value, most) CHECK_BETWEEN(value, INTMAX_MIN, most)
#define CHECK_EQUAL(value, expected) CHECK_BETWEEN(value, expected, expected)

__attribute__((noreturn)) void fail_check(const char *file, int line, const char *text);
void check_between(const char *file, int line, const char *text, intmax_t value, intmax_t least,
                   intmax_t most);

/* For a scenario that this machine or user cannot run. */
__attribute__((noreturn)) void skip_scenario(void);

/* Runs the scenario again in a new image of this process. Returns in that image. */
void restart_after(void (*preparation)(void));

bool under_phalloc(void);
/* Whether a block is there and, unless this is the control, phalloc's. */
bool is_served(const void *block);

#ifdef __cplusplus
}
#endif
