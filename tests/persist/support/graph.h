/*
 * A random graph in a persistent heap, with an exact model of it. Its edges may be interior, tagged
 * and unaligned. The model has offsets and no addresses, so that it holds no block alive.
 */
#pragma once

#include "tests/persist/support/heaps.h"

enum { MAX_NODES = 40000, EDGES = 3, GRAPH_ROOTS = 4 };

struct node {
    size_t place, size; /* the place is 0 once it is known to be gone */
    struct edge {
        size_t at, to; /* `to` is a node's number, or 0 */
        size_t inside; /* how far into it */
        bool is_tagged;
    } edges[EDGES];
    bool is_reached;
};

extern struct graph {
    struct choices choices;
    size_t count; /* node 0 is none */
    size_t roots[GRAPH_ROOTS];
    struct node nodes[MAX_NODES];
} graph;

/* Always the same, so that the same bytes look like pointers in each run. */
char *graph_base(void);

static inline void *node_address(size_t number) {
    return graph_base() + graph.nodes[number].place;
}

/* Makes the file. Some of its nodes are garbage. */
phalloc_heap *graph_create(uint64_t seed, size_t nodes);

size_t graph_add(phalloc_heap *heap, size_t size);
void graph_link(size_t from, size_t edge, size_t to);
void graph_root(phalloc_heap *heap, size_t root, size_t number);

/* A node that the roots lead to, or 0. */
size_t graph_wander(void);

/* Adds, cuts and moves edges, and frees nodes, as a program could. */
void graph_change(phalloc_heap *heap, size_t changes);

/* Sets `is_reached`, and returns how many nodes have it. */
size_t graph_trace(void);

/*
 * Requires that the file's latest commit has every node that the roots lead to, as the model has
 * it. Returns how many other blocks it has.
 */
size_t graph_check(void);

/* Whether the latest commit has a block there. It needs graph_check. */
bool is_in_use(const void *block);
