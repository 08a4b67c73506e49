/* cmocka, and a way for its tests to read what was written to a descriptor. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

static inline int capture_open(void) {
    int capture = memfd_create("capture", MFD_CLOEXEC);
    assert_true(capture >= 0);
    return capture;
}

/* Closes the capture. The text lasts until the next call. */
static inline const char *capture_close(int capture) {
    static char text[1 << 16];
    ssize_t length = pread(capture, text, sizeof text, 0);
    assert_in_range(length, 0, sizeof text - 1);
    text[length] = '\0';
    close(capture);
    /* qemu-user adds a line of its own to an abort. */
    char *emulators = strstr(text, "qemu: uncaught target signal");
    if (emulators)
        *emulators = '\0';
    return text;
}

/* Captures standard error. Returns what to pass to capture_stderr_end. */
static inline int capture_stderr(void) {
    int original = dup(STDERR_FILENO);
    int capture = capture_open();
    dup2(capture, STDERR_FILENO);
    close(capture);
    return original;
}

static inline const char *capture_stderr_end(int original) {
    int capture = dup(STDERR_FILENO);
    dup2(original, STDERR_FILENO);
    close(original);
    return capture_close(capture);
}

/* Defines a test, which has no use for cmocka's state. */
#define TEST(name) static void name(__attribute__((unused)) void **state)
