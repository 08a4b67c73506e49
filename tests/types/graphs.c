/*
 * graphs SEED THREADS STEPS: each thread changes a random graph of typed blocks while cycles run,
 * and compares all that it reads with a model that has no addresses. It finds nodes through a table
 * of weak fields, so it also revives those that a marking has yet to find dead.
 *
 * In the end, the nodes that the model cannot reach must be gone. With an even seed some nodes are
 * untyped.
 */
#include "lib/api/phalloc.h"
#include "tests/heap/support/choices.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#define REQUIRE(condition) \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: not %s\n", __LINE__, #condition), abort()))

enum { NODES = 20000, ROOTS = 3000, EDGES = 3, PINS = 16, WATCHES = 500, MAX_THREADS = 8 };

/* Stacks are still scanned conservatively. Decoys that counted would keep thousands of nodes. */
enum { MAX_STRAYS = 100 };

/* A decoy is the address of some node. It must neither keep that alive nor follow it. */
struct node {
    uint64_t serial; /* from NODES up; its remainder is the node's place in the tables */
    uintptr_t weak, decoy;
    struct {
        uintptr_t edge, decoy;
    } tail[];
};

enum flavour { MOVABLE, LOW_TAGS, HIGH_TAGS, FIXED, UNTYPED, FLAVOURS };

#define BOX (UINT64_C(0xfffc) << 48)
static const uintptr_t tags[FLAVOURS] = {[LOW_TAGS] = 3, [HIGH_TAGS] = BOX};
static const phalloc_gc_type *types[FLAVOURS], *strong_table, *weak_table;

/* Nodes are named by their serials, and 0 names none. Addresses are inverted. */
struct model {
    uint64_t serial, edges[EDGES], weak;
    uintptr_t decoy;
    size_t count; /* of tails, over which the edges are spread */
    enum flavour flavour;
    uint32_t hash;
    bool has_hash, is_reached;
};

static struct graph {
    struct node **roots, **all;
    phalloc_ephemeron *ephemerons[WATCHES];
    phalloc_weak *weak[WATCHES];
} graphs[MAX_THREADS];

static struct world {
    struct graph *graph;
    struct choices choices;
    size_t steps, flavours;
    struct model nodes[NODES];
    uint64_t roots[ROOTS];
    struct watch {
        uint64_t key, value; /* of an ephemeron. The key also has a weak reference */
    } watches[WATCHES];
    struct {
        uint64_t serial;
        uintptr_t address;
    } pins[PINS];
} worlds[MAX_THREADS];

static atomic_size_t cleared_fields, dead_nodes, finalized_nodes;

static void register_types(void) {
    static const size_t first[] = {0}, weak[] = {offsetof(struct node, weak)};
    const uintptr_t masks[FLAVOURS] = {[LOW_TAGS] = 1, [HIGH_TAGS] = BOX};
    for (enum flavour flavour = 0; flavour < UNTYPED; flavour++)
        REQUIRE(types[flavour] = phalloc_gc_register_type(
                    &(phalloc_gc_layout){.head = {sizeof(struct node), NULL, 0, weak, 1},
                                         .tail = {2 * sizeof(uintptr_t), first, 1, NULL, 0},
                                         .tag_mask = masks[flavour],
                                         .reference_tag = masks[flavour],
                                         .movable = flavour != FIXED},
                    NULL));
    REQUIRE(strong_table = phalloc_gc_register_type(
                &(phalloc_gc_layout){.tail = {sizeof(void *), first, 1, NULL, 0}}, NULL));
    REQUIRE(weak_table = phalloc_gc_register_type(
                &(phalloc_gc_layout){.tail = {sizeof(void *), NULL, 0, first, 1}}, NULL));
}

static struct model *model_of(struct world *world, uint64_t serial) {
    return &world->nodes[serial % NODES];
}

static uintptr_t *edge_of(struct node *node, const struct model *model, size_t edge) {
    return &node->tail[model->count > EDGES ? edge * (model->count - 1) / (EDGES - 1) : edge].edge;
}

static size_t count_edges(const struct model *model) {
    return model->count < EDGES ? model->count : EDGES;
}

/* Reads a field once, since a cycle may change it at any moment. */
static struct node *load(const uintptr_t *field, enum flavour flavour) {
    const uintptr_t value = *(const volatile uintptr_t *)field;
    return value && (value & tags[flavour]) == tags[flavour] ? (void *)(value - tags[flavour])
                                                             : NULL;
}

static uintptr_t reference_to(const struct node *node, enum flavour flavour) {
    return node ? (uintptr_t)node + tags[flavour] : 0;
}

static uint64_t serial_of(const struct node *node) {
    return node ? node->serial : 0;
}

static struct node *find(const struct world *world, size_t place) {
    return load((const uintptr_t *)&world->graph->all[place], MOVABLE);
}

static void check_node(struct world *world, struct node *node) {
    struct model *model = model_of(world, node->serial);
    REQUIRE(node->serial == model->serial && find(world, node->serial % NODES) == node);
    REQUIRE(phalloc_gc_type_of(node) == types[model->flavour]);
    REQUIRE(node->decoy == ~model->decoy);
    REQUIRE(!model->has_hash || phalloc_gc_hash(node) == model->hash);
    for (size_t edge = 0; edge < count_edges(model); edge++) {
        const uintptr_t *field = edge_of(node, model, edge);
        REQUIRE(serial_of(load(field, model->flavour)) == model->edges[edge]);
        /* Without its tag, an address in a field is a decoy too. */
        REQUIRE(model->edges[edge] || *field == (tags[model->flavour] ? node->decoy : 0));
        REQUIRE(field[1] == node->decoy);
    }
    const struct node *weak = load(&node->weak, model->flavour);
    if (!weak && model->weak) {
        REQUIRE(serial_of(find(world, model->weak % NODES)) != model->weak);
        model->weak = 0;
        cleared_fields++;
    }
    REQUIRE(serial_of(weak) == model->weak);
}

/* Returns a checked node, or now and then NULL. One of them is too popular to move. */
static struct node *any_node(struct world *world) {
    for (int tries = 0; tries < 3; tries++) {
        struct node *node =
            find(world, one_in(&world->choices, 50) ? 0 : choose(&world->choices, NODES));
        if (node) {
            check_node(world, node);
            return node;
        }
    }
    return NULL;
}

static void set_edge(struct world *world, struct node *from, size_t edge, const struct node *to) {
    struct model *model = model_of(world, from->serial);
    const uintptr_t none = tags[model->flavour] ? from->decoy : 0;
    *edge_of(from, model, edge) = to ? reference_to(to, model->flavour) : none;
    model->edges[edge] = serial_of(to);
}

/* Sizes drift, so that old spans become sparse. A few blocks are long, or large. */
static size_t any_count(struct world *world, size_t step) {
    if (one_in(&world->choices, 500))
        return one_in(&world->choices, 20) ? 20000 : 300 + choose(&world->choices, 1000);
    return step * 12 / world->steps + choose(&world->choices, 3);
}

static struct node *new_node(struct world *world, size_t step) {
    struct choices *choices = &world->choices;
    const enum flavour flavour =
        (enum flavour)choose(choices, one_in(choices, 4) ? world->flavours : FIXED);
    const size_t count = any_count(world, step), place = choose(choices, NODES);
    struct node *node = flavour == UNTYPED
                            ? phalloc_gc_malloc(sizeof *node + count * sizeof *node->tail)
                            : phalloc_gc_new(types[flavour], count);
    REQUIRE(node && !node->serial && !node->weak && !(count && node->tail[count - 1].edge));
    if (find(world, place)) {
        node->serial = 1;
        if (one_in(choices, 4))
            phalloc_gc_free(node);
        return NULL;
    }
    struct model *model = &world->nodes[place];
    node->serial = (model->serial ? model->serial : place) + NODES;
    node->decoy = flavour == UNTYPED ? 0 : (uintptr_t)find(world, choose(choices, NODES));
    *model = (struct model){
        .serial = node->serial, .decoy = ~node->decoy, .count = count, .flavour = flavour};
    for (size_t edge = 0; edge < count_edges(model); edge++) {
        edge_of(node, model, edge)[1] = node->decoy;
        set_edge(world, node, edge, one_in(choices, 4) ? any_node(world) : NULL);
    }
    return world->graph->all[place] = node;
}

/* Replaces a pin. Only the pin can have kept its node alive and in place. */
static void repin(struct world *world, size_t index, const struct node *node) {
    const struct node *old = (void *)~world->pins[index].address;
    if (world->pins[index].serial)
        REQUIRE(old->serial == world->pins[index].serial &&
                find(world, old->serial % NODES) == old && phalloc_gc_unpin(old) == 0);
    REQUIRE(!node || phalloc_gc_pin(node) == 0);
    world->pins[index].serial = serial_of(node);
    world->pins[index].address = ~(uintptr_t)node;
}

static void check_watch(struct world *world, size_t index) {
    const struct watch watch = world->watches[index];
    if (!watch.key)
        return;
    struct node *key = phalloc_weak_get(world->graph->weak[index]);
    struct node *value = phalloc_ephemeron_value(world->graph->ephemerons[index]);
    REQUIRE(phalloc_ephemeron_key(world->graph->ephemerons[index]) == key);
    if (!key) {
        REQUIRE(!value && serial_of(find(world, watch.key % NODES)) != watch.key);
        return;
    }
    REQUIRE(key->serial == watch.key && serial_of(value) == watch.value);
    check_node(world, key);
    check_node(world, value);
}

static void watch(struct world *world, size_t index, struct node *key, struct node *value) {
    check_watch(world, index);
    REQUIRE(world->graph->ephemerons[index] = phalloc_ephemeron_new(key, value));
    REQUIRE(world->graph->weak[index] = phalloc_weak_new(key));
    world->watches[index] = (struct watch){key->serial, value->serial};
}

/* It may run in any thread, and so cannot read the model. Poison is no serial. */
static void finalize(void *block, void *serial) {
    struct node *node = block;
    REQUIRE(node->serial == (uintptr_t)serial);
    REQUIRE(serial_of(load(&node->weak, MOVABLE)) < UINT32_MAX);
    REQUIRE(serial_of(load(&node->tail[0].edge, MOVABLE)) < UINT32_MAX);
    finalized_nodes++;
}

static __attribute__((noinline)) void take_step(struct world *world, size_t step) {
    struct choices *choices = &world->choices;
    struct node *to = one_in(choices, 4) ? any_node(world) : new_node(world, step);
    struct node *from = any_node(world);
    if (!from || one_in(choices, 10)) {
        const size_t root = choose(choices, ROOTS);
        world->graph->roots[root] = to;
        world->roots[root] = serial_of(to);
        return;
    }
    struct model *model = model_of(world, from->serial);
    if (one_in(choices, 1000)) {
        repin(world, choose(choices, PINS), to);
    } else if (one_in(choices, 50) && to) {
        watch(world, choose(choices, WATCHES), from, to);
    } else if (one_in(choices, 50) && model->count && !tags[model->flavour]) {
        const phalloc_finalizer finalizer = {finalize, (void *)from->serial,
                                             PHALLOC_FINALIZE_ANY_ORDER};
        REQUIRE(phalloc_gc_set_finalizer(from, &finalizer, NULL) == 0);
    } else if (one_in(choices, 20)) {
        model->hash = phalloc_gc_hash(from);
        model->has_hash = true;
    } else if (one_in(choices, 10) && model->flavour != UNTYPED) {
        from->weak = reference_to(to, model->flavour);
        model->weak = serial_of(to);
    } else if (model->count) {
        set_edge(world, from, choose(choices, count_edges(model)), to);
    }
}

static void *mutate(void *argument) {
    struct world *world = argument;
    REQUIRE(world->graph->roots = phalloc_gc_new(strong_table, ROOTS));
    REQUIRE(world->graph->all = phalloc_gc_new(weak_table, NODES));
    for (size_t step = 0; step < world->steps; step++) {
        take_step(world, step);
        if (one_in(&world->choices, world->steps / 2))
            REQUIRE(phalloc_gc_collect() == 0);
    }
    for (size_t index = 0; index < PINS; index++)
        repin(world, index, NULL);
    return NULL;
}

static void reach(struct world *world, uint64_t serial) {
    static _Thread_local uint64_t stack[NODES * EDGES + 1];
    size_t depth = 0;
    for (stack[depth++] = serial; depth;) {
        struct model *model = model_of(world, serial = stack[--depth]);
        if (!serial || model->is_reached)
            continue;
        REQUIRE(model->serial == serial);
        model->is_reached = true;
        for (size_t edge = 0; edge < EDGES; edge++)
            stack[depth++] = model->edges[edge];
    }
}

static bool is_reached(struct world *world, uint64_t serial) {
    return serial && model_of(world, serial)->serial == serial &&
           model_of(world, serial)->is_reached;
}

static void reach_all(struct world *world) {
    for (size_t root = 0; root < ROOTS; root++) {
        REQUIRE(serial_of(world->graph->roots[root]) == world->roots[root]);
        reach(world, world->roots[root]);
    }
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        for (const struct watch *watch = world->watches; watch < world->watches + WATCHES;
             watch++) {
            if (!is_reached(world, watch->key) || is_reached(world, watch->value))
                continue;
            reach(world, watch->value);
            has_grown = true;
        }
    }
}

static void *check_all(void *argument) {
    struct world *world = argument;
    size_t strays = 0;
    reach_all(world);
    for (size_t index = 0; index < WATCHES; index++)
        check_watch(world, index);
    for (size_t place = 0; place < NODES; place++) {
        struct node *node = find(world, place);
        REQUIRE(node || !world->nodes[place].is_reached);
        strays += node && !world->nodes[place].is_reached;
        if (node)
            check_node(world, node);
        dead_nodes += !node && world->nodes[place].serial;
    }
    REQUIRE(strays <= MAX_STRAYS);
    return NULL;
}

/* A finalizer that is due keeps nodes alive. */
static void *run_finalizers(void *unused) {
    phalloc_gc_run_finalizers();
    return unused;
}

/* The main thread never holds a node's address, so its stack keeps none alive. */
static void in_threads(size_t count, void *(*run)(void *)) {
    pthread_t threads[MAX_THREADS];
    for (size_t index = 0; index < count; index++)
        REQUIRE(pthread_create(&threads[index], NULL, run, &worlds[index]) == 0);
    for (size_t index = 0; index < count; index++)
        REQUIRE(pthread_join(threads[index], NULL) == 0);
}

int main(int count, char **arguments) {
    REQUIRE(count == 4);
    const size_t seed = strtoul(arguments[1], NULL, 0), threads = strtoul(arguments[2], NULL, 0);
    REQUIRE(threads <= MAX_THREADS);
    register_types();
    phalloc_gc_set_root_scope(PHALLOC_GC_ROOTS_REGISTERED);
    REQUIRE(phalloc_gc_add_roots(graphs, sizeof graphs) == 0);
    for (size_t index = 0; index < threads; index++) {
        worlds[index].graph = &graphs[index];
        worlds[index].choices.seed = seed * MAX_THREADS + index;
        worlds[index].steps = strtoul(arguments[3], NULL, 0);
        worlds[index].flavours = seed % 2 ? UNTYPED : FLAVOURS;
    }
    in_threads(threads, mutate);
    in_threads(1, run_finalizers);
    REQUIRE(phalloc_gc_collect() == 0);
    in_threads(threads, check_all);
    REQUIRE(cleared_fields && dead_nodes && finalized_nodes);
    return 0;
}
