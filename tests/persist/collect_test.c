/* Collection of a heap that no program is using. */
#include "lib/os/vm/mangling.h"
#include "lib/persist/pager/snapshots.h"
#include "tests/persist/support/collections.h"

#include <malloc.h>

static long snapshot_count(void) {
    phalloc_heap *heap = OPEN(.flags = PHALLOC_OPEN_READ_ONLY);
    const long count = phalloc_snapshots(heap, NULL, 0);
    succeeds(phalloc_close(heap));
    return count;
}

/* Leaves a collection in the file, as a kill would. */
static void stop_after(size_t steps) {
    phalloc_heap *heap = OPEN();
    assert_true(ph_collection_begin(inside(heap), FRUGAL, &error));
    for (; steps; steps--)
        assert_true(ph_collection_step(inside(heap), &error));
    assert_false(ph_disk_marker_is_done(&inside(heap)->collection->marker));
    succeeds(phalloc_abandon(heap));
}

FILE_TEST(exactly_the_garbage_of_a_random_graph_is_freed) {
    for (uint64_t seed = 0; seed < 8; seed++) {
        succeeds(phalloc_close(graph_create(seed, seed % 3 ? 3000 : 30000)));
        const size_t garbage = graph_check(), reached = graph_trace();
        assert_true(garbage > 100 && reached > 100);
        const struct ph_collection *collection =
            collect_file(seed % 3 ? FRUGAL : ph_collection_settings(seed * PH_MIB, 0));
        assert_int_equal(collection->status.freed.blocks, garbage);
        assert_int_equal(collection->marker.progress.reached.blocks, reached);
        assert_int_equal(graph_check(), 0);
        assert_int_equal(snapshot_count(), 0);
        succeeds(phalloc_close(OPEN(.flags = PHALLOC_OPEN_VERIFY)));
        unlink(PATH);
    }
}

FILE_TEST(the_file_shrinks_and_keeps_nothing_of_the_work) {
    phalloc_heap *heap = OPEN();
    put(heap, "kept", 1000, 1);
    for (size_t index = 0; index < 2000; index++)
        paint(allocate(heap, 10000), 10000, index);
    succeeds(phalloc_close(heap));
    assert_true(bytes_on_disk(PATH) > 19 * PH_MIB);
    collect_file(ROOMY);
    /* Space that was preallocated and never written would pass for a hole. */
    assert_true((size_t)file_status(PATH).st_blocks * S_BLKSIZE < 200 * PH_KIB);
    assert_true(holds(OPEN(), "kept", 1000, 1));
}

FILE_TEST(a_heap_with_no_roots_is_refused_and_left_as_it_is) {
    phalloc_heap *heap = OPEN();
    allocate(heap, 100);
    assert_false(ph_collection_begin(inside(heap), ROOMY, &error));
    assert_int_equal(error.code, ENOENT);
    assert_int_equal(statistics_of(heap).commits, 0);
}

FILE_TEST(a_pointer_past_the_end_counts_on_request) {
    phalloc_heap *heap = OPEN();
    char **holder = phalloc_heap_calloc(heap, 1, 16);
    *holder = (char *)phalloc_heap_calloc(heap, 1, 64) + 64;
    succeeds(phalloc_root_set(heap, "holder", holder));
    succeeds(phalloc_close(heap));
    assert_int_equal(collect_file(ph_collection_settings(0, PH_RULE_PAST_END))->status.freed.blocks,
                     0);
    assert_int_equal(collect_file(ROOMY)->status.freed.blocks, 1);
}

FILE_TEST(so_does_one_past_the_end_of_the_heap) {
    phalloc_heap *heap = OPEN(.address = graph_base());
    char **holder = phalloc_heap_calloc(heap, 1, 16);
    const size_t others = fill_to_the_end(heap);
    *holder = end_of_first_group();
    succeeds(phalloc_root_set(heap, "holder", holder));
    succeeds(phalloc_close(heap));
    assert_int_equal(collect_file(ph_collection_settings(0, PH_RULE_PAST_END))->status.freed.blocks,
                     others);
    assert_int_equal(collect_file(ROOMY)->status.freed.blocks, 1);
}

/* A block is searched a page at a time, so a jmp_buf's registers can be in a short piece. */
FILE_TEST(a_mangled_pointer_counts_in_the_last_bytes_of_a_page) {
    enum { SIZE = 320 };
    phalloc_heap *heap = OPEN();
    char *holder;
    size_t others = 0;
    for (; (uintptr_t)(holder = phalloc_heap_calloc(heap, 1, SIZE)) % PH_PAGE != PH_PAGE - 64;)
        assert_true(++others < PH_PAGE);
    const uintptr_t word = ph_mangle(ph_mangling(), (uintptr_t)phalloc_heap_calloc(heap, 1, 64));
    memcpy(holder, &word, sizeof word);
    succeeds(phalloc_root_set(heap, "holder", holder));
    succeeds(phalloc_close(heap));
    assert_int_equal(collect_file(ROOMY)->status.freed.blocks, others);
}

/* Works out what the rule keeps of the model, whose edges are its only pointers. */
static size_t count_kept_past_ends(void) {
    static size_t ends[MAX_NODES], places[MAX_NODES * EDGES + GRAPH_ROOTS];
    static bool is_kept[MAX_NODES];
    size_t count = 0, kept = 0;
    for (size_t number = 1; number < graph.count; number++)
        ends[number] = graph.nodes[number].place + malloc_usable_size(node_address(number));
    for (size_t index = 0; index < GRAPH_ROOTS; index++)
        places[count++] = graph.nodes[graph.roots[index]].place;
    while (count) {
        const size_t place = places[--count];
        for (size_t number = 1; number < graph.count; number++) {
            const struct node *node = &graph.nodes[number];
            if (is_kept[number] || place < node->place || place > ends[number])
                continue;
            is_kept[number] = true;
            kept++;
            for (const struct edge *edge = node->edges; edge < node->edges + EDGES; edge++)
                if (edge->to)
                    places[count++] = graph.nodes[edge->to].place + edge->inside;
        }
    }
    return kept;
}

FILE_TEST(pointers_past_ends_keep_exactly_their_blocks_and_are_counted_apart_over_many_runs) {
    phalloc_heap *heap = graph_create(10, 5000);
    const size_t kept = count_kept_past_ends(), reached = graph_trace();
    assert_in_range(kept, reached + 100, graph.count - 100);
    succeeds(phalloc_close(heap));
    const struct ph_collection_settings settings = {.step_effort = 64 * PH_KIB,
                                                    .rules = PH_RULE_PAST_END};
    size_t runs = 0;
    for (bool is_marked = false; !is_marked; runs++) {
        heap = OPEN();
        assert_true(ph_collection_begin(inside(heap), settings, &error) &&
                    ph_collection_step(inside(heap), &error));
        is_marked = ph_disk_marker_is_done(&inside(heap)->collection->marker);
        succeeds(phalloc_abandon(heap));
    }
    const struct ph_collection *collection = collect_file(settings);
    assert_true(collection->is_resumed && runs > 5);
    assert_int_equal(collection->marker.progress.held.blocks, kept - reached);
    assert_int_equal(graph_check(), kept - reached);
}

FILE_TEST(its_snapshot_does_not_stand_in_for_one_that_is_to_be_kept) {
    phalloc_heap *heap = OPEN();
    put(heap, "root", 100, 0);
    assert_true(ph_collection_begin(inside(heap), ROOMY, &error));
    struct ph_view *view = &inside(heap)->collection->marker.view;
    const struct ph_retention retention = {.count = 3};
    assert_true(ph_view_unlock_pager(view, ph_view_lock_pager(view) &&
                                               ph_snapshot_create_if_new(view->pager, retention)));
    assert_true(finish_collecting(heap));
    assert_int_equal(phalloc_snapshots(heap, NULL, 0), 1);
}

FILE_TEST(only_aligned_pointers_count_on_request_but_not_for_a_later_run) {
    phalloc_heap *heap = OPEN(.address = graph_base());
    char *holder = phalloc_heap_calloc(heap, 1, 10000);
    for (size_t at = 0; at < 9000; at += 1020)
        memcpy(holder + at, &(void *){phalloc_heap_calloc(heap, 1, 64)}, sizeof(void *));
    succeeds(phalloc_root_set(heap, "holder", holder));
    const struct ph_collection_settings aligned = ph_collection_settings(0, PH_RULE_ALIGNED);
    assert_true(ph_collection_begin(inside(heap), aligned, &error));
    succeeds(phalloc_close(heap));
    assert_int_equal(collect_file(ROOMY)->status.freed.blocks, 0);
    assert_int_equal(collect_file(aligned)->status.freed.blocks, 4);
}

/* The list may run upwards or downwards, and is far larger than the read cache. */
FILE_TEST(a_list_in_address_order_is_read_about_once) {
    enum { NODES = 200000, SIZE = 64 };
    for (size_t downwards = 0; downwards < 2; downwards++) {
        phalloc_heap *heap = OPEN();
        void **first = phalloc_heap_calloc(heap, 1, SIZE), **last = first;
        for (size_t count = 1; count < NODES; count++) {
            void **next = phalloc_heap_calloc(heap, 1, SIZE);
            *(downwards ? next : last) = downwards ? last : next;
            last = next;
        }
        succeeds(phalloc_root_set(heap, "list", downwards ? last : first));
        succeeds(phalloc_close(heap));
        const struct ph_disk_progress *progress =
            &collect_file(ph_collection_settings(0, 0))->marker.progress;
        assert_int_equal(progress->reached.blocks, NODES);
        assert_in_range(progress->read_bytes, NODES * SIZE, NODES * SIZE / 4 * 5);
        unlink(PATH);
    }
}

FILE_TEST(stopped_after_every_step_it_goes_on_from_there) {
    succeeds(phalloc_close(graph_create(1, 8000)));
    const size_t garbage = graph_check();
    size_t runs = 0;
    bool is_complete;
    const struct ph_collection *collection;
    do {
        phalloc_heap *heap = OPEN();
        assert_true(ph_collection_begin(inside(heap), FRUGAL, &error));
        collection = inside(heap)->collection;
        assert_int_equal(collection->is_resumed, runs++ > 0);
        /* Taking up the sweep again is a step of its own. */
        for (int steps = 1 + ph_disk_marker_is_done(&collection->marker); steps; steps--)
            assert_true(ph_collection_step(inside(heap), &error));
        is_complete = collection->is_complete;
        succeeds(phalloc_abandon(heap));
    } while (!is_complete && runs < 1000);
    assert_in_range(runs, 10, 999);
    assert_int_equal(collection->status.freed.blocks, garbage);
    assert_int_equal(collection->marker.progress.reached.blocks, graph_trace());
    assert_int_equal(graph_check(), 0);
}

FILE_TEST(a_block_that_was_freed_and_reused_between_two_runs_is_spared) {
    phalloc_heap *heap = graph_create(2, 10000);
    const size_t hidden = graph_add(heap, 5000);
    succeeds(phalloc_close(heap));
    stop_after(2);
    heap = OPEN();
    free(node_address(hidden));
    size_t reused;
    do
        reused = graph_add(heap, 5000);
    while (node_address(reused) != node_address(hidden));
    graph_link(1, 0, reused);
    succeeds(phalloc_close(heap));
    const struct ph_collection *collection = collect_file(FRUGAL);
    assert_true(collection->is_resumed && collection->status.spared.blocks);
    graph_check();
}

FILE_TEST(its_snapshot_cannot_be_changed_and_a_restore_cancels_it) {
    phalloc_heap *heap = graph_create(3, 10000);
    succeeds(phalloc_snapshot_keep(heap, "whole"));
    const struct graph *whole = memcpy(new_array(1, sizeof graph), &graph, sizeof graph);
    for (size_t root = 0; root < GRAPH_ROOTS; root++)
        graph_root(heap, root, graph_wander());
    graph_change(heap, 100);
    succeeds(phalloc_close(heap));
    stop_after(1);

    heap = OPEN();
    assert_failed(phalloc_snapshot_drop(heap, PH_COLLECTORS_SNAPSHOT), EBUSY, "a collection");
    assert_failed(phalloc_snapshot_pin(heap, PH_COLLECTORS_SNAPSHOT, 0), EBUSY, "a collection");
    succeeds(phalloc_close(heap));
    succeeds(phalloc_snapshot_restore(PATH, "whole"));
    assert_int_equal(snapshot_count(), 2);
    graph = *whole;
    assert_false(collect_file(FRUGAL)->is_resumed);
    assert_int_equal(graph_check(), 0);
}

FILE_TEST(other_snapshots_keep_their_garbage) {
    phalloc_heap *heap = graph_create(4, 3000);
    succeeds(phalloc_snapshot_keep(heap, "before"));
    succeeds(phalloc_close(heap));
    const size_t garbage = graph_check();
    collect_file(ROOMY);
    succeeds(phalloc_snapshot_restore(PATH, "before"));
    succeeds(phalloc_close(OPEN(.flags = PHALLOC_OPEN_VERIFY)));
    assert_int_equal(graph_check(), garbage);
}

FILE_TEST(damage_to_its_own_work_only_makes_it_start_again) {
    size_t restarts = 0;
    for (size_t page = 0; page < 48; page += 1 + page / 8) {
        succeeds(phalloc_close(graph_create(5, 4000)));
        stop_after(1);
        flip_bit(PATH,
                 offset_in_file(ph_page_in(PH_STREAM_MARK_STATE, page % 32), NULL) + 16 * page, 1);
        phalloc_heap *heap = OPEN();
        assert_true(ph_collection_begin(inside(heap), FRUGAL, &error));
        const bool is_done = finish_collecting(heap);
        restarts += !is_done || !inside(heap)->collection->is_resumed;
        succeeds(phalloc_close(heap));
        if (!is_done)
            assert_false(collect_file(FRUGAL)->is_resumed);
        assert_int_equal(graph_check(), 0);
        unlink(PATH);
    }
    assert_true(restarts > 2);
}

/* Damage */

/* The only way from the first root to a list, a ring and a large block. */
static size_t add_bridge(phalloc_heap *heap, size_t *heads) {
    const size_t bridge = graph_add(heap, 4096);
    for (size_t part = 0; part < EDGES; part++) {
        const size_t first = graph_add(heap, part == 2 ? 400000 : 48);
        size_t last = first;
        for (size_t count = 0; part < 2 && count < 2000; count++) {
            graph_link(graph_add(heap, 48), 0, last);
            last = graph.count - 1;
        }
        graph_link(first, 0, part == 1 ? last : 0);
        graph_link(bridge, part, last);
        heads[part] = part == 1 ? first : last;
    }
    graph_link(1, 0, bridge);
    return bridge;
}

FILE_TEST(after_damage_nothing_is_freed_and_the_orphans_get_a_root) {
    size_t heads[EDGES];
    phalloc_heap *heap = graph_create(6, GRAPH_ROOTS);
    const size_t bridge = add_bridge(heap, heads);
    succeeds(phalloc_close(heap));
    const size_t offset = offset_in_file(page_of(node_address(bridge)), NULL);
    flip_bit(PATH, offset, 0);
    for (size_t round = 0; round < 2; round++) {
        const struct ph_collection *collection = collect_file(FRUGAL);
        assert_int_equal(collection->marker.progress.lost_pages, 1);
        assert_int_equal(collection->status.freed.blocks, 0);
        assert_int_equal(collection->status.adopted.blocks, round ? 0 : EDGES);
    }
    heap = OPEN();
    assert_failed(phalloc_verify(heap), EBADMSG, "fails its checksum");
    size_t found = 0;
    for (const phalloc_orphans *list = root(heap, PHALLOC_LOST_AND_FOUND); list; list = list->next)
        for (size_t index = 0; index < list->count * EDGES; index++)
            found += list->blocks[index / EDGES] == node_address(heads[index % EDGES]);
    assert_int_equal(found, EDGES);
    succeeds(phalloc_close(heap));
    flip_bit(PATH, offset, 0);
    graph_check();
}

FILE_TEST(every_orphan_of_a_random_graph_can_be_found_again_even_after_a_stop) {
    size_t heads[EDGES];
    phalloc_heap *heap = graph_create(7, 10000);
    const size_t bridge = add_bridge(heap, heads);
    succeeds(phalloc_close(heap));
    flip_bit(PATH, offset_in_file(page_of(node_address(bridge)), NULL), 0);
    stop_after(1);
    heap = OPEN();
    for (size_t number = bridge / 2; number < bridge; number++)
        ++*(size_t *)node_address(number);
    succeeds(phalloc_close(heap));
    const struct ph_collection *collection = collect_file(FRUGAL);
    assert_true(collection->is_resumed);
    assert_in_range(collection->status.adopted.blocks, 511,
                    collection->marker.progress.unreached.blocks / 2);
    assert_int_equal(collect_file(FRUGAL)->marker.progress.unreached.blocks, 0);
}

FILE_TEST(a_damaged_page_comes_from_a_snapshot_that_has_the_same) {
    size_t heads[EDGES];
    phalloc_heap *heap = graph_create(8, 1000);
    char *bridge = node_address(add_bridge(heap, heads));
    succeeds(phalloc_snapshot_keep(heap, "old"));
    for (int round = 0; round < 2; round++) {
        *bridge ^= 1;
        succeeds(phalloc_commit(heap));
    }
    succeeds(phalloc_close(heap));
    const size_t offset = offset_in_file(page_of(bridge), NULL);
    flip_bit(PATH, offset, 0);
    const struct ph_collection *collection = collect_file(ROOMY);
    assert_true(collection->marker.progress.salvaged_pages &&
                !collection->marker.progress.lost_pages);
    flip_bit(PATH, offset, 0);
    assert_int_equal(graph_check(), 0);
}

FILE_TEST(a_damaged_table_stops_it_before_anything_is_freed) {
    succeeds(phalloc_close(graph_create(9, 3000)));
    const size_t garbage = graph_check();
    const size_t offset =
        offset_in_file(ph_page_in(PH_STREAM_TABLES, PH_TABLES_GROUP_PAGE + 1), NULL);
    flip_bit(PATH, offset, 0);
    phalloc_heap *heap = OPEN();
    assert_false(ph_collection_begin(inside(heap), ROOMY, &error));
    assert_int_equal(error.code, EBADMSG);
    succeeds(phalloc_close(heap));
    flip_bit(PATH, offset, 0);
    assert_int_equal(graph_check(), garbage);
    assert_int_equal(snapshot_count(), 0);
}
