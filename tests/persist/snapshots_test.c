#include "tests/persist/support/heaps.h"

#define SIZE (2 * PH_MIB)

static bool snapshot_holds(const char *snapshot, uint64_t seed) {
    phalloc_heap *heap = OPEN(.snapshot = snapshot, .flags = PHALLOC_OPEN_VERIFY);
    const bool result = holds(heap, "block", SIZE, seed);
    succeeds(phalloc_close(heap));
    return result;
}

static phalloc_heap *make_history(void) {
    phalloc_heap *heap = OPEN(0);
    put(heap, "block", SIZE, 1);
    succeeds(phalloc_snapshot_keep(heap, "first"));
    put(heap, "block", SIZE, 2);
    put(heap, "extra", 9 * PH_MIB, 7);
    succeeds(phalloc_snapshot_keep(heap, "second"));
    put(heap, "block", SIZE, 3);
    return heap;
}

FILE_TEST(snapshots_open_as_they_were) {
    succeeds(phalloc_close(make_history()));
    assert_true(snapshot_holds("first", 1) && snapshot_holds("second", 2));
    assert_null(phalloc_root_get(OPEN(.snapshot = "first"), "extra"));
    ASSERT_OPEN_FAILS(ENOENT, "snapshot 'third' does not exist", .snapshot = "third");
}

FILE_TEST(a_snapshot_costs_the_pages_that_differ_until_it_is_dropped) {
    phalloc_snapshot list[2];
    phalloc_heap *heap = make_history();
    for (int closed = 0; closed < 2; closed++) {
        succeeds(phalloc_commit(heap));
        assert_int_equal(phalloc_snapshots(heap, list, 2), 2);
        assert_string_equal(list[1].name, "second");
        assert_in_range(list[0].own_bytes, SIZE, SIZE + 64 * PH_KIB);
        assert_in_range(list[1].own_bytes, SIZE, SIZE + 64 * PH_KIB);
        assert_true(list[0].number < list[1].number && list[0].nanoseconds > 0);
        succeeds(phalloc_close(heap));
        heap = OPEN(0);
    }
    const size_t before = bytes_on_disk(PATH);
    assert_in_range(before, 3 * SIZE + 9 * PH_MIB, 3 * SIZE + 10 * PH_MIB);
    succeeds(phalloc_snapshot_drop(heap, "first"));
    succeeds(phalloc_close(heap));
    assert_in_range(bytes_on_disk(PATH), 0, before - SIZE);
    assert_true(snapshot_holds("second", 2));
}

FILE_TEST(restoring_keeps_what_it_replaces) {
    phalloc_snapshot list[3];
    char number[24];
    phalloc_heap *heap = make_history();
    assert_failed(phalloc_snapshot_restore(PATH, "first"), EBUSY, "locked");
    succeeds(phalloc_close(heap));
    succeeds(phalloc_snapshot_restore(PATH, "first"));

    heap = OPEN(.flags = PHALLOC_OPEN_VERIFY);
    assert_true(holds(heap, "block", SIZE, 1) && !phalloc_root_get(heap, "extra"));
    const size_t length = statistics_of(heap).heap_bytes;
    put(heap, "other", 9 * PH_MIB, 8);
    assert_int_equal(statistics_of(heap).heap_bytes, length);
    assert_int_equal(phalloc_snapshots(heap, list, 3), 3);
    succeeds(phalloc_close(heap));

    (void)snprintf(number, sizeof number, "%lu", list[2].number);
    succeeds(phalloc_snapshot_restore(PATH, number));
    heap = OPEN(.flags = PHALLOC_OPEN_VERIFY);
    assert_true(holds(heap, "block", SIZE, 3) && holds(heap, "extra", 9 * PH_MIB, 7));
}

FILE_TEST(only_the_newest_nameless_snapshots_are_retained) {
    phalloc_snapshot list[8];
    char number[24];
    phalloc_heap *heap = OPEN(.keep_snapshots = 2);
    int64_t numbers[8];
    for (size_t index = 0; index < COUNT(numbers); index++) {
        put(heap, "block", 100, index);
        succeeds(numbers[index] = phalloc_snapshot_keep(heap, NULL));
        (void)snprintf(number, sizeof number, "%ld", numbers[index]);
        if (index == 1)
            succeeds(phalloc_snapshot_rename(heap, number, "named"));
        if (index == 3)
            succeeds(phalloc_snapshot_pin(heap, number, 1));
    }
    const size_t expected[] = {1, 3, 6, 7};
    assert_int_equal(phalloc_snapshots(heap, list, COUNT(list)), COUNT(expected));
    for (size_t index = 0; index < COUNT(expected); index++)
        assert_int_equal(list[index].number, numbers[expected[index]]);
}

FILE_TEST(bad_names_and_pinned_snapshots_are_refused) {
    char name[100] = {0};
    phalloc_heap *heap = make_history();
    assert_failed(phalloc_snapshot_keep(heap, "first") < 0, EEXIST, "exists already");
    assert_failed(phalloc_snapshot_keep(heap, "12") < 0, EINVAL, "pass for a number");
    assert_failed(phalloc_snapshot_keep(heap, memset(name, 'x', 88)) < 0, ENAMETOOLONG, "too long");
    assert_failed(phalloc_snapshot_rename(heap, "second", "first"), EEXIST, "exists already");
    assert_failed(phalloc_snapshot_drop(heap, ""), ENOENT, "does not exist");
    succeeds(phalloc_snapshot_pin(heap, "first", 1));
    succeeds(phalloc_abandon(heap));
    heap = OPEN(0);
    assert_true(holds(heap, "block", SIZE, 2));
    assert_failed(phalloc_snapshot_drop(heap, "first"), EBUSY, "is pinned");
    succeeds(phalloc_snapshot_pin(heap, "first", 0));
    succeeds(phalloc_snapshot_drop(heap, "first"));
}
