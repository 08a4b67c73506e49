#include "cli/run/summary.h"

#include "cli/common/command.h"
#include "cli/common/measure.h"
#include "cli/common/print.h"
#include "cli/common/variables.h"
#include "cli/common/warnings.h"

#include <dirent.h>
#include <err.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* Waiting. */

static bool should_pass_on(const siginfo_t *signal, pid_t child) {
    /* The terminal signals the whole group, but tells only a session's leader of a hangup. */
    if (signal->si_code == SI_KERNEL)
        return signal->si_signo == SIGHUP && getsid(0) == getpid();
    return signal->si_signo != SIGCHLD && signal->si_pid != child;
}

/* Runs the child, and returns its status from wait. Leaves signals blocked. */
static int supervise(const char *binary, char *const *command, pid_t *child) {
    sigset_t awaited, inherited;
    sigfillset(&awaited);
    /* The shell must see us stop and go on with the rest of the job. */
    const int job_control[] = {SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT};
    for (size_t index = 0; index < COUNT(job_control); index++)
        sigdelset(&awaited, job_control[index]);
    sigprocmask(SIG_BLOCK, &awaited, &inherited);
    const sighandler_t on_child = signal(SIGCHLD, SIG_DFL);

    *child = fork();
    if (*child < 0) {
        warn("cannot run %s", command[0]);
        return W_EXITCODE(EXIT_CANNOT_RUN, 0);
    }
    if (*child == 0) {
        /* SIGKILL cannot be passed on, so have the kernel send it when we die. */
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        (void)signal(SIGCHLD, on_child);
        sigprocmask(SIG_SETMASK, &inherited, NULL);
        execute(binary, command);
    }
    int status = 0;
    while (waitpid(*child, &status, WNOHANG) == 0) {
        siginfo_t signal;
        if (sigwaitinfo(&awaited, &signal) > 0 && should_pass_on(&signal, *child))
            kill(*child, signal.si_signo);
    }
    return status;
}

static int end_as_child_did(int status) {
    if (WIFEXITED(status))
        return WEXITSTATUS(status);
    sigset_t fatal;
    sigemptyset(&fatal);
    sigaddset(&fatal, WTERMSIG(status));
    /* Our core dump would replace the program's. */
    prctl(PR_SET_DUMPABLE, 0);
    (void)signal(WTERMSIG(status), SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &fatal, NULL);
    (void)raise(WTERMSIG(status));
    return 128 + WTERMSIG(status);
}

/* The reports. */

static char *make_folder(void) {
    const char *parent = getenv("TMPDIR");
    /* PHALLOC_STATS would expand a % in the path. */
    parent = parent && *parent == '/' && !strchr(parent, '%') ? parent : "/tmp";
    char *folder = text_of("%s/phalloc-XXXXXX", parent);
    if (!mkdtemp(folder))
        err(EXIT_FAILURE, "cannot make a folder in %s", parent);
    return folder;
}

/* Removes the folder, and returns an array of the reports that were in it. */
static json_t *take_reports(const char *folder) {
    json_t *reports = need(json_array());
    DIR *listing = opendir(folder);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        char *path = text_of("%s/%s", folder, entry->d_name);
        if (entry->d_name[0] != '.') {
            json_array_append_new(reports, json_load_file(path, 0, NULL));
            unlink(path);
        }
        free(path);
    }
    if (listing)
        closedir(listing);
    rmdir(folder);
    return reports;
}

static bool has_report_of(const json_t *reports, pid_t process) {
    for (size_t index = 0; index < json_array_size(reports); index++)
        if (json_integer_value(json_object_get(json_array_get(reports, index), "pid")) == process)
            return true;
    return false;
}

static void print_summary(const json_t *reports, const char *subject) {
    const double refills = counter_total(reports, "activity", "refills"),
                 large = counter_total(reports, "activity", "large_allocations"),
                 blocks = counter_total(reports, "heap", "allocated_blocks"),
                 cycles = counter_total(reports, "gc", "cycles");
    if (refills + large == 0) {
        print_to(stderr,
                 "phalloc did not serve %s: it allocated nothing, or has a malloc of its own\n",
                 subject);
        return;
    }
    print_to(
        stderr,
        "phalloc served %s: %.0f cache refill%s, %.0f large block%s, %s returned to the system\n",
        subject, refills, plural((size_t)refills), large, plural((size_t)large),
        size_text(counter_total(reports, "system", "released_bytes")).text);
    print_to(stderr, "  at exit: %s live in %.0f block%s, %s resident (--stats shows more)\n",
             size_text(counter_total(reports, "heap", "allocated_bytes")).text, blocks,
             plural((size_t)blocks),
             size_text(counter_total(reports, "heap", "resident_bytes")).text);
    if (cycles > 0)
        print_to(stderr, "  %.0f collection cycle%s reclaimed %s\n", cycles, plural((size_t)cycles),
                 size_text(counter_total(reports, "gc", "reclaimed_bytes")).text);
    char *warnings = describe_warnings(reports, "  ", "\n");
    if (warnings)
        print_to(stderr, "%s", warnings);
    free(warnings);
}

int run_and_summarise(const struct program *program, char *const *command) {
    char *folder = make_folder(), *pattern = text_of("%s/%%p.json", folder);
    set_variable("PHALLOC_STATS", pattern);
    pid_t child;
    const int status = supervise(program->binary, command, &child);

    json_t *reports = take_reports(folder);
    const size_t count = json_array_size(reports);
    char *subject = text_of(has_report_of(reports, child) ? "%s" : "what %s started", command[0]);
    if (count > 1)
        append(&subject, " (totals of %zu processes)", count);
    if (count > 0)
        print_summary(reports, subject);
    else if (!program->is_out_of_reach)
        print_to(stderr, "phalloc has no summary of %s, which ended by %s\n", command[0],
                 WIFSIGNALED(status) ? "a signal" : "_exit, as some shells do");
    json_decref(reports);
    free(subject);
    free(pattern);
    free(folder);
    return end_as_child_did(status);
}
