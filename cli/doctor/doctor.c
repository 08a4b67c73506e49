/* phalloc doctor */
#include "cli/common/command.h"
#include "cli/common/measure.h"
#include "cli/common/print.h"
#include "cli/doctor/facilities.h"

#include <err.h>
#include <gnu/libc-version.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

/* A trial takes milliseconds, so one that reaches the limit is stuck. Findings start at COLUMN. */
enum { TIME_LIMIT_SECONDS = 20, COLUMN = 22 };

static const char *const grades[] = {"ok", "limited", "failed"};

/* Waits for a child, and kills it at the limit. An alarm would not do: trials block signals. */
static int await(pid_t child) {
    enum { POLLS_A_SECOND = 1000 };
    int status = 0;
    for (int polls = 0; waitpid(child, &status, WNOHANG) == 0; polls++) {
        if (polls == TIME_LIMIT_SECONDS * POLLS_A_SECOND)
            kill(child, SIGKILL);
        usleep(1000000 / POLLS_A_SECOND);
    }
    return status;
}

static struct finding try_in_child(const struct facility *facility) {
    struct finding *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    finish_printing();
    const pid_t child = shared == MAP_FAILED ? -1 : fork();
    if (child < 0)
        err(EXIT_FAILURE, "cannot start a process");
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        *shared = facility->try();
        _exit(EXIT_SUCCESS);
    }
    const int status = await(child);
    const struct finding finding =
        status == 0 ? *shared
                    : found(GRADE_FAILED, "its trial did not finish: %s", ending_of(status).text);
    munmap(shared, sizeof *shared);
    return finding;
}

static int examine(char **operands) {
    (void)operands;
    (void)signal(SIGCHLD, SIG_DFL);
    struct utsname system = {0};
    uname(&system);
    if (!as_json)
        print("phalloc %s on %s %s, %s, with glibc %s\n\n", PACKAGE_VERSION, system.sysname,
              system.release, system.machine, gnu_get_libc_version());

    int status = EXIT_SUCCESS;
    json_t *checks = need(json_array());
    for (const struct facility *facility = facilities; facility->name; facility++) {
        const struct finding finding = try_in_child(facility);
        const char *meaning = finding.grade == GRADE_OK ? facility->benefit : facility->loss;
        status = finding.grade == GRADE_FAILED ? EXIT_FAILURE : status;
        json_push(checks, "{ss ss so ss}", "name", facility->name, "grade", grades[finding.grade],
                  "finding", json_text(finding.text), "meaning", meaning);
        if (as_json)
            continue;
        print("%-8s %-*s", grades[finding.grade], COLUMN - 9, facility->name);
        print_wrapped(COLUMN, finding.text);
        print("%*s", COLUMN, "");
        print_wrapped(COLUMN, meaning);
    }
    if (as_json)
        print_json(json_pack("{ss so so ss so}", "version", PACKAGE_VERSION, "kernel",
                             json_text(system.release), "machine", json_text(system.machine),
                             "glibc", gnu_get_libc_version(), "checks", checks));
    else
        json_decref(checks);
    return status;
}

const struct command doctor_command = {
    .name = "doctor",
    .summary = "Try what phalloc needs from this system, and explain the results",
    .description =
        "Tries each facility that phalloc uses, and says what the result means. A container, a "
        "service manager or another user can change the results, so run it where the program will "
        "run. It changes no setting.\n\n"
        "A check is limited if phalloc works with something slower or missing. The status is 1 "
        "only if a check has failed.",
    .example = "phalloc doctor\n"
               "phalloc doctor --json | jq '.checks[] | select(.grade != \"ok\")'",
    .flags = (const struct flag[]){JSON_FLAG, {0}},
    .run = examine,
};
