/*
 * run MEGABYTES: replicates a heap of small records with the `phalloc` on PATH, in a directory that
 * it makes in the current one. The standby is reached by TCP on the loopback device. A commit's lag
 * lasts from its return on the primary until a reader of the standby has refreshed and sees it.
 */
#include "phalloc.h"

#include <err.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { RECORD = 128, PAGE = 4096, MAX_COMMITS = 100000, SECONDS_PER_LOAD = 2 };

struct store {
    size_t commits, count;
    _Alignas(PAGE) char records[][RECORD];
};

/* Shared with the reader. */
static volatile struct {
    size_t seen;
    double seen_at[MAX_COMMITS];
} * standby;

static phalloc_heap *heap;
static struct store *store;

static void must(bool succeeded, const char *what) {
    if (!succeeded)
        err(EXIT_FAILURE, "%s", what);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static pid_t fork_child(void) {
    must(fflush(stdout) == 0, "write");
    const pid_t child = fork();
    must(child >= 0, "fork");
    if (!child)
        prctl(PR_SET_PDEATHSIG, SIGTERM);
    return child;
}

static pid_t start(const char *command, int input, int output) {
    const pid_t child = fork_child();
    if (child)
        return child;
    if (dup2(input, STDIN_FILENO) >= 0 && dup2(output, STDOUT_FILENO) >= 0)
        execl("/bin/sh", "sh", "-c", command, NULL);
    _exit(EXIT_FAILURE);
}

static void finish(pid_t child) {
    int status;
    if (waitpid(child, &status, 0) != child || status)
        errx(EXIT_FAILURE, "a command has failed");
}

/* Returns the seconds that a command takes. */
static double run(const char *command) {
    const double started = now();
    finish(start(command, STDIN_FILENO, STDOUT_FILENO));
    return now() - started;
}

/* Commits a change to scattered records. Returns how many pages of the store it has changed. */
static size_t change(size_t records) {
    char *is_changed = calloc(store->count / (PAGE / RECORD) + 1, 1);
    size_t pages = 1;
    must(is_changed && ++store->commits < MAX_COMMITS, "count");
    for (size_t done = 0; done < records; done++) {
        const size_t index = (size_t)random() % store->count;
        memcpy(store->records[index], &store->commits, sizeof store->commits);
        pages += !is_changed[index / (PAGE / RECORD)];
        is_changed[index / (PAGE / RECORD)] = true;
    }
    free(is_changed);
    must(phalloc_commit(heap) == 0, "commit");
    return pages;
}

static void measure_increment(size_t records) {
    const size_t pages = change(records);
    const double seconds =
        run("phalloc heap sums standby | phalloc heap send --base - primary | tee stream | "
            "phalloc heap receive standby >/dev/null");
    struct stat stream;
    must(stat("stream", &stream) == 0, "stream");
    printf("  increment of %5zu pages: %.3f times their size, in %.0f ms\n", pages,
           (double)stream.st_size / (double)(pages * PAGE), seconds * 1e3);
}

/* Starts on a byte from the pipe, since a process that has the primary open cannot be forked. */
static _Noreturn void read_standby(int go) {
    must(read(go, &(char){0}, 1) == 1, "read");
    heap = phalloc_open("standby", &(phalloc_open_options){.flags = PHALLOC_OPEN_READ_ONLY});
    for (must(heap, "open the standby");;) {
        const size_t commits = ((struct store *)phalloc_root_get(heap, "store"))->commits;
        for (const double time = now(); standby->seen < commits; standby->seen++)
            standby->seen_at[standby->seen + 1] = time;
        must(phalloc_await_commit(heap, -1) >= 0 && phalloc_refresh(heap) >= 0, "refresh");
    }
}

static void await_standby(void) {
    while (standby->seen < store->commits) {
        if (waitpid(-1, NULL, WNOHANG) > 0)
            errx(EXIT_FAILURE, "the standby has failed");
        usleep(1000);
    }
}

static int by_value(const void *one, const void *other) {
    return (*(const double *)one > *(const double *)other) -
           (*(const double *)one < *(const double *)other);
}

static void measure_lag(size_t records, unsigned pause_milliseconds) {
    static double lags[MAX_COMMITS];
    const size_t first = store->commits + 1;
    size_t count = 0;
    for (const double started = now(); now() - started < SECONDS_PER_LOAD; count++) {
        change(records);
        lags[count] = -now();
        usleep(pause_milliseconds * 1000);
    }
    await_standby();
    for (size_t index = 0; index < count; index++)
        lags[index] += standby->seen_at[first + index];
    qsort(lags, count, sizeof *lags, by_value);
    printf("  lag of %4zu commits of %4zu records, %3u ms apart: median %.1f ms, worst %.1f ms\n",
           count, records, pause_milliseconds, lags[count / 2] * 1e3, lags[count - 1] * 1e3);
}

static void connect_on_loopback(int *sending, int *receiving) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr *name = (struct sockaddr *)&address;
    const int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    *sending = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    must(listener >= 0 && *sending >= 0 && bind(listener, name, sizeof address) == 0 &&
             listen(listener, 1) == 0 &&
             getsockname(listener, name, &(socklen_t){sizeof address}) == 0 &&
             connect(*sending, name, sizeof address) == 0 &&
             setsockopt(*sending, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) == 0 &&
             (*receiving = accept4(listener, NULL, NULL, SOCK_CLOEXEC)) >= 0,
         "connect");
    close(listener);
}

static void measure_standby(void) {
    int sending, receiving;
    connect_on_loopback(&sending, &receiving);
    run("phalloc heap sums standby >sums");
    const pid_t sender = start("exec phalloc heap send --follow --base sums primary", 0, sending);
    const pid_t receiver = start("exec phalloc heap receive standby >/dev/null", receiving, 1);
    close(sending);
    close(receiving);
    change(1);
    await_standby();
    measure_lag(1, 10);
    measure_lag(1, 0);
    measure_lag(1000, 100);
    measure_lag(1000, 0);
    kill(sender, SIGTERM);
    finish(sender);
    finish(receiver);
}

int main(int count, char **arguments) {
    const size_t bytes = count == 2 ? strtoul(arguments[1], NULL, 10) * 1000000 : 0;
    char directory[] = "replication-XXXXXX";
    int go[2];
    if (!bytes)
        errx(EXIT_FAILURE, "expected a size in megabytes");
    standby =
        mmap(NULL, sizeof *standby, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    must(standby != MAP_FAILED && mkdtemp(directory) && chdir(directory) == 0 && pipe(go) == 0,
         "start");
    const pid_t reader = fork_child();
    if (!reader)
        read_standby(go[0]);
    must((heap = phalloc_open("primary", NULL)) &&
             (store = phalloc_heap_aligned_alloc(heap, PAGE, sizeof *store + bytes)) &&
             phalloc_root_set(heap, "store", store) == 0,
         "create the primary");
    *store = (struct store){.count = bytes / RECORD};
    memset(store->records, 'x', bytes);
    change(0);
    printf("%s MB, whole in %.2f s\n", arguments[1],
           run("phalloc heap send primary | phalloc heap receive standby >/dev/null"));
    measure_increment(1);
    measure_increment(1000);
    must(write(go[1], "", 1) == 1, "write");
    measure_standby();
    kill(reader, SIGTERM);
    waitpid(reader, NULL, 0);
    phalloc_abandon(heap);
    run("rm primary standby stream sums");
    must(chdir("..") == 0 && rmdir(directory) == 0, directory);
    return EXIT_SUCCESS;
}
