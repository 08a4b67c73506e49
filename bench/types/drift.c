/*
 * drift MIB [fixed] [collect]: a heap whose object sizes drift, and whose survivors are scattered.
 *
 * Each phase fills a hash table with MIB of records of one size, replaces each a few times, and
 * then keeps a random sixteenth for good. The next phase's records are larger. In the STEADY STATE
 * that follows, records of all those sizes replace each other at random.
 *
 * `fixed` forbids moving. `collect` runs a cycle late in each phase, and prints the heap's size.
 */
#include "drift.h"

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>

enum { KEPT_ONE_IN = 16, TURNOVERS = 2, STEADY_TURNOVERS = 8, CHAIN = 4, MIB = 1 << 20 };

static const size_t sizes[] = {32, 48, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320};
enum { PHASES = sizeof sizes / sizeof *sizes };

struct table {
    struct record **chains;
    size_t count; /* of chains */
};

static struct table kept[PHASES], current;
static size_t kept_bytes;

static size_t random_below(size_t bound) {
    static uint64_t state = 1;
    state = state * UINT64_C(6364136223846793005) + 1;
    return (state >> 32) * bound >> 32;
}

static struct table make_table(size_t count) {
    const struct table table = {new_table(count), count};
    if (!table.chains)
        errx(EXIT_FAILURE, "out of memory");
    return table;
}

/* A size of 0 stands for any. A record's key is its size. */
static void replace_chain(size_t index, size_t size) {
    struct record *chain = NULL;
    for (size_t count = 0; count < CHAIN; count++) {
        const size_t bytes = size ? size : sizes[random_below(PHASES)];
        struct record *record = new_record(bytes);
        if (!record)
            errx(EXIT_FAILURE, "out of memory");
        record->next = chain;
        record->key = bytes;
        chain = record;
    }
    current.chains[index] = chain;
}

static void fill_and_turn_over(size_t bytes, size_t size, size_t turnovers) {
    current = make_table(bytes / (size ? size : sizes[PHASES / 2]) / CHAIN);
    for (size_t index = 0; index < current.count; index++)
        replace_chain(index, size);
    for (size_t count = 0; count < turnovers * current.count; count++)
        replace_chain(random_below(current.count), size);
}

static void keep_survivors(struct table *survivors) {
    *survivors = make_table(current.count / KEPT_ONE_IN);
    for (size_t index = 0; index < survivors->count; index++) {
        for (size_t count = 0; count < CHAIN; count++) {
            struct record **chain =
                &current.chains[index * KEPT_ONE_IN + count * CHAIN + random_below(CHAIN)];
            struct record *record = *chain;
            record->next = survivors->chains[index];
            survivors->chains[index] = record;
            kept_bytes += record->key;
            *chain = NULL;
        }
    }
    kept_bytes += survivors->count * sizeof(struct record *);
    /* A stale pointer to the table must not keep all of its records. */
    explicit_bzero(current.chains, current.count * sizeof(struct record *));
}

static size_t bytes_in(struct table table) {
    size_t bytes = table.count * sizeof(struct record *);
    for (size_t index = 0; index < table.count; index++)
        for (const struct record *record = table.chains[index]; record; record = record->next)
            bytes += record->key;
    return bytes;
}

static void collect_and_print(void) {
    collect();
    printf(" %.2f", (double)read_usage().heap_bytes / (double)(kept_bytes + bytes_in(current)));
}

static void print_usage(const char *name, struct usage from, struct usage to) {
    printf("\n%s: %zu cycles", name, to.cycles - from.cycles);
    if (to.traced_bytes > from.traced_bytes)
        printf(", %.2f%% of traced bytes moved, %zu of %zu pauses over 1 ms",
               100 * (double)(to.moved_bytes - from.moved_bytes) /
                   (double)(to.traced_bytes - from.traced_bytes),
               to.late_pauses - from.late_pauses, to.pauses - from.pauses);
}

static bool has_argument(char **arguments, const char *word) {
    while (*arguments && strcmp(*arguments, word) != 0)
        arguments++;
    return *arguments;
}

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

int main(int count, char **arguments) {
    const size_t bytes = count > 1 ? strtoul(arguments[1], NULL, 10) * MIB : 0;
    if (!bytes)
        errx(EXIT_FAILURE, "usage: drift MIB [fixed] [collect]");
    const bool collects = has_argument(arguments, "collect");
    const double started_at = seconds();
    start(!has_argument(arguments, "fixed"));
    if (collects)
        printf("heap over live size, after a cycle in each phase and the steady state:");
    for (size_t phase = 0; phase < PHASES; phase++) {
        fill_and_turn_over(bytes, sizes[phase], TURNOVERS);
        if (collects)
            collect_and_print();
        keep_survivors(&kept[phase]);
    }
    const struct usage drifted = read_usage();
    fill_and_turn_over(bytes, 0, STEADY_TURNOVERS);
    if (collects)
        collect_and_print();
    const struct usage steady = read_usage();
    size_t found = 0;
    for (size_t phase = 0; phase < PHASES; phase++)
        found += bytes_in(kept[phase]);
    if (found != kept_bytes)
        errx(EXIT_FAILURE, "the survivors are damaged");
    print_usage("drift", (struct usage){0}, drifted);
    print_usage("steady state", drifted, steady);
    struct rusage resources;
    getrusage(RUSAGE_SELF, &resources);
    printf("\nlive %zu MiB, peak %ld MiB, %.2f s", (kept_bytes + bytes_in(current)) / MIB,
           resources.ru_maxrss / 1024, seconds() - started_at);
    printf(steady.pauses ? ", longest pause %.1f ms\n" : "\n", (double)steady.longest_pause / 1e6);
    return EXIT_SUCCESS;
}
