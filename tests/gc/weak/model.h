/*
 * A model of what a cycle does with weak links, ephemerons, owned stacks and finalizers. Nodes go
 * by their numbers, which are never used twice. 0 stands for NULL.
 */
#pragma once

#include <phalloc.h>
#include <stdbool.h>

enum { MAX_NODES = 2048, ROOTS = 6, FIELDS = 2, LIVES = 2 };

struct model_node {
    int fields[FIELDS], on_stack;
    int links[LIVES]; /* by phalloc_link_life */
    int key, value;
    bool has_finalizer;
    phalloc_finalizer_order order;
    int data;
    bool is_due;
};

struct model {
    int count; /* the highest number so far */
    int roots[ROOTS];
    struct model_node nodes[MAX_NODES];
    bool is_marked[MAX_NODES];
};

/* Sets `is_marked` for what is reachable with no weak link and no finalizer's own block. */
void model_mark(struct model *model);

/* Does what a major cycle does while the program waits. */
void model_collect(struct model *model);
