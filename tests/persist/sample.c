/*
 * sample write|check|change FILE: the heap of samples/, which each format's first release wrote.
 *
 * It has two snapshots, counts, garbage, a collection under way and a log, since its writer did not
 * close it. From format 2 on, a checkpoint is half done as well.
 */
#include "phalloc.h"
#include "tests/heap/support/require.h"

#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

enum { RECORDS = 3000, GARBAGE = 500, LAST_ROUND = 4 };

struct record {
    uint64_t index, round, padding[4];
};

/* Round n changes every nth record. */
static void run_round(phalloc_heap *heap, uint64_t round) {
    struct record **records = phalloc_root_get(heap, "records");
    for (size_t index = 0; index < RECORDS; index += round)
        records[index]->round = round;
}

static phalloc_heap *open_heap(const char *path, phalloc_open_options options) {
    phalloc_heap *heap = phalloc_open(path, &options);
    if (!heap)
        (void)fprintf(stderr, "%s\n", phalloc_last_error());
    REQUIRE(heap);
    return heap;
}

static void write_first_run(const char *path) {
    phalloc_heap *heap = open_heap(path, (phalloc_open_options){.address = (void *)0x3000000000});
    struct record **records = phalloc_heap_calloc(heap, RECORDS, sizeof(void *));
    REQUIRE(phalloc_root_set(heap, "records", records) == 0);
    for (size_t index = 0; index < RECORDS; index++) {
        records[index] = phalloc_heap_calloc(heap, 1, sizeof **records);
        records[index]->index = index;
        REQUIRE(index % 7 || phalloc_retain(records[index]) == 2);
    }
    for (size_t index = 0; index < GARBAGE; index++)
        REQUIRE(phalloc_heap_calloc(heap, 1, 200));
    run_round(heap, 1);
    REQUIRE(phalloc_snapshot_keep(heap, "first") > 0);
    run_round(heap, 2);
    REQUIRE(phalloc_close(heap) == 0);
}

/* Dropping a snapshot starts a checkpoint, which the child keeps from ending. */
static void write_sample(const char *path) {
    write_first_run(path);
    phalloc_heap *heap = open_heap(path, (phalloc_open_options){0});
    const pid_t child = fork();
    if (child == 0)
        _exit((int)sleep(60));
    run_round(heap, 3);
    REQUIRE(phalloc_snapshot_keep(heap, "third") > 0 && phalloc_snapshot_keep(heap, "gone") > 0 &&
            phalloc_snapshot_drop(heap, "gone") == 0 && phalloc_heap_gc_begin(heap, NULL) == 0);
    run_round(heap, LAST_ROUND);
    REQUIRE(phalloc_commit(heap) == 0 && kill(child, SIGKILL) == 0);
}

static void check_state(const char *path, const char *snapshot, uint64_t last_round) {
    phalloc_heap *heap = open_heap(
        path, (phalloc_open_options){.flags = PHALLOC_OPEN_READ_ONLY | PHALLOC_OPEN_VERIFY,
                                     .snapshot = snapshot});
    struct record **records = phalloc_root_get(heap, "records");
    for (size_t index = 0; index < RECORDS; index++) {
        uint64_t round = last_round;
        while (index % round)
            round--;
        REQUIRE(records[index]->index == index && records[index]->round == round);
        REQUIRE(phalloc_references(records[index]) == (index % 7 ? 1 : 2));
    }
    REQUIRE(phalloc_close(heap) == 0);
}

/* It makes a commit that leaves what check_state looks at alone, and does not close the heap. */
static void change(const char *path) {
    phalloc_heap *heap = open_heap(path, (phalloc_open_options){0});
    struct record **records = phalloc_root_get(heap, "records");
    for (size_t index = 0; index < RECORDS; index += 50)
        records[index]->padding[0]++;
    REQUIRE(phalloc_commit(heap) == 0);
}

int main(int count, char **arguments) {
    REQUIRE(count == 3);
    if (strcmp(arguments[1], "write") == 0) {
        write_sample(arguments[2]);
    } else if (strcmp(arguments[1], "change") == 0) {
        change(arguments[2]);
    } else {
        check_state(arguments[2], "first", 1);
        check_state(arguments[2], "third", 3);
        check_state(arguments[2], NULL, LAST_ROUND);
    }
    return 0;
}
