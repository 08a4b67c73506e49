/* The marker against an exact model. Its only roots are the ones that the test gives it. */
#include "lib/heap/heap.h"
#include "lib/heap/managed.h"
#include "lib/mark/exact.h"
#include "lib/mark/mark.h"
#include "lib/mark/table_sync.h"
#include "lib/os/process/task.h"
#include "tests/heap/support/choices.h"
#include "tests/heap/support/isolate.h"

/* A pointer lies anywhere in a cell of its own. */
enum { CELL = 16, MAX_NODES = 300000, MAX_EDGES = 1000000 };

static struct node {
    char *block;
    size_t size;
    enum ph_kind kind;
    bool freed, reachable;
    size_t first_edge, edges;
} nodes[MAX_NODES];
static size_t node_count, edges[MAX_EDGES], edge_count;

static struct ph_mark_table table;
static struct ph_marker marker;
static struct ph_page_reader pages;

static void add_node(enum ph_kind kind, size_t size) {
    char *block = ph_managed_allocate_slow(kind, size, PH_MIN_ALIGNMENT);
    assert_non_null(block);
    memset(block, 0, size);
    nodes[node_count++] = (struct node){.block = block, .size = size, .kind = kind};
}

static void add_edge(struct node *from, size_t to, size_t misalignment, uintptr_t value) {
    if (!from->edges)
        from->first_edge = edge_count;
    memcpy(from->block + from->edges++ * CELL + misalignment, &value, sizeof value);
    edges[edge_count++] = to;
}

/* Such a value may keep alive both the last block of one run and the first of the next. */
static bool is_ambiguous(uintptr_t value) {
    return value % PH_SLICE_SIZE >= PH_SLICE_SIZE - PH_MAX_LEAD;
}

/* Any of the values that must keep a node alive. */
static uintptr_t pointer_to(struct choices *choices, const struct node *node, bool any_value) {
    const size_t lead = node->kind == PH_KIND_MANAGED_MALLOC ? ph_lead_for_request(node->size) : 0;
    const size_t places[] = {0, 0, node->size, -lead, choose(choices, node->size + 1)};
    const uintptr_t tag = one_in(choices, 4) ? choose(choices, 65536) << 48 : 0;
    const uintptr_t value = (uintptr_t)node->block + places[choose(choices, 5)];
    return (any_value || !is_ambiguous(value) ? value : (uintptr_t)node->block) | tag;
}

static void reach(size_t root) {
    static size_t stack[MAX_EDGES + 1];
    size_t depth = 0;
    for (stack[depth++] = root; depth;) {
        struct node *node = &nodes[stack[--depth]];
        if (node->reachable || node->freed)
            continue;
        node->reachable = true;
        for (size_t edge = 0; node->kind != PH_KIND_POINTER_FREE && edge < node->edges; edge++)
            stack[depth++] = edges[node->first_edge + edge];
    }
}

/* Part of a pointer and the zeroes beside it can happen to make another, which the model lacks. */
static bool has_accidental_pointers(void) {
    size_t count = 0;
    for (const struct node *node = nodes; node < nodes + node_count; node++)
        for (size_t at = 0; at < node->edges * CELL && at + 8 <= node->size + 1; at++) {
            const size_t offset = ph_filter_offset(&marker.filter, node->block + at);
            count += offset < marker.filter.extent ? 1U + is_ambiguous(offset) : 0;
        }
    return count > edge_count;
}

static void mark_from_first_nodes(void *count, uintptr_t stack_pointer) {
    (void)stack_pointer;
    ph_page_reader_open(&pages);
    ph_mark_table_clear(&table, &ph_primary_space, ph_traced_kinds(true), false);
    if (ph_marker_init(&marker, &table) && ph_mark_table_sync_stopped(&table)) {
        ph_mark_prepare(&marker, &pages, NULL);
        /* However many processors there are. */
        marker.max_helpers = 3;
        for (size_t index = 0; index < *(size_t *)count; index++)
            ph_mark_pointer(&marker, nodes[index].block);
        ph_mark_drain(&marker);
    }
    ph_page_reader_close(&pages);
}

/* Returns whether the check could be exact, and not only that nothing reachable is garbage. */
static bool mark_and_check(size_t roots) {
    ph_lock_allocator();
    const uint64_t signals = ph_signals_block();
    assert_true(ph_call_on_unscanned_stack(mark_from_first_nodes, &roots));
    ph_signals_restore(signals);
    ph_unlock_allocator();
    assert_true(table.slices && !marker.read_failed && !table.queue);
    for (size_t index = 0; index < node_count; index++)
        if (index < roots || nodes[index].kind == PH_KIND_MANUAL)
            reach(index);
    const bool exact = !has_accidental_pointers();
    for (const struct node *node = nodes; node < nodes + node_count; node++) {
        const bool is_garbage = !node->reachable && !node->freed;
        if (exact || !is_garbage)
            assert_int_equal(ph_is_unreached(&table, node->block), is_garbage);
    }
    return exact;
}

static void build_random_graph(struct choices *choices, size_t count) {
    node_count = edge_count = 0;
    while (node_count < count) {
        const size_t most = one_in(choices, 2000) ? 2 * PH_MIB : one_in(choices, 20) ? 5000 : 150;
        add_node(one_in(choices, 500) ? PH_KIND_MANUAL : (enum ph_kind)(1 + choose(choices, 3)),
                 choose(choices, most));
    }
    /* From a few islands to one tangle. */
    const bool any_value = one_in(choices, 3);
    const size_t density = 3 + choose(choices, 6);
    for (struct node *node = nodes; node < nodes + count; node++) {
        for (size_t left = ph_min(node->size / CELL, choose(choices, density)); left; left--) {
            const size_t to = choose(choices, count);
            const uintptr_t value = pointer_to(choices, &nodes[to], any_value);
            add_edge(node, to, one_in(choices, 2) ? 0 : choose(choices, 9), value);
        }
    }
    /* These end up in caches and in their spans, with pointers in them and to them. */
    for (struct node *node = nodes; node < nodes + count; node++) {
        node->freed = node->size < PH_SLICE_SIZE && one_in(choices, 10);
        if (node->freed && !ph_heap_free_cached(node->block))
            ph_heap_free(node->block);
    }
}

static void free_graph(void) {
    for (struct node *node = nodes; node < nodes + node_count; node++) {
        memset(node->block, 0, node->edges * CELL);
        if (!node->freed && !ph_heap_free_cached(node->block))
            ph_heap_free(node->block);
    }
}

ISOLATED_TEST(exactly_the_unreachable_blocks_of_random_graphs_are_garbage) {
    size_t exact = 0;
    for (uint64_t seed = 0; seed < 40 || exact < 10; seed++) {
        struct choices choices = {.seed = seed};
        build_random_graph(&choices, seed % 10 ? 100 + choose(&choices, 3000) : 50000);
        exact += mark_and_check(choose(&choices, 10));
        free_graph();
    }
}

static void link_nodes(size_t from, size_t to) {
    add_edge(&nodes[from], to, 0, (uintptr_t)nodes[to].block);
}

ISOLATED_TEST(a_graph_that_overflows_any_stack_is_marked_whole) {
    /* Each level has many twigs and then the next level, so the twigs pile up. Each has a leaf. */
    enum { TWIGS = 1000, LEVELS = 140 };
    add_node(PH_KIND_COLLECTABLE, (size_t)(TWIGS + 1) * CELL);
    for (size_t level = 0; level < LEVELS; level++) {
        const size_t trunk = node_count - 1;
        for (size_t index = 0; index < (size_t)2 * TWIGS; index++)
            add_node(PH_KIND_COLLECTABLE, CELL);
        add_node(PH_KIND_COLLECTABLE, (size_t)(TWIGS + 1) * CELL);
        for (size_t twig = trunk + 1; twig < node_count; twig += 2)
            link_nodes(trunk, twig);
        for (size_t twig = trunk + 1; twig < node_count - 1; twig += 2)
            link_nodes(twig, twig + 1);
    }
    mark_and_check(1);
}

ISOLATED_TEST(every_part_of_a_block_that_is_scanned_in_a_batch_counts) {
    enum { LARGEST = 320, EACH = 200, BLOCKS = LARGEST / CELL * EACH };
    add_node(PH_KIND_COLLECTABLE, (size_t)BLOCKS * CELL);
    /* Each fills its class, but for the padding. */
    for (size_t index = 0; index < BLOCKS; index++) {
        add_node(PH_KIND_COLLECTABLE, (index / EACH + 1) * CELL - PH_END_PADDING);
        link_nodes(0, node_count - 1);
    }
    for (size_t index = 1; index <= BLOCKS; index++) {
        for (size_t at = 0; at < nodes[index].size; at += CELL) {
            add_node(PH_KIND_POINTER_FREE, CELL);
            link_nodes(index, node_count - 1);
        }
    }
    mark_and_check(1);
}

static const void *pausing_thread;
static atomic_size_t calls, misplaced_calls;

/* Only a block's second cell has a pointer, which is inverted. */
static void trace_by_program(const struct ph_trace *trace) {
    if (!ph_trace_calls_program(trace))
        return;
    calls++;
    misplaced_calls += trace->worker->rank || __builtin_thread_pointer() != pausing_thread;
    ph_trace_pointer(trace->worker, (void *)~*(const uintptr_t *)(trace->block + CELL));
}

ISOLATED_TEST(only_the_first_worker_calls_the_program_and_it_misses_no_block) {
    enum {
        ROWS = 400,
        EACH = 200,
        FIRST_TRACED = 1 + ROWS,
        FIRST_LEAF = FIRST_TRACED + ROWS * EACH
    };
    const struct ph_type *type = ph_type_register(&(struct ph_type){.trace = trace_by_program});
    pausing_thread = __builtin_thread_pointer();
    /* The rows are long enough for helpers to start. */
    while (node_count < FIRST_TRACED)
        add_node(PH_KIND_COLLECTABLE, (size_t)32 * ROWS * CELL);
    while (node_count < FIRST_LEAF) {
        add_node(PH_KIND_TYPED, (size_t)2 * CELL);
        assert_non_null(ph_type_assign(nodes[node_count - 1].block, type));
    }
    for (size_t row = 1; row <= ROWS; row++)
        link_nodes(0, row);
    for (size_t index = 0; index < (size_t)ROWS * EACH; index++)
        link_nodes(1 + index / EACH, FIRST_TRACED + index);
    for (struct node *node = nodes + FIRST_TRACED; node < nodes + FIRST_LEAF; node++) {
        add_node(PH_KIND_UNPADDED, CELL);
        add_node(PH_KIND_UNPADDED_POINTER_FREE, CELL);
        memcpy(node->block, &nodes[node_count - 1].block, sizeof(void *));
        add_edge(node, node_count - 2, CELL, ~(uintptr_t)nodes[node_count - 2].block);
    }
    mark_and_check(1);
    assert_true(calls >= (size_t)ROWS * EACH);
    assert_int_equal(misplaced_calls, 0);
    assert_true(ph_is_unreached(&table, nodes[node_count - 1].block));
}

ISOLATED_TEST(a_long_list_is_marked_whole) {
    for (size_t index = 0; index < MAX_NODES; index++)
        add_node(PH_KIND_MANAGED_MALLOC, CELL);
    for (size_t index = 0; index + 2 < MAX_NODES; index++)
        link_nodes(index, index + 1);
    mark_and_check(1);
}

ISOLATED_TEST(a_pointer_that_straddles_two_pieces_of_a_large_block_is_found) {
    enum { SLICES = 200 };
    add_node(PH_KIND_COLLECTABLE, ph_slice_bytes(SLICES + 1));
    char *boundary = (char *)ph_round_up((uintptr_t)nodes->block + 8, PH_SLICE_SIZE);
    for (size_t slice = 0; slice < SLICES; slice++) {
        add_node(PH_KIND_COLLECTABLE, CELL);
        memcpy(boundary + ph_slice_bytes(slice) - 1 - slice % 7, &nodes[slice + 1].block,
               sizeof(char *));
        reach(slice + 1);
    }
    mark_and_check(1);
}

ISOLATED_TEST(repeated_pointers_in_an_array_count_again_once_their_blocks_are_unmarked) {
    enum { ROWS = 4000 };
    for (size_t targets = 1; targets < ROWS; targets *= 5) {
        node_count = edge_count = 0;
        add_node(PH_KIND_COLLECTABLE, (size_t)ROWS * CELL);
        while (node_count <= targets + 1)
            add_node(PH_KIND_COLLECTABLE, CELL);
        for (size_t row = 0; row < ROWS; row++)
            link_nodes(0, 1 + row % targets);
        mark_and_check(1);
        for (size_t index = 0; index <= targets; index++)
            ph_set_unreached(&table, nodes[index].block, true);
        ph_mark_pointer(&marker, nodes->block);
        assert_true(ph_mark_drain(&marker));
        for (size_t index = 0; index <= targets; index++)
            assert_false(ph_is_unreached(&table, nodes[index].block));
        free_graph();
    }
}
