/* Many kernels lack /proc/PID/task/TID/children, so the tree is built from each process's parent.
 */
#include "cli/compare/process_tree.h"

#include "cli/common/print.h"

#include <dirent.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/kcmp.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The fields of /proc/PID/stat, as proc(5) numbers them. */
enum { NAME_FIELD = 2, PARENT_FIELD = 4, FIRST_TIME_FIELD = 14, LAST_TIME_FIELD = 17 };

/* Enough for the fields that are read from either file. */
enum { TEXT_BYTES = 512 };

struct process {
    pid_t id, parent;
    long ticks;    /* of processor time, with that of the children that it has waited for */
    bool is_older; /* than the tree, so that its files need no reading */
};

/* Reads the start of a file, and frees its path. On failure, errno says why. */
static bool read_text(char *path, char text[TEXT_BYTES]) {
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    const ssize_t length = file < 0 ? -1 : read(file, text, TEXT_BYTES - 1);
    const int error = errno;
    if (file >= 0)
        close(file);
    free(path);
    errno = error;
    text[length < 0 ? 0 : length] = '\0';
    return length >= 0;
}

/* Returns the next process or thread in a directory, or 0 at its end. */
static pid_t next_id(DIR *directory) {
    for (const struct dirent *entry; (entry = readdir(directory));) {
        const pid_t id = (pid_t)strtol(entry->d_name, NULL, 10);
        if (id > 0)
            return id;
    }
    return 0;
}

/* Listing. */

static int by_id(const void *first, const void *second) {
    return ((const struct process *)first)->id - ((const struct process *)second)->id;
}

static const struct process *find_process(const struct process_tree *tree, pid_t id) {
    return bsearch(&(struct process){.id = id}, tree->processes, tree->count,
                   sizeof *tree->processes, by_id);
}

static struct process_tree list_processes(void) {
    DIR *directory = opendir("/proc");
    struct process_tree tree = {need(malloc(sizeof *tree.processes)), 0};
    if (!directory)
        return tree;
    for (pid_t id; (id = next_id(directory));) {
        tree.processes = need(reallocarray(tree.processes, tree.count + 1, sizeof *tree.processes));
        tree.processes[tree.count++] = (struct process){.id = id};
    }
    closedir(directory);
    qsort(tree.processes, tree.count, sizeof *tree.processes, by_id);
    return tree;
}

/* A process that has gone is left with no parent. */
static void read_parent_and_ticks(struct process *process) {
    char text[TEXT_BYTES];
    /* The name is in parentheses, and may itself contain those and spaces. */
    char *rest = read_text(text_of("/proc/%d/stat", process->id), text) ? strrchr(text, ')') : NULL;
    for (int field = NAME_FIELD; rest && field <= LAST_TIME_FIELD; field++) {
        const long value = strtol(strsep(&rest, " "), NULL, 10);
        if (field == PARENT_FIELD)
            process->parent = (pid_t)value;
        if (field >= FIRST_TIME_FIELD)
            process->ticks += value;
    }
}

static void update_processes(struct process_tree *tree) {
    const struct process_tree listed = list_processes();
    for (size_t index = 0; index < listed.count; index++) {
        struct process *each = &listed.processes[index];
        const struct process *known = find_process(tree, each->id);
        each->is_older = known && known->is_older;
        if (!each->is_older)
            read_parent_and_ticks(each);
    }
    close_process_tree(tree);
    *tree = listed;
}

static bool descends_from(const struct process_tree *tree, const struct process *process,
                          pid_t ancestor) {
    /* The parents were read at different times, so a reused id could make a cycle. */
    for (size_t depth = 0; process && depth < tree->count; depth++) {
        if (process->parent == ancestor)
            return true;
        process = find_process(tree, process->parent);
    }
    return false;
}

/* Measuring. */

/* A child of vfork or posix_spawn reports its parent's memory as its own until it calls exec. */
static bool shares_parents_memory(const struct process *process) {
    return syscall(SYS_kcmp, process->id, process->parent, KCMP_VM, 0, 0) == 0;
}

/* Any live thread reports the whole process, and the main thread may have exited. */
static void add_memory(struct tree_usage *usage, pid_t process) {
    static const char label[] = "\nPss:";
    char *path = text_of("/proc/%d/task", process), text[TEXT_BYTES];
    DIR *threads = opendir(path);
    const char *line = NULL;
    for (pid_t thread; threads && !line && (thread = next_id(threads));) {
        if (read_text(text_of("%s/%d/smaps_rollup", path, thread), text))
            line = strstr(text, label);
        else if (errno == EACCES)
            usage->is_denied = true;
    }
    if (line)
        usage->bytes += strtod(line + strlen(label), NULL) * 1024;
    if (threads)
        closedir(threads);
    free(path);
}

static double seconds_of_reaped_children(void) {
    struct rusage usage;
    getrusage(RUSAGE_CHILDREN, &usage);
    return (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
           (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

struct tree_usage read_process_tree(struct process_tree *tree) {
    update_processes(tree);
    const pid_t self = getpid();
    struct tree_usage usage = {.processor_seconds = seconds_of_reaped_children()};
    for (size_t index = 0; index < tree->count; index++) {
        const struct process *each = &tree->processes[index];
        if (!descends_from(tree, each, self))
            continue;
        usage.processor_seconds += (double)each->ticks / (double)sysconf(_SC_CLK_TCK);
        if (!shares_parents_memory(each))
            add_memory(&usage, each->id);
    }
    return usage;
}

struct process_tree open_process_tree(void) {
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) != 0)
        err(EXIT_FAILURE, "cannot follow the program's processes");
    const struct process_tree tree = list_processes();
    for (size_t index = 0; index < tree.count; index++)
        tree.processes[index].is_older = true;
    return tree;
}

void close_process_tree(struct process_tree *tree) {
    free(tree->processes);
}
