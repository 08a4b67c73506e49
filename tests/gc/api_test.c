/*
 * The collector's calls in phalloc.h, each against its comment, with no variable set.
 *
 * A stale word can keep any one block alive. So a test makes a crowd of them, and asks that most
 * of the garbage goes and that all of the rest stays.
 */
#include "tests/capture.h"
#include "tests/gc/may_trace.h"

#include <errno.h>
#include <phalloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum { CROWD = 1000, MOST = CROWD * 9 / 10, MIB = 1 << 20, THREADS = 4 };

#define ASSERT_FAILS(call, result, error) \
    do {                                  \
        errno = 0;                        \
        assert_true((call) == (result));  \
        assert_int_equal(errno, error);   \
    } while (0)

#define CHANGE_SETTING(field, value)       \
    do {                                   \
        phalloc_gc_settings changed;       \
        phalloc_gc_get_settings(&changed); \
        changed.field = (value);           \
        phalloc_gc_set_settings(&changed); \
    } while (0)

static phalloc_gc_settings defaults;

static int restore_settings(__attribute__((unused)) void **state) {
    phalloc_gc_set_settings(&defaults);
    return 0;
}

static phalloc_gc_statistics statistics(void) {
    phalloc_gc_statistics now;
    phalloc_gc_get_statistics(&now);
    return now;
}

static void collect(void) {
    assert_int_equal(phalloc_gc_collect(), 0);
}

static void allocate_garbage(size_t bytes) {
    for (size_t done = 0; done < bytes; done += 1000)
        assert_non_null(phalloc_gc_malloc_pointer_free(1000));
}

static bool is_filled(const char *block, size_t from, size_t size, char value) {
    while (from < size && block[from] == value)
        from++;
    return from >= size;
}

/* Pointers that the collector does not see. */
static void **new_table(void) {
    return memset(phalloc_gc_malloc_pointer_free(CROWD * sizeof(void *)), 0,
                  CROWD * sizeof(void *));
}

/* The entry is cleared by the cycle that finds the block unreachable. */
static void *watch(void **entry, void *block) {
    *entry = block;
    assert_int_equal(phalloc_gc_add_link(entry, block, PHALLOC_LINK_SHORT), 0);
    return block;
}

static int cleared(void *const *table) {
    int total = 0;
    for (int index = 0; index < CROWD; index++)
        total += table[index] == NULL;
    return total;
}

/* Each test has counters of its own, since a straggler may be finalized during a later one. */
static void count(void *block, void *counter) {
    (void)block;
    ++*(atomic_int *)counter;
}

static void *new_counted(phalloc_finalizer_order order, atomic_int *counter) {
    void *block = phalloc_gc_malloc(24);
    assert_int_equal(
        phalloc_gc_set_finalizer(block, &(phalloc_finalizer){count, counter, order}, NULL), 0);
    return block;
}

static void drop_counted(atomic_int *counter) {
    for (int index = 0; index < CROWD; index++)
        new_counted(PHALLOC_FINALIZE_ANY_ORDER, counter);
}

TEST(every_kind_is_aligned_and_the_searched_ones_are_zeroed) {
    for (phalloc_gc_kind kind = 0; kind <= PHALLOC_GC_UNCOLLECTABLE; kind++) {
        for (size_t alignment = 1; alignment <= 4 * MIB; alignment *= 4) {
            for (size_t size = 0; size < MIB; size = size * 5 + 1) {
                for (int round = 0; round < 2; round++) {
                    char *block = phalloc_gc_aligned_alloc(kind, alignment, size);
                    size_t usable = 0;
                    assert_ptr_equal(phalloc_gc_base(block + size, &usable), block);
                    assert_true(usable >= size);
                    assert_int_equal((uintptr_t)block % alignment | (uintptr_t)block % 16, 0);
                    assert_true(kind == PHALLOC_GC_POINTER_FREE || is_filled(block, 0, usable, 0));
                    memset(block, 1, usable);
                    (round ? free : phalloc_gc_free)(block);
                }
            }
        }
    }
}

TEST(a_reused_block_of_any_small_size_is_zeroed_whole) {
    for (size_t size = 0; size < 400; size++) {
        for (int round = 0; round < 2; round++) {
            char *block = phalloc_gc_malloc(size);
            size_t usable = 0;
            assert_ptr_equal(phalloc_gc_base(block, &usable), block);
            assert_true(is_filled(block, 0, usable, 0));
            memset(block, 1, usable);
            phalloc_gc_free(block);
        }
    }
}

TEST(impossible_requests_fail) {
    void *(*const allocators[])(size_t) = {phalloc_gc_malloc, phalloc_gc_malloc_pointer_free,
                                           phalloc_gc_malloc_uncollectable};
    for (phalloc_gc_kind kind = 0; kind <= PHALLOC_GC_UNCOLLECTABLE; kind++) {
        char *block = memset(allocators[kind](10), 7, 10);
        for (size_t less = 0; less < 64; less += 7) {
            ASSERT_FAILS(allocators[kind](SIZE_MAX - less), NULL, ENOMEM);
            ASSERT_FAILS(allocators[kind](PTRDIFF_MAX - less), NULL, ENOMEM);
            ASSERT_FAILS(phalloc_gc_aligned_alloc(kind, 4096, SIZE_MAX - less), NULL, ENOMEM);
            ASSERT_FAILS(phalloc_gc_realloc(block, SIZE_MAX - less), NULL, ENOMEM);
        }
        assert_true(is_filled(block, 0, 10, 7));
        ASSERT_FAILS(phalloc_gc_aligned_alloc(kind, (size_t)1 << 63, 1), NULL, ENOMEM);
        ASSERT_FAILS(phalloc_gc_aligned_alloc(kind, 0, 1), NULL, EINVAL);
        ASSERT_FAILS(phalloc_gc_aligned_alloc(kind, 48, 1), NULL, EINVAL);
    }
    ASSERT_FAILS(phalloc_gc_aligned_alloc((phalloc_gc_kind)3, 16, 1), NULL, EINVAL);
    phalloc_gc_free(NULL);
}

TEST(what_realloc_adds_is_zero_even_after_shrinking) {
    for (int way = 0; way < 3; way++) {
        void *(*resize)(void *, size_t) = way == 0 ? realloc : phalloc_gc_realloc;
        char *block = way < 2 ? phalloc_gc_realloc(NULL, 8) : phalloc_gc_malloc_uncollectable(8);
        for (size_t size = 8; size < 8 * MIB; size = size * 3 / 2) {
            const size_t kept = size - size / 16 - 1;
            free(memset(malloc(size * 3 / 2), 1, size * 3 / 2));
            memset(block, 7, size);
            block = resize(resize(block, kept), size * 3 / 2);
            assert_true(is_filled(block, 0, kept, 7));
            assert_true(is_filled(block, kept, size * 3 / 2, 0));
        }
        assert_null(resize(block, 0));
    }
}

/* How many of a crowd of blocks are found unreachable, and how many of those that they point to. */
static void assert_fate(void *(*allocate)(size_t), size_t size, bool collectable, bool searched) {
    void **blocks = new_table();
    void **contents = new_table();
    void **volatile holders = phalloc_gc_malloc(CROWD * sizeof *holders);
    for (int index = 0; index < CROWD; index++) {
        void **block = holders[index] = watch(&blocks[index], realloc(allocate(8), size));
        block[size / sizeof *block - 1] = watch(&contents[index], phalloc_gc_malloc(8));
    }
    collect();
    assert_int_equal(cleared(blocks), 0);
    assert_in_range(cleared(contents), searched ? 0 : MOST, searched ? 0 : CROWD);
    memset(holders, 0, CROWD * sizeof *holders);
    collect();
    assert_in_range(cleared(blocks), collectable ? MOST : 0, collectable ? CROWD : 0);
    if (collectable)
        return;
    assert_int_equal(cleared(contents), 0);
    for (int index = 0; index < CROWD; index++)
        free(phalloc_gc_remove_link(&blocks[index], PHALLOC_LINK_SHORT));
    collect();
    assert_in_range(cleared(contents), MOST, CROWD);
}

TEST(each_kind_has_its_fate_and_realloc_keeps_it) {
    static const size_t sizes[] = {8, 1000, 300000};
    for (size_t index = 0; index < sizeof sizes / sizeof *sizes; index++) {
        assert_fate(phalloc_gc_malloc, sizes[index], true, true);
        assert_fate(phalloc_gc_malloc_pointer_free, sizes[index], true, false);
        assert_fate(phalloc_gc_malloc_uncollectable, sizes[index], false, true);
        assert_fate(malloc, sizes[index], false, true);
    }
}

TEST(a_pointer_into_a_block_or_just_past_it_keeps_it) {
    static char *volatile kept[CROWD];
    void **table = new_table();
    for (size_t index = 0; index < CROWD; index++) {
        const size_t size = index % 50 ? index / 2 * 16 : index * 512;
        char *block = watch(&table[index], phalloc_gc_malloc(size));
        kept[index] = block + (index % 2 ? size / 2 : size);
        phalloc_gc_malloc(size); /* or the next block's pointer might keep this one */
    }
    collect();
    assert_int_equal(cleared(table), 0);
    memset((void *)kept, 0, sizeof kept);
}

TEST(any_value_has_a_base_or_none) {
    size_t size = 0;
    const void *others[] = {NULL, &size, "static", (void *)1, (void *)UINTPTR_MAX};
    for (size_t index = 0; index < sizeof others / sizeof *others; index++)
        assert_null(phalloc_gc_base(others[index], &size));
    char *block = phalloc_gc_malloc(3 * MIB);
    assert_ptr_equal(phalloc_gc_base(block + 2 * MIB, NULL), block);
    for (intptr_t offset = -4096L * MIB; offset < 4096L * MIB; offset += 65521) {
        const uintptr_t address = (uintptr_t)block + (uintptr_t)offset;
        const void *base = phalloc_gc_base((void *)address, &size);
        assert_true(base == NULL || address - (uintptr_t)base <= size);
    }
}

TEST(disabling_nests_and_holds_off_every_cycle) {
    collect();
    const uint64_t cycles = statistics().cycles;
    phalloc_gc_enable(); /* with no pair, it counts for nothing */
    phalloc_gc_disable();
    phalloc_gc_disable();
    assert_int_equal(statistics().disabled, 2);
    phalloc_gc_enable();
    ASSERT_FAILS(phalloc_gc_collect(), -1, EBUSY);
    allocate_garbage(100 * MIB);
    assert_int_equal(statistics().cycles, cycles);
    phalloc_gc_enable();
    allocate_garbage(MIB);
    assert_true(statistics().cycles > cycles);
}

TEST(added_roots_count_until_a_range_that_holds_them_is_removed) {
    void **roots = new_table();
    void **table = new_table();
    const size_t size = CROWD * sizeof *roots;
    assert_int_equal(phalloc_gc_add_roots(roots, size), 0);
    for (int index = 0; index < CROWD; index++)
        roots[index] = watch(&table[index], phalloc_gc_malloc(8));
    phalloc_gc_remove_roots(roots, size - 1);
    phalloc_gc_remove_roots(roots + 1, SIZE_MAX);
    collect();
    assert_int_equal(cleared(table), 0);
    phalloc_gc_remove_roots(roots, size);
    collect();
    assert_in_range(cleared(table), MOST, CROWD);

    assert_int_equal(phalloc_gc_add_roots(NULL, 0), 0);
    ASSERT_FAILS(phalloc_gc_add_roots(roots, SIZE_MAX), -1, EINVAL);
}

TEST(only_the_start_of_a_collectable_block_takes_a_finalizer) {
    static atomic_int finalized;
    phalloc_finalizer finalizer = {count, &finalized, PHALLOC_FINALIZE_IN_ORDER};
    char *block = phalloc_gc_malloc_pointer_free(100);
    void *others[] = {NULL, &finalizer, block + 16, malloc(1), phalloc_gc_malloc_uncollectable(1)};
    for (size_t index = 0; index < sizeof others / sizeof *others; index++)
        ASSERT_FAILS(phalloc_gc_set_finalizer(others[index], &finalizer, NULL), -1, EINVAL);

    phalloc_finalizer previous = finalizer;
    assert_int_equal(phalloc_gc_set_finalizer(block, &finalizer, &previous), 0);
    assert_true(previous.run == NULL);
    assert_int_equal(phalloc_gc_set_finalizer(block, NULL, &previous), 0);
    assert_true(previous.run == count && previous.data == &finalized &&
                previous.order == finalizer.order);
    finalizer.order = (phalloc_finalizer_order)100;
    ASSERT_FAILS(phalloc_gc_set_finalizer(block, &finalizer, NULL), -1, EINVAL);
}

TEST(removing_freeing_and_moving_all_cancel_a_finalizer) {
    static atomic_int finalized;
    for (int index = 0; index < CROWD; index++) {
        phalloc_gc_set_finalizer(new_counted(PHALLOC_FINALIZE_ANY_ORDER, &finalized), NULL, NULL);
        free(new_counted(PHALLOC_FINALIZE_ANY_ORDER, &finalized));
        phalloc_gc_free(new_counted(PHALLOC_FINALIZE_ANY_ORDER, &finalized));
        assert_non_null(realloc(new_counted(PHALLOC_FINALIZE_ANY_ORDER, &finalized), 1000));
        phalloc_gc_malloc(24);
    }
    collect();
    assert_int_equal(finalized, 0);
}

/* How many of a crowd of rings have their one finalizer run. */
static int finalized_rings(phalloc_finalizer_order order, int length) {
    atomic_int *counter = phalloc_gc_malloc(sizeof *counter);
    for (int index = 0; index < CROWD; index++) {
        void **first = new_counted(order, counter);
        void **last = first;
        for (int link = 1; link < length; link++)
            last = *last = phalloc_gc_malloc(8);
        *last = first + 1;
    }
    collect();
    return *counter;
}

TEST(the_order_decides_which_rings_are_finalized) {
    for (int length = 1; length < 100; length *= 3) {
        assert_in_range(finalized_rings(PHALLOC_FINALIZE_ANY_ORDER, length), MOST, CROWD);
        assert_int_equal(finalized_rings(PHALLOC_FINALIZE_IN_ORDER, length), 0);
        assert_in_range(finalized_rings(PHALLOC_FINALIZE_IN_ORDER_IGNORING_SELF, length),
                        length == 1 ? MOST : 0, length == 1 ? CROWD : 0);
    }
}

TEST(a_chain_is_finalized_from_its_head_or_all_at_once) {
    static atomic_int counters[3][2];
    for (phalloc_finalizer_order order = 0; order < 3; order++) {
        atomic_int *heads = &counters[order][0];
        atomic_int *tails = &counters[order][1];
        phalloc_gc_disable();
        for (int index = 0; index < 10 * CROWD; index++) {
            void **between = phalloc_gc_malloc(8);
            *between = new_counted(order, tails);
            *(void **)new_counted(order, heads) = between;
        }
        phalloc_gc_enable();
        collect();
        assert_in_range(*heads, 10 * MOST, 10 * CROWD);
        assert_true(order == PHALLOC_FINALIZE_ANY_ORDER ? *tails >= 10 * MOST : *tails == 0);
        collect();
        assert_in_range(*tails, 10 * MOST, 10 * CROWD);
    }
}

static void *volatile revived[CROWD];
static int revivals;

static void revive(void *block, void *data) {
    ((void **)block)[1] = data;
    revived[revivals++] = block;
    phalloc_gc_free(phalloc_gc_malloc(1000));
    if (revivals == 1)
        phalloc_gc_collect();
}

TEST(a_finalizer_runs_once_and_may_allocate_collect_and_revive) {
    void **contents = new_table();
    void **data = new_table();
    for (int index = 0; index < CROWD; index++) {
        void **block = phalloc_gc_malloc(24);
        *block = contents[index] = phalloc_gc_malloc(8);
        phalloc_gc_add_link(&contents[index], *block, PHALLOC_LINK_LONG);
        const phalloc_finalizer finalizer = {revive, watch(&data[index], phalloc_gc_malloc(8)), 0};
        phalloc_gc_set_finalizer(block, &finalizer, NULL);
    }
    collect();
    collect();
    assert_in_range(revivals, MOST, CROWD);
    assert_int_equal(cleared(contents) + cleared(data), 0);

    memset((void *)revived, 0, sizeof revived);
    collect();
    assert_in_range(revivals, MOST, CROWD);
    assert_in_range(cleared(contents), MOST, CROWD);
    assert_in_range(cleared(data), MOST, CROWD);
}

static int notices;

static void take_notice(void) {
    notices += statistics().finalizers_due > 0; /* which would hang if a lock were held */
}

TEST(finalizers_on_demand_wait_and_are_announced) {
    static atomic_int finalized;
    CHANGE_SETTING(finalize_on_demand, 1);
    CHANGE_SETTING(finalizers_due, take_notice);
    collect();
    drop_counted(&finalized);
    notices = 0;
    collect();
    allocate_garbage(MIB);
    assert_int_equal(notices, 1);
    assert_int_equal(finalized, 0);
    const uint64_t due = statistics().finalizers_due;
    assert_int_equal(phalloc_gc_run_finalizers(), due);
    assert_in_range(finalized, MOST, due);
    assert_int_equal(phalloc_gc_run_finalizers(), 0);
}

TEST(collectable_allocation_runs_finalizers_and_malloc_never_does) {
    static atomic_int finalized;
    CHANGE_SETTING(finalize_on_demand, 1);
    drop_counted(&finalized);
    collect();
    CHANGE_SETTING(finalize_on_demand, 0);
    for (size_t size = 1; size < 64 * MIB; size *= 2)
        free(realloc(malloc(size), 2 * size));
    assert_int_equal(finalized, 0);
    allocate_garbage(MIB);
    assert_in_range(finalized, MOST, CROWD);
}

TEST(a_weak_reference_follows_its_target_and_is_collected_itself) {
    static phalloc_weak *weaks[2 * CROWD];
    static void *volatile kept[CROWD];
    void **table = new_table();
    for (int index = 0; index < CROWD; index++) {
        weaks[index] = phalloc_weak_new(kept[index] = (char *)phalloc_gc_malloc(8) + index % 8);
        weaks[CROWD + index] = phalloc_weak_new(phalloc_gc_malloc(100));
        watch(&table[index], phalloc_weak_new(kept[index]));
    }
    phalloc_weak *to_outside = phalloc_weak_new(weaks);
    collect();
    int gone = 0;
    for (int index = 0; index < CROWD; index++) {
        assert_ptr_equal(phalloc_weak_get(weaks[index]), kept[index]);
        gone += phalloc_weak_get(weaks[CROWD + index]) == NULL;
    }
    assert_in_range(gone, MOST, CROWD);
    assert_in_range(cleared(table), MOST, CROWD);
    assert_ptr_equal(phalloc_weak_get(to_outside), weaks);
    assert_null(phalloc_weak_get(phalloc_weak_new(NULL)));
}

TEST(a_link_has_one_registration_for_each_life) {
    static void *volatile first;
    static void *volatile second;
    first = phalloc_gc_malloc(8);
    second = phalloc_gc_malloc(8);
    void **link = new_table();
    assert_int_equal(phalloc_gc_add_link(link, first, PHALLOC_LINK_SHORT), 0);
    assert_int_equal(phalloc_gc_add_link(link, first, PHALLOC_LINK_LONG), 0);
    assert_int_equal(phalloc_gc_add_link(link, second, PHALLOC_LINK_SHORT), 1);
    assert_ptr_equal(phalloc_gc_remove_link(link, PHALLOC_LINK_SHORT), second);
    assert_null(phalloc_gc_remove_link(link, PHALLOC_LINK_SHORT));
    assert_ptr_equal(phalloc_gc_remove_link(link, PHALLOC_LINK_LONG), first);

    assert_null(phalloc_gc_remove_link(NULL, PHALLOC_LINK_SHORT));
    ASSERT_FAILS(phalloc_gc_add_link(NULL, first, PHALLOC_LINK_SHORT), -1, EINVAL);
    ASSERT_FAILS(phalloc_gc_add_link(link, NULL, PHALLOC_LINK_SHORT), -1, EINVAL);
    ASSERT_FAILS(phalloc_gc_add_link(link, first, (phalloc_link_life)2), -1, EINVAL);
}

TEST(a_short_link_goes_before_the_finalizer_and_a_long_one_after) {
    static atomic_int finalized;
    static void *disguised[CROWD];
    void **short_links = new_table();
    phalloc_gc_disable();
    for (int index = 0; index < CROWD; index++) {
        void *block = watch(&short_links[index], new_counted(0, &finalized));
        disguised[index] = (void *)~(uintptr_t)block;
        phalloc_gc_add_link(&disguised[index], block, PHALLOC_LINK_LONG);
    }
    phalloc_gc_enable();
    collect();
    assert_in_range(cleared(short_links), MOST, CROWD);
    assert_int_equal(cleared(disguised), 0);
    collect();
    assert_in_range(cleared(disguised), MOST, CROWD);
}

static uint64_t cycles_for_garbage(size_t bytes, size_t growth_percent, size_t min_bytes) {
    CHANGE_SETTING(growth_percent, growth_percent);
    CHANGE_SETTING(min_bytes, min_bytes);
    collect();
    const uint64_t before = statistics().cycles;
    allocate_garbage(bytes);
    return statistics().cycles - before;
}

TEST(growth_and_the_minimum_set_the_pace) {
    assert_int_equal(defaults.growth_percent, 100);
    assert_int_equal(defaults.min_bytes, 16 * MIB);
    void *volatile live = phalloc_gc_malloc_pointer_free(32 * MIB);
    assert_int_equal(cycles_for_garbage(128 * MIB, 100, 1024 * MIB), 0);
    /* A cycle that runs beside the program may start long before the goal. */
    assert_int_equal(cycles_for_garbage(10 * MIB, 10000, 0), 0);
    assert_true(cycles_for_garbage(10 * MIB, 20, 0) > 0);
    assert_true(cycles_for_garbage(128 * MIB, 20, 0) > cycles_for_garbage(128 * MIB, 2000, 0));
    free(live);
}

static size_t refused_size;

static void *lift_the_limit(size_t size) {
    refused_size = size;
    CHANGE_SETTING(max_bytes, 0);
    return phalloc_gc_malloc(size);
}

TEST(the_largest_heap_forces_cycles_then_fails_or_asks_the_handler) {
    collect();
    const size_t limit = statistics().used_bytes + 8 * MIB;
    CHANGE_SETTING(min_bytes, 1024 * MIB);
    CHANGE_SETTING(max_bytes, limit);
    allocate_garbage(64 * MIB);
    assert_true(statistics().used_bytes < limit + MIB);
    char *block = memset(phalloc_gc_malloc(10), 7, 10);
    ASSERT_FAILS(phalloc_gc_malloc(limit), NULL, ENOMEM);
    ASSERT_FAILS(phalloc_gc_realloc(block, limit), NULL, ENOMEM);
    void *plain = malloc(limit);
    assert_non_null(plain);
    free(plain);

    CHANGE_SETTING(out_of_memory, lift_the_limit);
    assert_non_null(phalloc_gc_malloc_pointer_free(limit + 1));
    assert_int_equal(refused_size, limit + 1);
    CHANGE_SETTING(max_bytes, limit);
    assert_true(is_filled(phalloc_gc_realloc(block, limit + 2), 0, 10, 7));
    assert_int_equal(refused_size, limit + 2);
}

static __attribute__((noinline)) void leave_deep_in_the_stack(void **table) {
    void *volatile frame[4 * CROWD];
    for (int index = 0; index < CROWD; index++)
        frame[index] = watch(&table[index], phalloc_gc_malloc(8));
    (void)frame;
}

TEST(what_is_below_the_stack_pointer_is_dead_only_if_stacks_are_plain) {
    void **table = new_table();
    leave_deep_in_the_stack(table);
    collect();
    assert_int_equal(cleared(table), 0);
    CHANGE_SETTING(plain_stacks, 1);
    /* With dirty-pages, a cycle starts from the roots that the last one found. */
    collect();
    collect();
    assert_in_range(cleared(table), MOST, CROWD);
}

TEST(statistics_follow_the_heap) {
    static void *volatile kept[CROWD];
    CHANGE_SETTING(min_bytes, 1024 * MIB);
    collect();
    collect();
    const phalloc_gc_statistics before = statistics();
    for (int index = 0; index < CROWD; index++)
        kept[index] = phalloc_gc_malloc_pointer_free(10000);
    allocate_garbage(20 * MIB);
    const phalloc_gc_statistics full = statistics();
    assert_in_range(full.used_bytes - before.used_bytes, 29 * MIB, 33 * MIB);
    assert_true(full.heap_bytes >= full.used_bytes);
    assert_int_equal(full.live_bytes, before.live_bytes);

    collect();
    const phalloc_gc_statistics after = statistics();
    assert_int_equal(after.cycles, before.cycles + 1);
    assert_int_equal(after.skipped_cycles, 0);
    assert_true(after.pause_nanoseconds > before.pause_nanoseconds);
    assert_true(after.reclaimed_bytes - before.reclaimed_bytes > 18 * MIB);
    assert_in_range(after.live_bytes, 9 * MIB, full.used_bytes - 18 * MIB);
    assert_in_range(after.used_bytes + MIB - after.live_bytes, 0, 2 * MIB);
    memset((void *)kept, 0, sizeof kept);
}

TEST(leaks_are_reported_only_in_their_own_mode) {
    ASSERT_FAILS(phalloc_report_leaks(STDERR_FILENO), -1, ENOTSUP);
}

enum { ROUNDS = 3000, RING = 64, FINALIZED = -1 };

static atomic_int faults, finalized_in_threads;

static void mark_finalized(void *block, void *data) {
    faults += atomic_exchange((atomic_int *)block, FINALIZED) == FINALIZED || data != NULL;
    finalized_in_threads++;
}

/* A target is either gone, or whole and not finalized. The ring of them is this thread's own. */
static void *use_every_call(void *unused) {
    phalloc_weak *weaks[RING] = {0};
    atomic_int *volatile kept[RING] = {0};
    for (int round = 0; round < ROUNDS; round++) {
        const int place = round % RING;
        if (round >= RING) {
            atomic_int *target = phalloc_weak_get(weaks[place]);
            faults += target != NULL ? *target != round - RING : kept[place] != NULL;
        }
        atomic_int *block = phalloc_gc_malloc(8 + (size_t)round % 3000);
        *block = round;
        faults +=
            phalloc_gc_set_finalizer(block, &(phalloc_finalizer){.run = mark_finalized}, NULL);
        weaks[place] = phalloc_weak_new(block);
        kept[place] = round % 2 ? block : NULL;

        if (round % 100 == 0) {
            phalloc_gc_disable();
            const uint64_t cycles = statistics().cycles;
            faults += phalloc_gc_add_roots(weaks, sizeof weaks);
            phalloc_gc_remove_roots(weaks, sizeof weaks);
            faults += statistics().cycles != cycles;
            phalloc_gc_enable();
        }
        if (round % 200 == 50)
            faults += phalloc_gc_collect() != 0 && errno != EBUSY;
    }
    return unused;
}

TEST(threads_use_every_call_at_once) {
    if (!may_trace())
        skip();
    pthread_t threads[THREADS];
    for (int index = 0; index < THREADS; index++)
        assert_int_equal(pthread_create(&threads[index], NULL, use_every_call, NULL), 0);
    for (int index = 0; index < THREADS; index++)
        pthread_join(threads[index], NULL);
    collect();
    assert_int_equal(faults, 0);
    assert_in_range(finalized_in_threads, THREADS * ROUNDS * 9 / 10, THREADS * ROUNDS);
}

static void *wait_at(void *barrier) {
    pthread_barrier_wait(barrier);
    return NULL;
}

/* Another thread could disable the collector again before any allocation. */
TEST(among_threads_an_overdue_cycle_runs_as_soon_as_it_is_enabled) {
    if (!may_trace())
        skip();
    pthread_t thread;
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, 2);
    assert_int_equal(pthread_create(&thread, NULL, wait_at, &barrier), 0);
    collect();
    phalloc_gc_disable();
    const uint64_t cycles = statistics().cycles;
    allocate_garbage(200 * MIB);
    phalloc_gc_enable();
    assert_true(statistics().cycles > cycles);
    wait_at(&barrier);
    pthread_join(thread, NULL);
}

int main(void) {
    phalloc_gc_get_settings(&defaults);
#define ENTRY(test) cmocka_unit_test_teardown(test, restore_settings)
    const struct CMUnitTest tests[] = {
        ENTRY(every_kind_is_aligned_and_the_searched_ones_are_zeroed),
        ENTRY(a_reused_block_of_any_small_size_is_zeroed_whole),
        ENTRY(impossible_requests_fail),
        ENTRY(what_realloc_adds_is_zero_even_after_shrinking),
        ENTRY(each_kind_has_its_fate_and_realloc_keeps_it),
        ENTRY(a_pointer_into_a_block_or_just_past_it_keeps_it),
        ENTRY(any_value_has_a_base_or_none),
        ENTRY(disabling_nests_and_holds_off_every_cycle),
        ENTRY(added_roots_count_until_a_range_that_holds_them_is_removed),
        ENTRY(only_the_start_of_a_collectable_block_takes_a_finalizer),
        ENTRY(removing_freeing_and_moving_all_cancel_a_finalizer),
        ENTRY(the_order_decides_which_rings_are_finalized),
        ENTRY(a_chain_is_finalized_from_its_head_or_all_at_once),
        ENTRY(a_finalizer_runs_once_and_may_allocate_collect_and_revive),
        ENTRY(finalizers_on_demand_wait_and_are_announced),
        ENTRY(collectable_allocation_runs_finalizers_and_malloc_never_does),
        ENTRY(a_weak_reference_follows_its_target_and_is_collected_itself),
        ENTRY(a_link_has_one_registration_for_each_life),
        ENTRY(a_short_link_goes_before_the_finalizer_and_a_long_one_after),
        ENTRY(growth_and_the_minimum_set_the_pace),
        ENTRY(the_largest_heap_forces_cycles_then_fails_or_asks_the_handler),
        ENTRY(what_is_below_the_stack_pointer_is_dead_only_if_stacks_are_plain),
        ENTRY(statistics_follow_the_heap),
        ENTRY(leaks_are_reported_only_in_their_own_mode),
        ENTRY(threads_use_every_call_at_once),
        ENTRY(among_threads_an_overdue_cycle_runs_as_soon_as_it_is_enabled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
