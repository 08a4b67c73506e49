/* An assertion for code that also runs in fuzzers and in hot loops, where cmocka's will not do. */
#pragma once

#include <stdio.h>
#include <stdlib.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

static inline _Noreturn void requirement_failed(const char *file, int line, const char *text) {
    (void)fprintf(stderr, "%s:%d: does not hold: %s\n", file, line, text);
    abort();
}

#define REQUIRE(condition) \
    ((condition) ? (void)0 : requirement_failed(__FILE__, __LINE__, #condition))

/* Zeroed memory from libc, so that a test's own data is never in the heap under test. */
static inline void *new_array(size_t count, size_t size) {
    void *array = calloc(count + 1, size);
    REQUIRE(array);
    return array;
}
