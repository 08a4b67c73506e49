/*
 * Runs every scenario of every subject, or those whose names contain the argument. Subjects for
 * another processor need $EMULATOR, a program that takes settings and a command as env does.
 */
#include "tests/left_out.h"
#include "tests/shim/scenario.h"

#include <libgen.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#define LIBRARY "../../.libs/libphalloc.so"

/* Only a hang takes this long. */
enum { DEADLINE_SECONDS = 600, MAX_TESTS = 1024, TEXT = 160 };

enum build { PRELOADED, LINKED };

static const struct subject {
    const char *program;
    enum build build;
} subjects[] = {
    {"./plain", PRELOADED},
    {"./contract_no_pie", PRELOADED},
    {"./contract_shared", LINKED},
    {"./contract_archive", LINKED},
    {"./contract_static", LINKED},
    {"./operators", PRELOADED},
    {"./operators_no_pie", PRELOADED},
    {"./operators_shared", LINKED},
    {"./operators_archive", LINKED},
    {"./operators_static", LINKED},
    {"./plugin_host", PRELOADED},
    {"./own_malloc", PRELOADED},
    {"./wrapped_malloc", PRELOADED},
    {"./own_new", PRELOADED},
    {"./own_new_archive", LINKED},
};

struct trial {
    const struct subject *subject;
    bool control;
    bool left_out;
    unsigned flags;
    char scenario[TEXT];
    char setting[TEXT];
    char module[TEXT];
    char title[3 * TEXT];
};

static struct trial trials[MAX_TESTS];
static struct CMUnitTest tests[MAX_TESTS];
static size_t test_count;

static bool is_given(const char *field) {
    return strcmp(field, "-") != 0;
}

static _Noreturn void become_subject(struct trial *trial, int output) {
    char module[2 * TEXT] = "";
    if (is_given(trial->module))
        (void)snprintf(module, sizeof module, MODULE_PATH, trial->module);
    const char *library = trial->control || trial->subject->build == LINKED ? "" : LIBRARY;
    bool module_first = trial->flags & PRELOAD_BEFORE;
    char preload[5 * TEXT];
    (void)snprintf(preload, sizeof preload, "LD_PRELOAD=%s %s", module_first ? module : library,
                   module_first ? library : module);

    char *environment[] = {preload, is_given(trial->setting) ? trial->setting : NULL, NULL};
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL); /* in its own group, it would miss a Ctrl-C */
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    alarm(DEADLINE_SECONDS);
    const char *program = trial->subject->program;
    const char *allocator = trial->control ? "glibc" : "phalloc";
    const char *emulator = getenv("EMULATOR");
    if (emulator)
        execl(emulator, emulator, preload, environment[1] ? environment[1] : preload, program,
              allocator, trial->scenario, NULL);
    else
        execle(program, program, allocator, trial->scenario, NULL, environment);
    perror(program);
    _exit(EXIT_FAILURE);
}

/* Returns the subject's wait status, and stores what it printed. */
static int run_subject(struct trial *trial, char *printed, size_t capacity) {
    int output = memfd_create("output", MFD_CLOEXEC);
    assert_true(output >= 0);
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0)
        become_subject(trial, output);

    /* Stop any children that it left hanging while its group's number is still its own. */
    siginfo_t ending;
    assert_int_equal(waitid(P_PID, (id_t)child, &ending, WEXITED | WNOWAIT), 0);
    kill(-child, SIGKILL);
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);

    ssize_t length = pread(output, printed, capacity - 1, 0);
    close(output);
    assert_true(length >= 0);
    printed[length] = '\0';
    return status;
}

static bool is_one_diagnostic(const char *text) {
    const char *newline = strchr(text, '\n');
    return strstr(text, "phalloc: ") == text && newline && newline[1] == '\0';
}

static void run_trial(void **state) {
    struct trial *trial = *state;
    if (trial->left_out) {
        print_error("skipped: left out\n");
        skip();
    }
    char printed[4096];
    int status = run_subject(trial, printed, sizeof printed);
    if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_SKIPPED)
        skip();

    bool aborted = WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT;
    bool passed = (trial->flags & ABORTS) == ABORTS ? aborted && is_one_diagnostic(printed)
                                                    : status == 0 && printed[0] == '\0';
    if (!passed)
        fail_msg("%s, and printed:\n%s",
                 WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "Exited", printed);
}

static void add_test(const struct trial *model, const char *file, bool control,
                     const char *wanted) {
    if (test_count == MAX_TESTS)
        abort();
    struct trial *trial = &trials[test_count];
    *trial = *model;
    trial->control = control;
    trial->left_out = is_left_out(model->subject->program) || is_left_out(model->scenario) ||
                      is_left_out(file) || (control && is_left_out("glibc"));
    (void)snprintf(trial->title, sizeof trial->title, "%s %s %s (%s)", model->subject->program,
                   control ? "glibc" : "phalloc", model->scenario, file);
    if (strstr(trial->title, wanted))
        tests[test_count++] = (struct CMUnitTest){
            .name = trial->title, .test_func = run_trial, .initial_state = trial};
}

static bool add_subject(const struct subject *subject, const char *wanted) {
    char command[TEXT];
    (void)snprintf(command, sizeof command, "${EMULATOR:+\"$EMULATOR\"} %s", subject->program);
    FILE *list = popen(command, "r"); /* NOLINT(cert-env33-c): a fixed command */
    if (!list)
        return false;
    struct trial trial = {.subject = subject};
    char file[TEXT];
    char flags[TEXT];
    size_t listed = 0;
    for (; fscanf(list, "%159s %159s %159s %159s %159s", file, trial.scenario, flags, trial.setting,
                  trial.module) == 5;
         listed++) {
        trial.flags = (unsigned)strtoul(flags, NULL, 10);
        if (subject->build == PRELOADED && !(trial.flags & NO_CONTROL))
            add_test(&trial, file, true, wanted);
        add_test(&trial, file, false, wanted);
    }
    return pclose(list) == 0 && listed > 0;
}

int main(int count, char **arguments) {
    if (chdir(dirname(arguments[0])) != 0)
        return EXIT_FAILURE;
    for (size_t i = 0; i < sizeof subjects / sizeof *subjects; i++) {
        if (!add_subject(&subjects[i], count > 1 ? arguments[1] : "")) {
            (void)fprintf(stderr, "%s did not list its scenarios\n", subjects[i].program);
            return EXIT_FAILURE;
        }
    }
    return test_count == 0 || _cmocka_run_group_tests("shim", tests, test_count, NULL, NULL) != 0;
}
