/*
 * A cache fills, drops nine entries in ten at random, and then defragments what is left.
 *
 * Memory is the process's resident size, less what it had before the cache, over the bytes that the
 * live entries asked for. The least that must move is found from the entries' addresses alone: keep
 * the fullest spans, or the fullest pages, that fit in the target, and move everything else.
 */
#include <err.h>
#include <malloc.h>
#include <math.h>
#include <phalloc.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define TARGET 1.25

enum { SPAN = 64 * 1024, DEFAULT_MEBIBYTES = 256, MAX_MEBIBYTES = 65536 };

/* Sizes are spread evenly over the powers of two between the limits. */
static const struct mix {
    const char *name;
    unsigned least, most;
    bool is_shared; /* one thread fills, another drops, and a third moves */
} mixes[] = {
    {"16 B", 16, 16, false},
    {"100 B", 100, 100, false},
    {"32 B to 512 B", 32, 512, false},
    {"The same, 3 threads", 32, 512, true},
    {"16 B to 4 KiB", 16, 4096, false},
    {"1 KiB to 64 KiB", 1024, 65536, false},
};

static struct {
    const struct mix *mix;
    size_t bytes, count;
    struct entry {
        char *block;
        size_t size;
    } * entries;
} cache;

/* Outside the heap, and resident from the start. */
static void *map(size_t size) {
    void *memory =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (memory == MAP_FAILED)
        err(EXIT_FAILURE, "cannot map %zu bytes", size);
    return memory;
}

static double resident_bytes(void) {
    char text[4096] = "";
    FILE *file = fopen("/proc/self/smaps_rollup", "re");
    const char *line = file && fread(text, 1, sizeof text - 1, file) ? strstr(text, "Rss:") : NULL;
    if (!line || fclose(file) != 0)
        errx(EXIT_FAILURE, "cannot read /proc/self/smaps_rollup");
    return strtod(line + strlen("Rss:"), NULL) * 1024;
}

static double seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void *fill(void *unused) {
    const double ratio = (double)cache.mix->most / cache.mix->least;
    for (size_t total = 0; total < cache.bytes; cache.count++) {
        const size_t size = (size_t)(cache.mix->least * pow(ratio, drand48()));
        char *block = malloc(size);
        if (!block)
            err(EXIT_FAILURE, "cannot fill the cache");
        cache.entries[cache.count] = (struct entry){memset(block, (char)size, size), size};
        total += size;
    }
    return unused;
}

/* Shuffles first, so that neither the frees nor the moves come in order of address. */
static void *shrink(void *unused) {
    for (size_t index = cache.count - 1; index; index--) {
        struct entry *other = &cache.entries[(size_t)(drand48() * (double)(index + 1))];
        const struct entry entry = cache.entries[index];
        cache.entries[index] = *other;
        *other = entry;
    }
    for (const size_t kept = cache.count / 10; cache.count > kept;)
        free(cache.entries[--cache.count].block);
    return unused;
}

static void run_step(void *(*step)(void *)) {
    pthread_t thread;
    if (!cache.mix->is_shared)
        step(NULL);
    else if (pthread_create(&thread, NULL, step, NULL) != 0 || pthread_join(thread, NULL) != 0)
        errx(EXIT_FAILURE, "cannot run a thread");
}

static int fullest_first(const void *left, const void *right) {
    return *(const int *)right - *(const int *)left;
}

static double least_to_move(double live, size_t unit) {
    uintptr_t low = UINTPTR_MAX, high = 0;
    for (const struct entry *entry = cache.entries; entry < cache.entries + cache.count; entry++) {
        const uintptr_t start = (uintptr_t)entry->block;
        low = start / unit < low ? start / unit : low;
        high = (start + entry->size) / unit > high ? (start + entry->size) / unit : high;
    }
    const size_t count = high - low + 1;
    int *held = map(count * sizeof *held);
    for (const struct entry *entry = cache.entries; entry < cache.entries + cache.count; entry++) {
        const uintptr_t end = (uintptr_t)entry->block + entry->size;
        for (uintptr_t from = (uintptr_t)entry->block, to; from < end; from = to) {
            to = (from / unit + 1) * unit;
            held[from / unit - low] += (int)((to < end ? to : end) - from);
        }
    }
    qsort(held, count, sizeof *held, fullest_first);
    double moved = live;
    for (size_t index = 0; index < count && (double)(index * unit) < TARGET * live; index++)
        moved -= held[index];
    munmap(held, count * sizeof *held);
    return moved;
}

/* Returns the bytes moved. */
static double make_pass(void) {
    double moved = 0;
    for (struct entry *entry = cache.entries; entry < cache.entries + cache.count; entry++) {
        char *block = phalloc_defragment(entry->block);
        moved += block == entry->block ? 0 : (double)entry->size;
        entry->block = block;
    }
    return moved;
}

/* Checks their contents on the way. */
static double live_bytes(void) {
    double live = 0;
    for (const struct entry *entry = cache.entries; entry < cache.entries + cache.count; entry++) {
        if (entry->block[0] != (char)entry->size ||
            memcmp(entry->block, entry->block + 1, entry->size - 1) != 0)
            errx(EXIT_FAILURE, "an entry has changed");
        live += (double)entry->size;
    }
    return live;
}

static bool measure(void) {
    cache.entries = map((cache.bytes / cache.mix->least + 1) * sizeof *cache.entries);
    const double baseline = resident_bytes();
    run_step(fill);
    run_step(shrink);
    const double live = live_bytes();
    const double by_spans = least_to_move(live, SPAN);
    const double by_pages = least_to_move(live, (size_t)getpagesize());
    const double before = (resident_bytes() - baseline) / live;

    const double start = seconds();
    double moved = make_pass();
    const double time = (seconds() - start) / (double)cache.count;
    int passes = 1;
    for (double more; (more = make_pass()) > 0; passes++)
        moved += more;
    const double untrimmed = (resident_bytes() - baseline) / live;
    malloc_trim(0);
    const double after = (resident_bytes() - baseline) / live_bytes();

    printf("| %s | %.2fx | %.2fx | %.2fx | %.1f%% | %.1f%% | %.1f%% | %d | %.0f |\n",
           cache.mix->name, before, untrimmed, after, 100 * moved / live, 100 * by_spans / live,
           100 * by_pages / live, passes, time * 1e9);
    return after <= TARGET;
}

int main(int count, char **arguments) {
    char *end = "";
    const unsigned long mebibytes = count > 1 ? strtoul(arguments[1], &end, 10) : DEFAULT_MEBIBYTES;
    if (count > 2 || *end || mebibytes < 1 || mebibytes > MAX_MEBIBYTES)
        errx(2, "expected nothing, or the full cache's size in MiB, from 1 to %d", MAX_MEBIBYTES);
    cache.bytes = mebibytes << 20;
    printf("A cache of %lu MiB shrinks to a tenth. Memory and moves are over its live size.\n\n"
           "| Sizes | Shrunk | Defragmented | And trimmed | Moved | Least, by spans "
           "| Least, by pages | Passes | ns an entry |\n|---|---|---|---|---|---|---|---|---|\n",
           mebibytes);

    bool is_met = true;
    for (cache.mix = mixes; cache.mix < mixes + sizeof mixes / sizeof *mixes; cache.mix++) {
        int status = 0;
        const pid_t child = fflush(stdout) == 0 ? fork() : -1;
        if (child == 0)
            return measure() ? EXIT_SUCCESS : EXIT_FAILURE;
        if (child < 0 || waitpid(child, &status, 0) != child)
            err(EXIT_FAILURE, "cannot run a process");
        is_met &= status == 0;
    }
    printf("\nThe target of %.2fx is %s.\n", TARGET, is_met ? "met" : "missed");
    return is_met ? EXIT_SUCCESS : EXIT_FAILURE;
}
