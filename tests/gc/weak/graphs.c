/*
 * Random graphs against the model (model.h). Each round has two parts. In a STORM the graphs change
 * while paced cycles run, and whatever is cleared or finalized must be unreachable in the model.
 * Then one major cycle runs with nothing else going on, and must do exactly what the model does.
 *
 * Nodes are typed and only registered roots count, so no stray word keeps one alive.
 */
#include "tests/gc/paced.h"
#include "tests/gc/probe.h"
#include "tests/gc/weak/model.h"
#include "tests/heap/support/choices.h"

#include <stdatomic.h>
#include <sys/mman.h>

enum { GRAPHS = 3, ROUNDS = 8, CHANGES = 400, CHANGES_PER_STEP = 5, STACK_WORDS = 512 };

struct node {
    struct node *fields[FIELDS];
    phalloc_ephemeron *ephemeron;
    struct node *links[LIVES];
    struct node **stack;
    struct graph *graph;
    int number;
};

static struct graph {
    struct model model;
    struct choices choices;
    struct node *roots[ROOTS];
    struct node *(*stacks)[STACK_WORDS];
    bool is_visited[MAX_NODES];
} graphs[GRAPHS];

static const phalloc_gc_type *node_type;
static int lives; /* how many of the lives links may have */
static bool is_exact;
static atomic_int finalized, seen_cleared, seen_broken;

static int number_of(const struct node *node) {
    return node ? node->number : 0;
}

static struct model_node *model_of(const struct node *node) {
    return &node->graph->model.nodes[node->number];
}

/* Checking. */

static struct node *checked(struct node *node, int number) {
    CHECK_EQUAL(number_of(node), number);
    return node;
}

/* In a storm, a reference may have been cleared that the model still has. */
static struct node *checked_weak(struct graph *graph, struct node *node, int number) {
    if (node || !number || is_exact)
        return checked(node, number);
    model_mark(&graph->model);
    CHECK(!graph->model.is_marked[number]);
    return NULL;
}

static struct node *read_link(const struct node *node, int life) {
    struct node *target = *(struct node *const volatile *)&node->links[life];
    seen_cleared += !target && model_of(node)->links[life];
    return checked_weak(node->graph, target, model_of(node)->links[life]);
}

static struct node *read_key(const struct node *node) {
    struct node *key = node->ephemeron ? phalloc_ephemeron_key(node->ephemeron) : NULL;
    seen_broken += node->ephemeron && !key;
    return checked_weak(node->graph, key, model_of(node)->key);
}

static struct node *read_value(const struct node *node) {
    struct node *value = node->ephemeron ? phalloc_ephemeron_value(node->ephemeron) : NULL;
    return value || read_key(node) ? checked(value, model_of(node)->value) : NULL;
}

static struct node *read_stack(const struct node *node) {
    return checked(node->stack ? *node->stack : NULL, model_of(node)->on_stack);
}

static void visit(const struct node *node) {
    if (!node || node->graph->is_visited[node->number])
        return;
    node->graph->is_visited[node->number] = true;
    for (int field = 0; field < FIELDS; field++)
        visit(checked(node->fields[field], model_of(node)->fields[field]));
    for (int life = 0; life < LIVES; life++)
        visit(read_link(node, life));
    visit(read_key(node));
    visit(read_value(node));
    visit(read_stack(node));
}

static void set_root(struct graph *graph, struct node *node) {
    const size_t root = choose(&graph->choices, ROOTS);
    graph->roots[root] = node;
    graph->model.roots[root] = number_of(node);
}

static void finalize(void *block, void *data) {
    struct node *node = block;
    struct model_node *expected = model_of(node);
    CHECK(expected->has_finalizer);
    CHECK(is_exact ? expected->is_due : !node->graph->model.is_marked[node->number]);
    checked(data, expected->data);
    expected->has_finalizer = expected->is_due = false;
    finalized++;
    if (!is_exact)
        return;
    visit(node);
    if (one_in(&node->graph->choices, 8))
        set_root(node->graph, node);
}

/* Changing. */

/* A long link is not followed: its target's finalizer may be due, which the model cannot know. */
static struct node *any_neighbour(struct node *node) {
    const size_t way = choose(&node->graph->choices, FIELDS + 4);
    return way < FIELDS        ? checked(node->fields[way], model_of(node)->fields[way])
           : way == FIELDS     ? read_link(node, PHALLOC_LINK_SHORT)
           : way == FIELDS + 1 ? read_key(node)
           : way == FIELDS + 2 ? read_value(node)
                               : read_stack(node);
}

static struct node *new_node(struct graph *graph) {
    struct node *node = phalloc_gc_new(node_type, 0);
    CHECK(node && graph->model.count + 1 < MAX_NODES);
    node->graph = graph;
    node->number = ++graph->model.count;
    return node;
}

static struct node *any_node(struct graph *graph) {
    const size_t root = choose(&graph->choices, ROOTS);
    struct node *node = checked(graph->roots[root], graph->model.roots[root]);
    if (!node)
        set_root(graph, node = new_node(graph));
    for (size_t steps = choose(&graph->choices, 24); steps--;) {
        struct node *next = any_neighbour(node);
        node = next ? next : node;
    }
    return node;
}

static void set_link(struct node *node, struct node *target, phalloc_link_life life) {
    void **link = (void **)&node->links[life];
    phalloc_gc_remove_link(link, life);
    *link = target;
    model_of(node)->links[life] = target->number;
    CHECK_EQUAL(phalloc_gc_add_link(link, target, life), 0);
}

static void set_ephemeron(struct node *node, struct node *key, struct node *value) {
    CHECK((node->ephemeron = phalloc_ephemeron_new(key, value)));
    model_of(node)->key = key->number;
    model_of(node)->value = value->number;
}

static void set_stack(struct node *node, struct node *content) {
    if (!node->stack) {
        node->stack = node->graph->stacks[node->number];
        CHECK_EQUAL(phalloc_gc_set_stack(node, node->stack, sizeof *node->graph->stacks), 0);
    }
    *node->stack = content;
    model_of(node)->on_stack = content->number;
}

static void set_finalizer(struct node *node, struct node *data) {
    struct choices *choices = &node->graph->choices;
    struct model_node *expected = model_of(node);
    const phalloc_finalizer finalizer = {one_in(choices, 8) ? NULL : finalize,
                                         one_in(choices, 16) ? data : NULL,
                                         (phalloc_finalizer_order)choose(choices, 4)};
    phalloc_finalizer previous;
    CHECK_EQUAL(phalloc_gc_set_finalizer(node, &finalizer, &previous), 0);
    CHECK_EQUAL(previous.run != NULL, expected->has_finalizer);
    expected->has_finalizer = finalizer.run;
    expected->data = number_of(finalizer.data);
    expected->order = finalizer.order;
}

static NOINLINE void change(struct graph *graph) {
    struct choices *choices = &graph->choices;
    struct node *node = any_node(graph);
    struct node *other = one_in(choices, 2) ? new_node(graph) : any_node(graph);
    const size_t way = choose(choices, 32), field = choose(choices, FIELDS);
    if (way < 10) {
        node->fields[field] = other;
        model_of(node)->fields[field] = other->number;
    } else if (way < 14 && lives) {
        set_link(node, other, (phalloc_link_life)choose(choices, (size_t)lives));
    } else if (way < 19) {
        set_ephemeron(node, one_in(choices, 4) ? other : any_node(graph), other);
    } else if (way < 21) {
        if (node->ephemeron && phalloc_ephemeron_set_value(node->ephemeron, other) == 0)
            model_of(node)->value = other->number;
    } else if (way < 24) {
        set_stack(node, other);
    } else if (way < 31) {
        set_finalizer(node, other);
    } else {
        set_root(graph, other);
    }
}

/* Rounds. */

/* Takes the steps of cycles one at a time, with a few changes after each. */
static void storm_in_steps(void) {
    for (size_t done = 1; done <= CHANGES; done++) {
        if (done % (CHANGES / 2) == CHANGES / 4 && has_setting("PHALLOC_GC_BARRIER", "none"))
            CHECK(run_paced_cycle());
        else if (done % (CHANGES / 2) == CHANGES / 4)
            begin_cycle();
        for (size_t index = 0; index < GRAPHS; index++)
            change(&graphs[index]);
        if (done % CHANGES_PER_STEP == 0)
            phalloc_gc_work(1);
    }
}

static void *change_and_allocate(void *graph) {
    for (size_t done = 0; done < CHANGES; done++) {
        change(graph);
        make_garbage(16 * KIB);
    }
    /* `dirty-pages` reads what was a root at the last pause once more. */
    scrub();
    return NULL;
}

static void storm_in_threads(void) {
    pthread_t threads[GRAPHS];
    for (size_t index = 0; index < GRAPHS; index++)
        threads[index] = start_thread(change_and_allocate, &graphs[index]);
    for (size_t index = 0; index < GRAPHS; index++)
        join_thread(threads[index]);
}

static NOINLINE void end_storm(void) {
    finish_cycle();
    for (size_t index = 0; index < GRAPHS; index++)
        model_mark(&graphs[index].model);
    phalloc_gc_run_finalizers();
}

static NOINLINE void compare_with_model(void) {
    for (struct graph *graph = graphs; graph < graphs + GRAPHS; graph++) {
        model_collect(&graph->model);
        memset(graph->is_visited, 0, sizeof graph->is_visited);
        for (size_t root = 0; root < ROOTS; root++)
            visit(checked(graph->roots[root], graph->model.roots[root]));
    }
    phalloc_gc_run_finalizers();
    for (struct graph *graph = graphs; graph < graphs + GRAPHS; graph++)
        for (int number = 1; number <= graph->model.count; number++)
            CHECK(!graph->model.nodes[number].is_due);
}

static NOINLINE void set_up(void) {
    static const size_t strong[] = {offsetof(struct node, fields[0]),
                                    offsetof(struct node, fields[1]),
                                    offsetof(struct node, ephemeron)};
    const phalloc_gc_layout layout = {
        .head = {.size = sizeof(struct node), .strong = strong, .strong_count = LENGTH(strong)},
        .movable = 1};
    CHECK((node_type = phalloc_gc_register_type(&layout, NULL)));
    phalloc_gc_set_root_scope(PHALLOC_GC_ROOTS_REGISTERED);
    phalloc_gc_settings settings;
    phalloc_gc_get_settings(&settings);
    settings.finalize_on_demand = settings.plain_stacks = 1;
    settings.min_bytes = 4 * MIB;
    phalloc_gc_set_settings(&settings);
    const char *seed = getenv("SEED");
    for (size_t index = 0; index < GRAPHS; index++) {
        struct graph *graph = &graphs[index];
        graph->choices.seed = (seed ? strtoull(seed, NULL, 0) : 0) * GRAPHS + index;
        graph->stacks = mmap(NULL, MAX_NODES * sizeof *graph->stacks, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        CHECK(graph->stacks != MAP_FAILED);
        CHECK_EQUAL(phalloc_gc_add_roots(graph->roots, sizeof graph->roots), 0);
    }
    /* The first block of a span has an address that the allocator itself leaves on the stack. */
    static void *decoy;
    CHECK_EQUAL(phalloc_gc_add_roots(&decoy, sizeof decoy), 0);
    decoy = phalloc_gc_new(node_type, 0);
}

static void play(void (*storm)(void), int lives_of_links) {
    lives = lives_of_links;
    set_up();
    for (size_t round = 0; round < ROUNDS; round++) {
        is_exact = false;
        storm();
        end_storm();
        is_exact = true;
        scrub();
        CHECK_EQUAL(phalloc_gc_collect(), 0);
        compare_with_model();
    }
    CHECK(cycles_as_asked() >= ROUNDS / 2 && finalized > 50 && seen_broken > 50);
    CHECK(!lives || seen_cleared || has_setting("PHALLOC_GC_BARRIER", "snapshot"));
    CHECK(!expects_minor_cycles() || counter("gc.minor_cycles"));
    CHECK(!has_setting("PHALLOC_GC_TEST", "move") || counter("gc.moved_bytes"));
}

/* While there are links, an explicit cycle takes no snapshot. */

PROBE(graphs_with_no_links_match_the_model) {
    play(storm_in_steps, 0);
}

PROBE(graphs_with_short_links_match_the_model) {
    play(storm_in_steps, 1);
}

PROBE(graphs_with_long_links_match_the_model) {
    play(storm_in_steps, LIVES);
}

PROBE(graphs_that_threads_change_match_the_model) {
    require_ptrace();
    play(storm_in_threads, 1);
}
