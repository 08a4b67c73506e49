#include "tests/persist/support/graph.h"

#include "lib/persist/heap/view.h"

#include <malloc.h>

enum { WORD = sizeof(uint64_t) };

struct graph graph;

static struct ph_bitset in_use;

char *graph_base(void) {
    const uintptr_t end = ph_address_space_end();
    return (char *)(end / 8 * 3 + (end >> 47 ? UINT64_C(0xf7) << 32 : 0));
}

static uint64_t value_of(struct edge edge) {
    return edge.to ? ((uintptr_t)node_address(edge.to) + edge.inside) |
                         (edge.is_tagged ? UINT64_C(0x7ff8) << 48 : 0)
                   : 0;
}

/* Some edges lie across the border of two pages. */
static size_t choose_at(const struct node *node, size_t from, size_t room) {
    const size_t seam = ph_round_up(node->place + from + WORD, PH_PAGE) - node->place;
    if (seam + WORD <= from + room && one_in(&graph.choices, 2))
        return seam - 1 - choose(&graph.choices, WORD - 1);
    const size_t at = choose(&graph.choices, room - WORD + 1);
    return from + (one_in(&graph.choices, 4) ? at : ph_round_down(at, WORD));
}

size_t graph_add(phalloc_heap *heap, size_t size) {
    const size_t number = graph.count++;
    REQUIRE(number < MAX_NODES);
    char *block = phalloc_heap_malloc(heap, size);
    REQUIRE(block);
    memcpy(memset(block, 0, malloc_usable_size(block)), &number, WORD);
    struct node *node = &graph.nodes[number];
    *node = (struct node){.place = (size_t)(block - graph_base()), .size = size};
    const size_t room = ph_max(ph_round_down((size - WORD) / EDGES, WORD), WORD);
    for (size_t edge = 0; edge < EDGES && WORD + (edge + 1) * room <= size; edge++)
        node->edges[edge].at = choose_at(node, WORD + edge * room, room);
    return number;
}

void graph_link(size_t from, size_t edge, size_t to) {
    struct edge *link = &graph.nodes[from].edges[edge];
    if (!link->at)
        return;
    link->to = to;
    link->inside =
        to && one_in(&graph.choices, 4) ? choose(&graph.choices, graph.nodes[to].size) : 0;
    link->is_tagged = one_in(&graph.choices, 8);
    const uint64_t value = value_of(*link);
    memcpy((char *)node_address(from) + link->at, &value, WORD);
}

void graph_root(phalloc_heap *heap, size_t root, size_t number) {
    static const char *const names[GRAPH_ROOTS] = {"first", "\"second\"", "троє", "it's 四"};
    graph.roots[root] = number;
    succeeds(phalloc_root_set(heap, names[root], node_address(number)));
}

static size_t choose_size(void) {
    const size_t bound = one_in(&graph.choices, 1000) ? 700000
                         : one_in(&graph.choices, 40) ? 20000
                         : one_in(&graph.choices, 4)  ? 600
                                                      : 100;
    return 16 + choose(&graph.choices, bound);
}

phalloc_heap *graph_create(uint64_t seed, size_t nodes) {
    graph.choices = (struct choices){.seed = seed};
    graph.count = 1;
    phalloc_heap *heap = OPEN(.flags = PHALLOC_OPEN_NEW, .address = graph_base());
    while (graph.count <= nodes)
        graph_add(heap, graph.count <= GRAPH_ROOTS ? 100 : choose_size());
    for (size_t number = 1; number <= nodes; number++)
        for (size_t edge = 0; edge < EDGES; edge++)
            if (number <= GRAPH_ROOTS || one_in(&graph.choices, 2))
                graph_link(number, edge, 1 + choose(&graph.choices, nodes));
    for (size_t root = 0; root < GRAPH_ROOTS; root++)
        graph_root(heap, root, 1 + root);
    return heap;
}

size_t graph_wander(void) {
    size_t number = graph.roots[choose(&graph.choices, GRAPH_ROOTS)];
    for (size_t steps = 0; steps < 40; steps++) {
        const size_t next = graph.nodes[number].edges[choose(&graph.choices, EDGES)].to;
        number = next ? next : number;
    }
    return number;
}

void graph_change(phalloc_heap *heap, size_t changes) {
    for (; changes; changes--) {
        const size_t from = graph_wander(), edge = choose(&graph.choices, EDGES);
        const size_t other = graph_wander(), added = graph_add(heap, choose_size());
        if (one_in(&graph.choices, 4)) {
            free(node_address(added));
            graph.count--;
            graph_link(from, edge, other);
        } else {
            graph_link(added, 0,
                       one_in(&graph.choices, 8) ? other : graph.nodes[from].edges[edge].to);
            graph_link(from, edge, added);
        }
    }
}

size_t graph_trace(void) {
    static size_t queue[MAX_NODES * EDGES];
    size_t end = 0, reached = 0;
    for (size_t number = 0; number < graph.count; number++)
        graph.nodes[number].is_reached = false;
    for (size_t root = 0; root < GRAPH_ROOTS; root++)
        queue[end++] = graph.roots[root];
    for (size_t next = 0; next < end; next++) {
        struct node *node = &graph.nodes[queue[next]];
        if (!queue[next] || node->is_reached)
            continue;
        node->is_reached = true;
        reached++;
        for (size_t edge = 0; edge < EDGES; edge++)
            queue[end++] = node->edges[edge].to;
    }
    return reached;
}

bool is_in_use(const void *block) {
    return ph_bitset_has(&in_use, (size_t)((const char *)block - graph_base()) / PH_MIN_ALIGNMENT);
}

static size_t list_blocks(struct ph_view *view) {
    static struct ph_group group;
    size_t count = 0;
    ph_bitset_clear(&in_use);
    REQUIRE(ph_bitset_reserve(&in_use, ph_slice_bytes(view->slices) / PH_MIN_ALIGNMENT));
    for (size_t slice = 0; slice < view->slices; slice++) {
        REQUIRE(slice % PH_GROUP_SLICES || ph_view_group(view, slice / PH_GROUP_SLICES, &group));
        const struct ph_slice_entry entry = group.entries[slice % PH_GROUP_SLICES];
        for (size_t word = 0; word < PH_SPAN_WORDS; word++) {
            PH_FOR_EACH_BIT (bit, group.live[slice % PH_GROUP_SLICES][word]) {
                const size_t place =
                    ph_slice_bytes(slice) + entry.offset + (word * PH_WORD_BITS + bit) * entry.size;
                ph_bitset_add(&in_use, place / PH_MIN_ALIGNMENT, place / PH_MIN_ALIGNMENT + 1);
                count++;
            }
        }
    }
    return count;
}

static uint64_t word_at(struct ph_view *view, size_t place) {
    static char pages[2][PH_PAGE];
    static size_t first;
    /* Place 0 forgets them. */
    if (!place || first != place / PH_PAGE) {
        first = place / PH_PAGE;
        REQUIRE(ph_view_read(view, ph_page_in(PH_STREAM_DATA, first), pages[0]));
    }
    if (place % PH_PAGE > PH_PAGE - WORD)
        REQUIRE(ph_view_read(view, ph_page_in(PH_STREAM_DATA, first + 1), pages[1]));
    uint64_t word;
    memcpy(&word, (const char *)pages + place % PH_PAGE, WORD);
    return word;
}

size_t graph_check(void) {
    static struct ph_pager pager;
    struct ph_view view;
    REQUIRE(ph_pager_open(&pager, PATH, false) && ph_view_start(&view, &pager, NULL, &pager.error));
    const size_t others = list_blocks(&view) - graph_trace();
    word_at(&view, 0);
    for (size_t number = 1; number < graph.count; number++) {
        const struct node *node = &graph.nodes[number];
        if (!node->is_reached)
            continue;
        REQUIRE(is_in_use(node_address(number)) && word_at(&view, node->place) == number);
        for (const struct edge *edge = node->edges; edge < node->edges + EDGES; edge++)
            REQUIRE(!edge->at || word_at(&view, node->place + edge->at) == value_of(*edge));
    }
    ph_pager_close(&pager);
    return others;
}
