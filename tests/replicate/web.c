/*
 * A random graph that spans several heaps, with an exact model of it in the file `model`. Its edges
 * may be interior, tagged, unaligned, just past a node's end, and across a page boundary.
 *
 *   web make SEED NODES FILE...    only the first heap has roots
 *   web change SEED NODES FILE...  adds that many nodes, and moves and cuts edges, as a program
 * could web check RULE FILE...         fails if a node is gone that the roots lead to; prints how
 * many others are left. RULE is past-end, no-past-end, or
 *                                  aligned, which is without past-end too.
 */
#include "phalloc.h"
#include "tests/heap/support/choices.h"
#include "tests/heap/support/require.h"

#include <malloc.h>
#include <string.h>
#include <sys/auxv.h>

enum { MAX_HEAPS = 4, MAX_NODES = 100000, EDGES = 2, ROOTS = 3, RING = 30, PAGE = 4096 };
/* Zeroes surround each edge, so that no parts of two of them look like a pointer. */
enum { SLOT = 24, WORD = sizeof(uintptr_t) };

static struct {
    size_t count;
    uintptr_t roots[ROOTS];
    struct node {
        uintptr_t address; /* 0 once it is known to be gone */
        size_t size;
        struct edge {
            size_t at;
            uintptr_t to, tag;
        } edges[EDGES];
        bool is_reached;
    } nodes[MAX_NODES];
} model;

static phalloc_heap *heaps[MAX_HEAPS];
static size_t heap_count;
static struct choices choices;
/* Only then may an edge lie past a node's end: later that would bring the next one back to life. */
static bool is_making;

/* Fixed, so that the same bytes look like pointers in each run. The stack is near the top. */
static void *address_for(size_t heap) {
    const uintptr_t end = UINT64_C(2) << (63 - __builtin_clzl(getauxval(AT_RANDOM)));
    return (void *)(end / 8 * 3 + (end >> 47 ? UINT64_C(0xf7) << 32 : 0) + heap * (end >> 8));
}

static struct node *add_node(size_t heap) {
    const size_t size = one_in(&choices, 200)  ? 70000 + choose(&choices, 200000)
                        : one_in(&choices, 10) ? 5000 + choose(&choices, 3000)
                                               : EDGES * SLOT + WORD + choose(&choices, 100);
    void *block = phalloc_heap_calloc(heaps[heap], 1, size);
    REQUIRE(block && model.count < MAX_NODES);
    struct node *node = &model.nodes[model.count++];
    *node = (struct node){.address = (uintptr_t)block, .size = malloc_usable_size(block)};
    memset(block, 0, node->size);
    for (size_t index = 0; index < EDGES; index++)
        node->edges[index].at =
            WORD + index * SLOT + (one_in(&choices, 3) ? choose(&choices, 8) : 0);
    const size_t boundary = PAGE - (node->address + SLOT * 3) % PAGE + SLOT * 3;
    if (boundary + SLOT < node->size)
        node->edges[EDGES - 1].at = boundary - 1 - choose(&choices, WORD - 1);
    return node;
}

static void set_edge(struct node *from, size_t index, const struct node *to) {
    struct edge *edge = &from->edges[index];
    const size_t inside = !to || one_in(&choices, 2)         ? 0
                          : is_making && one_in(&choices, 8) ? to->size
                                                             : choose(&choices, to->size);
    edge->to = to ? to->address + inside : 0;
    edge->tag = to && one_in(&choices, 4) ? UINT64_C(0x7ff8) << 48 : 0;
    memcpy((char *)from->address + edge->at, &(uintptr_t){edge->to | edge->tag}, WORD);
}

static int by_address(const void *one, const void *other) {
    const uintptr_t first = *(const uintptr_t *)one, second = *(const uintptr_t *)other;
    return (first > second) - (first < second);
}

static int has_address(const void *key, const void *item) {
    const uintptr_t address = *(const uintptr_t *)key;
    const struct node *node = item;
    return address < node->address ? -1 : address >= node->address + node->size;
}

static struct node *reached[MAX_NODES];
static size_t reached_count;

static void reach(uintptr_t address) {
    struct node *node = bsearch(&address, model.nodes, model.count, sizeof *node, has_address);
    if (node && !node->is_reached) {
        node->is_reached = true;
        reached[reached_count++] = node;
    }
}

static void trace(const char *rule) {
    const bool past_end = strcmp(rule, "past-end") == 0, aligned = strcmp(rule, "aligned") == 0;
    size_t kept = 0;
    for (size_t index = 0; index < model.count; index++) {
        model.nodes[index].is_reached = false;
        if (model.nodes[index].address)
            model.nodes[kept++] = model.nodes[index];
    }
    qsort(model.nodes, model.count = kept, sizeof *model.nodes, by_address);
    for (size_t root = 0; root < ROOTS; root++)
        reach(model.roots[root]);
    for (size_t done = 0; done < reached_count; done++)
        for (const struct edge *edge = reached[done]->edges; edge < reached[done]->edges + EDGES;
             edge++) {
            if (edge->to && (!aligned || edge->at % WORD == 0))
                reach(edge->to);
            if (edge->to && past_end)
                reach(edge->to - 1);
        }
}

/* Returns the first of a ring of nodes, each of which is in another heap than the one before. */
static struct node *add_ring(void) {
    struct node *first = add_node(0), *last = first;
    for (size_t index = 1; index < RING; index++) {
        struct node *next = add_node(index % heap_count);
        set_edge(last, 0, next);
        last = next;
    }
    set_edge(last, 0, first);
    return first;
}

/* Adds nodes whose edges lead to each other, or to nodes that the roots lead to. */
static void add_nodes(size_t count) {
    const size_t first = model.count;
    for (size_t index = 0; index < count; index++)
        add_node(choose(&choices, heap_count));
    for (size_t index = first; index < model.count; index++)
        for (size_t edge = 0; edge < EDGES; edge++)
            if (choose(&choices, 10) < 6)
                set_edge(&model.nodes[index], edge,
                         reached_count && one_in(&choices, 4)
                             ? reached[choose(&choices, reached_count)]
                             : &model.nodes[first + choose(&choices, count)]);
}

static void make(size_t count) {
    add_nodes(count);
    add_ring();
    for (size_t root = 0; root < ROOTS; root++) {
        struct node *ring = add_ring();
        for (size_t index = 0; index < RING; index++)
            set_edge(ring + index, 1, &model.nodes[choose(&choices, count)]);
        /* A root to a block's start would also keep the block before. */
        model.roots[root] = ring->address + 1;
        REQUIRE(phalloc_root_set(heaps[0], (char[]){(char)('a' + root), 0},
                                 (void *)model.roots[root]) == 0);
    }
}

static void change(size_t count) {
    trace("no-past-end");
    const size_t first = model.count;
    add_nodes(count);
    for (size_t index = 0; index < count / 4; index++)
        set_edge(reached[choose(&choices, reached_count)], 1,
                 one_in(&choices, 3)   ? NULL
                 : one_in(&choices, 2) ? reached[choose(&choices, reached_count)]
                                       : &model.nodes[first + choose(&choices, count)]);
}

static void forget_freed(void) {
    for (struct node *node = model.nodes; node < model.nodes + model.count; node++)
        if (phalloc_references((void *)node->address) < 0)
            node->address = 0;
}

static void check(const char *rule) {
    size_t garbage = 0;
    trace(rule);
    for (const struct node *node = model.nodes; node < model.nodes + model.count; node++) {
        const bool is_live = phalloc_references((void *)node->address) > 0;
        REQUIRE(is_live || !node->is_reached);
        garbage += is_live && !node->is_reached;
        for (const struct edge *edge = node->edges; node->is_reached && edge < node->edges + EDGES;
             edge++)
            REQUIRE(memcmp((char *)node->address + edge->at, &(uintptr_t){edge->to | edge->tag},
                           WORD) == 0);
    }
    printf("%zu\n", garbage);
}

static void transfer_model(bool saves) {
    FILE *file = fopen("model", saves ? "w" : "r");
    const size_t size = (size_t)((char *)(model.nodes + model.count) - (char *)&model);
    REQUIRE(file && (saves ? fwrite(&model, size, 1, file) : fread(&model, 1, sizeof model, file)));
    REQUIRE(fclose(file) == 0);
}

int main(int count, char **arguments) {
    REQUIRE(count >= 3);
    if (strcmp(arguments[1], "empty") == 0)
        return phalloc_close(phalloc_open(arguments[2], NULL)) != 0;
    const bool checks = strcmp(arguments[1], "check") == 0;
    is_making = strcmp(arguments[1], "make") == 0;
    for (char **path = arguments + (checks ? 3 : 4); *path; path++, heap_count++)
        REQUIRE(heap_count < MAX_HEAPS &&
                (heaps[heap_count] = phalloc_open(
                     *path, &(phalloc_open_options){.address = address_for(heap_count)})));
    if (!is_making)
        transfer_model(false);
    if (checks) {
        check(arguments[2]);
        return 0;
    }
    choices.seed = strtoul(arguments[2], NULL, 10);
    forget_freed();
    (is_making ? make : change)(strtoul(arguments[3], NULL, 10));
    transfer_model(true);
    for (size_t heap = 0; heap < heap_count; heap++)
        REQUIRE(phalloc_close(heaps[heap]) == 0);
    return 0;
}
