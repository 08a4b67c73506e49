/*
 * Weak links and finalizers through gc.h, under bdwgc and under phalloc's libgc.
 *
 *     run FOLDER [WORKLOAD]     FOLDER has phalloc's libgc.so.1
 *
 * Each figure is the median of a few processes. Processor time includes the marker process. The
 * stall is the longest time that 64 steps took, page faults included.
 */
#include <err.h>
#include <gc/gc.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define LENGTH(array) (sizeof(array) / sizeof *(array))

enum { RUNS = 3, STEPS_PER_READING = 64, LIVE = 1000000, STEPS = 5 * LIVE };
enum figure { SECONDS, PROCESSOR_SECONDS, PEAK_MIB, STALL_MS, CYCLES, FIGURES };

static double longest_stall;
static size_t finalized;

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void step(void) {
    static size_t steps;
    static double last;
    if (steps++ % STEPS_PER_READING)
        return;
    const double time = now();
    if (last > 0 && time - last > longest_stall)
        longest_stall = time - last;
    last = time;
}

static size_t random_below(size_t bound) {
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (state >> 32) % bound;
}

static void *checked(void *block) {
    if (!block)
        errx(EXIT_FAILURE, "out of memory");
    return block;
}

static void *new_linked(void **link) {
    void *block = *link = checked(GC_malloc_atomic(24));
    if (GC_general_register_disappearing_link(link, block) == GC_NO_MEMORY)
        errx(EXIT_FAILURE, "out of memory");
    step();
    return block;
}

static void count(void *block, void *data) {
    (void)block;
    (void)data;
    finalized++;
}

static void *new_finalizable(void) {
    void **block = checked(GC_malloc(24));
    *block = checked(GC_malloc_atomic(24));
    GC_register_finalizer_no_order(block, count, NULL, NULL, NULL);
    step();
    return block;
}

/* Tables of links to garbage are made and dropped, and no link is unregistered. */
static void dropped_tables(void) {
    for (size_t done = 0, length; done < STEPS; done += length) {
        length = 1 + random_below(400000);
        void **links = checked(GC_malloc_atomic(length * sizeof *links));
        for (size_t index = 0; index < length; index++)
            new_linked(&links[index]);
    }
}

/* A million objects have links to them. Now and then one is replaced, amid other garbage. */
static void live_links(void) {
    void **objects = checked(GC_malloc(LIVE * sizeof *objects));
    void **links = checked(GC_malloc_atomic(LIVE * sizeof *links));
    for (size_t done = 0; done < STEPS; done++) {
        const size_t index = done < LIVE ? done : random_below(LIVE);
        if (done < LIVE || done % 32 == 0)
            objects[index] = new_linked(&links[index]);
        checked(GC_malloc(100));
        step();
    }
    if (memcmp(objects, links, LIVE * sizeof *links) != 0)
        errx(EXIT_FAILURE, "a link to a live object was cleared");
}

static void short_finalizers(void) {
    for (size_t done = 0; done < STEPS; done++)
        new_finalizable();
    if (finalized < STEPS / 2)
        errx(EXIT_FAILURE, "few finalizers ran");
}

static void live_finalizers(void) {
    void **objects = checked(GC_malloc(LIVE * sizeof *objects));
    for (size_t done = 0; done < STEPS; done++) {
        if (done < LIVE || done % 32 == 0)
            objects[done < LIVE ? done : random_below(LIVE)] = new_finalizable();
        checked(GC_malloc(100));
        step();
    }
    GC_reachable_here(objects);
    if (!finalized || finalized > STEPS / 32)
        errx(EXIT_FAILURE, "%zu finalizers ran", finalized);
}

static const struct workload {
    const char *name;
    void (*run)(void);
} workloads[] = {
    {"dropped-tables", dropped_tables},
    {"live-links", live_links},
    {"short-finalizers", short_finalizers},
    {"live-finalizers", live_finalizers},
};

/* The child writes the figures that only it knows to its standard output. */
static void run_as_child(const struct workload *workload) {
    GC_INIT();
    workload->run();
    const double figures[FIGURES] = {
        [STALL_MS] = longest_stall * 1e3, [CYCLES] = (double)GC_get_gc_no()};
    exit(fwrite(figures, sizeof figures, 1, stdout) == 1 ? EXIT_SUCCESS : EXIT_FAILURE);
}

static double seconds(struct timeval time) {
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

static void measure(const struct workload *workload, const char *folder, double *figures) {
    int ends[2], status;
    const double start = now();
    const pid_t child = pipe(ends) == 0 ? fork() : -1;
    if (child < 0)
        err(EXIT_FAILURE, "cannot start a process");
    if (child == 0) {
        dup2(ends[1], STDOUT_FILENO);
        setenv("LD_LIBRARY_PATH", folder, 1);
        execl("/proc/self/exe", "run", "--child", workload->name, (char *)NULL);
        err(EXIT_FAILURE, "cannot run itself");
    }
    close(ends[1]);
    struct rusage usage;
    const ssize_t size = FIGURES * sizeof *figures;
    if (read(ends[0], figures, (size_t)size) != size || wait4(child, &status, 0, &usage) < 0 ||
        status)
        errx(EXIT_FAILURE, "%s failed", workload->name);
    close(ends[0]);
    figures[SECONDS] = now() - start;
    figures[PROCESSOR_SECONDS] = seconds(usage.ru_utime) + seconds(usage.ru_stime);
    figures[PEAK_MIB] = (double)usage.ru_maxrss / 1024;
}

static int compare(const void *left, const void *right) {
    const double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static void print_row(const struct workload *workload, const char *collector, const char *folder) {
    double runs[RUNS][FIGURES];
    for (size_t run = 0; run < RUNS; run++)
        measure(workload, folder, runs[run]);
    printf("| %s | %s |", workload->name, collector);
    for (size_t figure = 0; figure < FIGURES; figure++) {
        double values[RUNS];
        for (size_t run = 0; run < RUNS; run++)
            values[run] = runs[run][figure];
        qsort(values, RUNS, sizeof *values, compare);
        printf(" %.*f |", figure <= PROCESSOR_SECONDS ? 2 : figure == STALL_MS, values[RUNS / 2]);
    }
    printf("\n");
    (void)fflush(stdout);
}

int main(int argc, char **argv) {
    char library[4096];
    const bool is_child = argc == 3 && strcmp(argv[1], "--child") == 0;
    (void)snprintf(library, sizeof library, "%s/libgc.so.1", argc > 1 ? argv[1] : "");
    if (!is_child && access(library, R_OK) != 0)
        errx(EXIT_FAILURE, "give the folder of phalloc's libgc.so.1, and perhaps a workload");
    if (!is_child)
        printf("| Workload | Collector | Seconds | Processor seconds | Peak MiB | Stall, ms | "
               "Cycles |\n"
               "|---|---|--:|--:|--:|--:|--:|\n");
    for (const struct workload *each = workloads; each < workloads + LENGTH(workloads); each++) {
        if (argc > 2 && strcmp(argv[2], each->name) != 0)
            continue;
        if (is_child)
            run_as_child(each);
        print_row(each, "bdwgc", "");
        print_row(each, "phalloc", argv[1]);
    }
}
