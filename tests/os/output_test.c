#include "lib/os/core/output.h"
#include "tests/capture.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>

static const char *printed(struct ph_output *output) {
    assert_int_equal(ph_flush(output), 0);
    return capture_close(output->descriptor);
}

#define ASSERT_LIKE_PRINTF(...)                                   \
    do {                                                          \
        char expected[4 * PH_OUTPUT_BUFFER];                      \
        (void)snprintf(expected, sizeof expected, __VA_ARGS__);   \
        struct ph_output output = {.descriptor = capture_open()}; \
        ph_print(&output, __VA_ARGS__);                           \
        assert_string_equal(printed(&output), expected);          \
    } while (0)

TEST(formats_agree_with_printf) {
    ASSERT_LIKE_PRINTF("plain 100%% %c", 'x');
    ASSERT_LIKE_PRINTF("%d %d %d %ld %ld", 0, INT_MIN, INT_MAX, LONG_MIN, LONG_MAX);
    ASSERT_LIKE_PRINTF("%u %zu %lu %x %zx", UINT_MAX, SIZE_MAX, 0UL, 0xbeefU, SIZE_MAX);
    ASSERT_LIKE_PRINTF("%p %p", (void *)1, (void *)UINTPTR_MAX);
    ASSERT_LIKE_PRINTF("[%5d] [%-5d] [%04x] [%2zu]", -12, 12, 10U, (size_t)12345);
    ASSERT_LIKE_PRINTF("[%s] [%12s] [%-6s] [%.*s] [%.*s]", "", "a", "b", 2, "cut", 9, "whole");
}

TEST(output_of_any_length_is_whole) {
    char text[3 * PH_OUTPUT_BUFFER];
    for (size_t index = 0; index < sizeof text; index++)
        text[index] = (char)('a' + index % 23);
    for (int length = 0; length < (int)sizeof text; length++)
        ASSERT_LIKE_PRINTF("%.*s%d", length, text, length);
}

TEST(outside_text_is_escaped_and_cut) {
    struct ph_output output = {.descriptor = capture_open()};
    ph_print_escaped(&output, "a\n\033[2J\177%sé", 11, 11);
    ph_print_escaped(&output, " 12345", 6, 5);
    assert_string_equal(printed(&output), "a\\x0a\\x1b[2J\\x7f%sé 1234...");
}

TEST(the_first_error_is_returned_and_errno_is_kept) {
    struct ph_output output = {.descriptor = -1};
    errno = EDOM;
    ph_print(&output, "lost");
    assert_int_equal(ph_flush(&output), EBADF);
    assert_int_equal(errno, EDOM);

    output.descriptor = capture_open();
    ph_print(&output, "a tail without its head");
    assert_int_equal(ph_flush(&output), EBADF);
    assert_string_equal(capture_close(output.descriptor), "");
}

TEST(a_broken_pipe_raises_no_signal) {
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    close(ends[0]);
    assert_ptr_not_equal(signal(SIGPIPE, SIG_DFL), SIG_ERR);
    struct ph_output output = {.descriptor = ends[1]};
    ph_print(&output, "unread");
    assert_int_equal(ph_flush(&output), EPIPE);
    close(ends[1]);

    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    assert_false(sigismember(&blocked, SIGPIPE));
}

static void *warn_while_cancelled(void *argument) {
    pthread_cancel(pthread_self());
    ph_warn("%zu bytes at %p", (size_t)48, (void *)0x1000);
    return argument;
}

TEST(a_warning_is_one_line_and_no_cancellation_point) {
    pthread_t thread;
    void *result = PTHREAD_CANCELED;
    int original = capture_stderr();
    if (pthread_create(&thread, NULL, warn_while_cancelled, NULL) == 0)
        pthread_join(thread, &result);
    assert_string_equal(capture_stderr_end(original), "phalloc: 48 bytes at 0x1000\n");
    assert_null(result);
}

TEST(a_fatal_error_aborts_after_its_line) {
    int original = capture_stderr();
    pid_t child = fork();
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        ph_fatal("%s", "the end");
    }
    int status = 0;
    waitpid(child, &status, 0);
    assert_string_equal(capture_stderr_end(original), "phalloc: the end\n");
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(formats_agree_with_printf),
        cmocka_unit_test(output_of_any_length_is_whole),
        cmocka_unit_test(outside_text_is_escaped_and_cut),
        cmocka_unit_test(the_first_error_is_returned_and_errno_is_kept),
        cmocka_unit_test(a_broken_pipe_raises_no_signal),
        cmocka_unit_test(a_warning_is_one_line_and_no_cancellation_point),
        cmocka_unit_test(a_fatal_error_aborts_after_its_line),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
