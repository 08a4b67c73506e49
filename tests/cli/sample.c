/*
 * Makes and changes the heaps that heap_test.sh looks at.
 *
 *   sample make FILE     two lists under awkward names, a ring of garbage, and a snapshot
 *   sample change FILE   adds, removes and changes one block, and keeps a snapshot with no name
 *   sample bare FILE     a block, and no root
 *   sample count FILE    keeps two counters equal in each commit, until it is killed
 *   sample check FILE    fails unless the lists are whole and the counters equal
 *   sample hold FILE     under PHALLOC_PERSIST: collects blocks that only spilled pages point to
 */
#include "phalloc.h"
#include "tests/heap/support/require.h"

#include <errno.h>
#include <string.h>

enum { LONG = 1000, SHORT = 3, RING = 100, FAR = 100000 };

static const char long_name[] = "a \"long\" list", short_name[] = "короткий\tсписок";

struct link {
    struct link *next;
    const void *outside;
    char text[48];
};

static phalloc_heap *heap;

static struct link *new_list(size_t count, struct link *list) {
    for (; count; count--) {
        struct link *link = phalloc_heap_calloc(heap, 1, sizeof *link);
        REQUIRE(link);
        *link = (struct link){list, NULL, "needle"};
        list = link;
    }
    return list;
}

static size_t length_of(const char *name) {
    size_t length = 0;
    for (const struct link *link = phalloc_root_get(heap, name); link; link = link->next)
        length++;
    return length;
}

static void make(void) {
    /* A pointer to a block that followed the ring would also lie just past the ring's end. */
    struct link *shorter = new_list(SHORT, NULL), *longer = new_list(LONG, NULL);
    struct link *last = new_list(1, NULL);
    last->next = new_list(RING - 1, last);
    shorter->outside = &last;
    REQUIRE(phalloc_root_set(heap, long_name, longer) == 0 &&
            phalloc_root_set(heap, short_name, shorter) == 0 &&
            phalloc_root_set(heap, "counters", phalloc_heap_calloc(heap, FAR + 1, sizeof(long))) ==
                0 &&
            phalloc_snapshot_keep(heap, "made") > 0);
    printf("%p\n", (void *)last);
}

static void change(void) {
    struct link *old = phalloc_root_get(heap, short_name), *new = new_list(1, old->next);
    free(old);
    ((struct link *)phalloc_root_get(heap, long_name))->text[0]++;
    REQUIRE(phalloc_root_set(heap, short_name, new) == 0 && phalloc_snapshot_keep(heap, NULL) > 0);
}

static void hold(void) {
    enum { HOLDERS = 2000, HOLDER_SIZE = 8192 };
    static struct link **holders[HOLDERS];
    for (size_t index = 0; index < HOLDERS; index++) {
        REQUIRE((holders[index] = calloc(1, HOLDER_SIZE)));
        *holders[index] = new_list(2, NULL);
    }
    phalloc_heap *own = phalloc_persistent_heap();
    phalloc_heap_statistics statistics;
    phalloc_heap_gc_report report;
    REQUIRE(phalloc_commit(own) == 0 && phalloc_heap_get_statistics(own, &statistics) == 0 &&
            statistics.spills && phalloc_heap_gc_begin(own, NULL) < 0 && errno == ENOTSUP);
    REQUIRE(phalloc_heap_gc_begin(heap, NULL) == 0 && phalloc_heap_gc_work(heap, UINT64_MAX) == 0 &&
            phalloc_heap_gc_get_report(heap, &report) == 0);
    REQUIRE(report.held_bytes >= sizeof(struct link) * 2 * HOLDERS && report.freed_blocks <= RING);
}

int main(int count, char **arguments) {
    REQUIRE(count == 3 && (heap = phalloc_open(arguments[2], NULL)));
    long *counters = phalloc_root_get(heap, "counters");
    if (strcmp(arguments[1], "make") == 0)
        make();
    else if (strcmp(arguments[1], "change") == 0)
        change();
    else if (strcmp(arguments[1], "hold") == 0)
        hold();
    else if (strcmp(arguments[1], "bare") == 0)
        new_list(1, NULL);
    else
        REQUIRE(length_of(long_name) == LONG && length_of(short_name) == SHORT &&
                counters[0] == counters[FAR]);
    while (strcmp(arguments[1], "count") == 0) {
        counters[FAR] = ++counters[0];
        REQUIRE(phalloc_commit(heap) == 0);
    }
    return phalloc_close(heap) != 0;
}
