/*
 * Makes and changes the heaps that undo_test.sh collects. They have blocks that only offsets lead
 * to, which a collection frees, and one that only a pointer just past its end leads to.
 *
 *   hidden make FILE COUNT       so many blocks of the first kind
 *   hidden leak FILE COUNT       so many blocks of 4 MiB that were never written
 *   hidden note FILE             adds a root, and commits
 *   hidden keep FILE COUNT       keeps so many snapshots with no name, as a program does by default
 *   hidden fill FILE COUNT       keeps snapshots with names until there are so many
 *   hidden check FILE            counts the intact blocks of the first kind, then of the other
 */
#include "phalloc.h"
#include "tests/heap/support/require.h"

#include <string.h>

enum { ARRAY_SIZE = 2048 };

struct index {
    char *array_end;
    size_t count;
    size_t offsets[]; /* from the index */
};

static phalloc_heap *heap;

static size_t size_of(size_t number) {
    return number % 50 == 49 ? 300000 : 16 + number * 997 % 30000;
}

static char *new_block(size_t size, size_t number) {
    char *block = phalloc_heap_malloc(heap, size);
    REQUIRE(block && phalloc_retain(block) == 2);
    return memset(block, 'a' + (int)(number % 26), size);
}

/* A freed block has lost its second reference, even if its bytes are still there. */
static int is_whole(const char *block, size_t size, size_t number) {
    return phalloc_references(block) == 2 && block[0] == 'a' + (int)(number % 26) &&
           memcmp(block, block + 1, size - 1) == 0;
}

static void make(size_t count) {
    struct index *index = phalloc_heap_calloc(heap, 1, sizeof *index + count * sizeof(size_t));
    REQUIRE(index && phalloc_root_set(heap, "index", index) == 0);
    index->array_end = new_block(ARRAY_SIZE, 0) + ARRAY_SIZE;
    /* The block that the pointer is also the start of. */
    void *next = phalloc_heap_calloc(heap, 1, ARRAY_SIZE);
    REQUIRE(next == index->array_end && phalloc_root_set(heap, "next", next) == 0);
    for (; index->count < count; index->count++)
        index->offsets[index->count] =
            (uintptr_t)new_block(size_of(index->count), index->count) - (uintptr_t)index;
}

static void check(void) {
    const struct index *index = phalloc_root_get(heap, "index");
    int whole = 0;
    for (size_t number = 0; number < index->count; number++)
        whole += is_whole((const char *)index + index->offsets[number], size_of(number), number);
    printf("%d %d\n", whole, is_whole(index->array_end - ARRAY_SIZE, ARRAY_SIZE, 0));
}

static void fill(long count) {
    for (long number = phalloc_snapshots(heap, NULL, 0); number < count; number++) {
        char name[32];
        (void)snprintf(name, sizeof name, "own-%ld", number);
        REQUIRE(phalloc_snapshot_keep(heap, name) > 0);
    }
}

int main(int count, char **arguments) {
    REQUIRE(count >= 3 && (heap = phalloc_open(arguments[2], NULL)));
    long number = count > 3 ? strtol(arguments[3], NULL, 10) : 0;
    if (strcmp(arguments[1], "check") == 0) {
        check();
        return phalloc_abandon(heap) != 0;
    }
    if (strcmp(arguments[1], "make") == 0)
        make((size_t)number);
    else if (strcmp(arguments[1], "note") == 0)
        REQUIRE(phalloc_root_set(heap, "note", phalloc_root_get(heap, "next")) == 0);
    else if (strcmp(arguments[1], "leak") == 0)
        while (number--)
            REQUIRE(phalloc_heap_malloc(heap, 4 << 20));
    else if (strcmp(arguments[1], "fill") == 0)
        fill(number);
    else
        while (number--)
            REQUIRE(phalloc_snapshot_keep(heap, NULL) > 0);
    return phalloc_close(heap) != 0;
}
