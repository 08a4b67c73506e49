/* Collection on a simulated disk, with a power cut, a kill or a failure at each of its calls. */
#include "tests/persist/support/collections.h"
#include "tests/persist/support/disk.h"

enum { NODES = 1200 };

static size_t moments, last_moment;

static void count_moment(void) {
    if (++moments == last_moment) {
        disk_imagine_cut();
        disk.is_dead = true;
    }
}

/* The heap's garbage is in several groups, so that the sweep commits more than once. */
static void build(uint64_t seed) {
    disk_reset(seed);
    phalloc_heap *heap = graph_create(1, NODES);
    for (size_t count = 0; count < 2; count++) {
        allocate(heap, 3 * PH_MIB);
        graph_add(heap, 700 * (count + 2));
    }
    succeeds(phalloc_close(heap));
    moments = disk.calls = 0;
}

static bool try_to_collect(void) {
    phalloc_heap *heap = phalloc_open(PATH, NULL);
    const bool is_done =
        heap && ph_collection_begin(inside(heap), FRUGAL, &error) && finish_collecting(heap);
    return heap && (is_done ? phalloc_close(heap) : phalloc_abandon(heap)) == 0 && is_done;
}

/*
 * A program runs before the collection resumes, and allocates the blocks freed so far. It leaves
 * some unwritten, so only the sweep's position can say that they are no longer garbage.
 */
static bool use_and_resume(bool uses) {
    enum { UNWRITTEN = 40 };
    graph_check();
    void *unwritten[UNWRITTEN];
    if (uses) {
        phalloc_heap *heap = OPEN();
        for (size_t index = 0; index < UNWRITTEN; index++) {
            const char name[] = {(char)('0' + index), '\0'};
            succeeds(phalloc_root_set(heap, name, unwritten[index] = allocate(heap, 16 * index)));
        }
        graph_change(heap, 20);
        succeeds(phalloc_close(heap));
    }
    const bool is_resumed = collect_file(ROOMY)->is_resumed;
    const size_t left = graph_check();
    REQUIRE(uses || !left);
    for (size_t index = 0; uses && index < UNWRITTEN; index++)
        REQUIRE(is_in_use(unwritten[index]));
    succeeds(phalloc_close(OPEN(.flags = PHALLOC_OPEN_VERIFY)));
    return is_resumed;
}

static void stop_at_each_moment(bool cuts_power) {
    size_t resumed = 0;
    for (last_moment = 1;; last_moment++) {
        build(last_moment);
        disk.watch = count_moment;
        try_to_collect();
        if (moments < last_moment)
            break;
        disk.watch = NULL;
        disk.is_dead = false;
        if (cuts_power) {
            disk.is_off = true;
            disk_suffer_cut();
            disk.is_off = false;
        }
        resumed += use_and_resume(last_moment % 2);
    }
    assert_in_range(last_moment, 80, 1000);
    assert_in_range(resumed, last_moment / 3, last_moment);
}

FILE_TEST(a_power_cut_at_any_moment_frees_no_live_block_and_loses_no_garbage) {
    stop_at_each_moment(true);
}

FILE_TEST(nor_does_a_kill) {
    stop_at_each_moment(false);
}

/* A page that fails once is read again, or else leaves orphans. Either way nothing is lost. */
FILE_TEST(nor_does_a_call_that_fails) {
    build(0);
    assert_true(try_to_collect());
    const size_t calls = disk.calls;
    size_t failures = 0;
    for (size_t call = 1; call <= calls; call += 1 + call % 7) {
        build(0);
        disk.fail_at = call;
        disk.code = call % 2 ? EIO : ENOSPC;
        failures += !try_to_collect();
        disk.fail_at = 0;
        use_and_resume(true);
    }
    assert_true(failures > 10);
}

FILE_TEST(it_finishes_on_a_disk_that_has_filled_up) {
    build(0);
    phalloc_heap *heap = OPEN();
    assert_true(ph_collection_begin(inside(heap), FRUGAL, &error));
    disk.is_full = true;
    assert_true(ph_collection_step(inside(heap), &error));
    ph_collection_stop(inside(heap), false);
    assert_true(ph_collection_begin(inside(heap), FRUGAL, &error));
    assert_true(inside(heap)->collection->is_resumed && finish_collecting(heap));
    succeeds(phalloc_close(heap));
    assert_int_equal(graph_check(), 0);
}

FILE_TEST(it_does_not_begin_on_a_disk_that_is_full) {
    build(0);
    const size_t garbage = graph_check();
    phalloc_heap *heap = OPEN();
    succeeds(phalloc_snapshot_keep(heap, "gives the log some room"));
    disk.is_full = true;
    assert_false(ph_collection_begin(inside(heap), FRUGAL, &error));
    assert_int_equal(error.code, ENOSPC);
    disk.is_full = false;
    succeeds(phalloc_close(heap));
    assert_int_equal(graph_check(), garbage);
}
