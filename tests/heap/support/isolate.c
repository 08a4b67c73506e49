#include "tests/heap/support/isolate.h"

#include "tests/left_out.h"

#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

enum {
    MAX_TESTS = 512,
    /* Turns a deadlock into a failure. No test comes near it. */
    WATCHDOG_SECONDS = 300,
    EXIT_SKIPPED = 77,
};

static const struct isolated_test *registered[MAX_TESTS];
static size_t registered_count;

void register_test(const struct isolated_test *test) {
    REQUIRE(registered_count < MAX_TESTS);
    registered[registered_count++] = test;
}

pid_t start_child(void (*body)(void *), void *argument) {
    const pid_t child = fork();
    REQUIRE(child >= 0);
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        alarm(WATCHDOG_SECONDS);
        body(argument);
        _exit(0);
    }
    return child;
}

static int status_of(pid_t child) {
    int status = 0;
    REQUIRE(waitpid(child, &status, 0) == child);
    return status;
}

void skip_test(const char *reason) {
    print_error("skipped: %s\n", reason);
    _exit(EXIT_SKIPPED);
}

static bool is_skip(int status) {
    return WIFEXITED(status) && WEXITSTATUS(status) == EXIT_SKIPPED;
}

static bool is_pass(int status) {
    if (WIFSIGNALED(status))
        print_error("%s\n", strsignal(WTERMSIG(status)));
    return status == 0;
}

bool child_passes(pid_t child) {
    const int status = status_of(child);
    if (is_skip(status))
        _exit(EXIT_SKIPPED);
    return is_pass(status);
}

void assert_aborts(void (*body)(void *), void *argument, const char *complaint) {
    REQUIRE(setrlimit(RLIMIT_CORE, &(struct rlimit){0}) == 0);
    const int original = capture_stderr();
    const int status = status_of(start_child(body, argument));
    const char *line = capture_stderr_end(original);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT);
    if (!strstr(line, complaint) || strchr(line, '\n') != line + strlen(line) - 1)
        fail_msg("expected one line with '%s', got '%s'", complaint, line);
}

static void run_body(void *argument) {
    const struct isolated_test *test = argument;
    SKIP_UNLESS(!is_left_out(test->name) && !is_left_out(basename(test->file)), "left out");
    /* Otherwise cmocka would catch the failure and run the remaining tests in this child. */
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    static const int caught[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGSYS};
    for (size_t index = 0; index < COUNT(caught); index++)
        (void)signal(caught[index], SIG_DFL);
    test->body();
}

static void run_isolated(void **state) {
    const int status = status_of(start_child(run_body, *state));
    if (is_skip(status))
        skip();
    assert_true(is_pass(status));
}

int main(int argument_count, char **arguments) {
    static struct CMUnitTest tests[MAX_TESTS];
    const char *wanted = argument_count > 1 ? arguments[1] : "";
    size_t count = 0;
    for (size_t index = 0; index < registered_count; index++) {
        const struct isolated_test *test = registered[index];
        if (strstr(test->file, wanted) || strstr(test->name, wanted))
            tests[count++] = (struct CMUnitTest){
                .name = test->name, .test_func = run_isolated, .initial_state = (void *)test};
    }
    return count == 0 || _cmocka_run_group_tests(arguments[0], tests, count, NULL, NULL) != 0;
}
