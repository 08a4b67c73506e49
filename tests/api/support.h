/* What the tests of the public interface share. */
#pragma once

#include "tests/capture.h"

#include <errno.h>
#include <phalloc.h>
#include <stdlib.h>
#include <string.h>

#define MIB ((size_t)1 << 20)

#define ASSERT_FAILS(call, error)       \
    do {                                \
        errno = 0;                      \
        assert_int_equal(call, -1);     \
        assert_int_equal(errno, error); \
    } while (0)

static inline uint64_t counter(const char *name) {
    uint64_t value = 0;
    assert_int_equal(phalloc_counter(name, &value), 0);
    return value;
}

#define PATH_PATTERN "heap-XXXXXX"

/* A name that no file has. It lasts until the next call. */
static inline const char *unused_path(void) {
    static char path[sizeof PATH_PATTERN];
    memcpy(path, PATH_PATTERN, sizeof path);
    assert_int_equal(close(mkstemp(path)) | unlink(path), 0);
    return path;
}
