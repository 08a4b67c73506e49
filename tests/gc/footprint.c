/* How much memory a program has, and copies, when the collector does its freeing. */
#include "tests/gc/probe.h"

#include <sys/prctl.h>

enum { NODE_SIZE = 100, CHAINS = 4096 };

static void *volatile chains[CHAINS];

/* Many short chains, each in one piece, so that a stale pointer keeps little. */
static NOINLINE void build_chains(size_t bytes) {
    for (size_t chain = 0; chain < CHAINS; chain++) {
        for (size_t built = 0; built < bytes / CHAINS; built += NODE_SIZE) {
            void **node = allocate_filled(NODE_SIZE, 1);
            *node = chains[chain];
            chains[chain] = node;
        }
    }
}

PROBE(reclaimed_memory_returns_to_the_system) {
    const intmax_t before = resident();
    build_chains(128 * MIB);
    static void *volatile large[64];
    for (size_t index = 0; index < LENGTH(large); index++)
        large[index] = allocate_filled(MIB, 1);
    CHECK(resident() - before > (intmax_t)(192 * MIB));
    memset((void *)chains, 0, sizeof chains);
    memset((void *)large, 0, sizeof large);
    collect();
    CHECK_AT_MOST(resident() - before, 48 * MIB);
}

static intmax_t unshared_bytes(void) {
    return proc_value("/proc/self/smaps_rollup", "Private_Dirty:") * (intmax_t)KIB;
}

static void collect_and_share(void) {
    const intmax_t before = unshared_bytes();
    /* Half of the heap is garbage, with no two neighbouring chains alike. */
    for (size_t chain = 0; chain < CHAINS; chain += 2)
        chains[chain] = NULL;
    collect();
    CHECK_AT_MOST(unshared_bytes() - before, 128 * MIB / 50);
    CHECK(counter("gc.reclaimed_bytes") > (intmax_t)(60 * MIB));
}

static void stop_poisoning(void) {
    CHECK(unsetenv("PHALLOC_GC_TEST") == 0);
}

PROBE(a_cycle_in_a_forked_child_copies_next_to_nothing) {
    restart_after(stop_poisoning);
    if (access("/proc/self/smaps_rollup", R_OK) != 0)
        skip_scenario();
    /* One write to a huge page outside the heap would count for 2 MiB. */
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    build_chains(128 * MIB);
    run_in_child(collect_and_share);
}

static size_t finalized;

static void count_finalized(void *block, void *data) {
    (void)block;
    (void)data;
    finalized++;
}

/* Each of them outlives one cycle, which must not take it for live data and make room for more. */
PROBE(garbage_with_finalizers_does_not_grow_the_heap) {
    phalloc_gc_settings settings;
    phalloc_gc_get_settings(&settings);
    settings.min_bytes = MIB;
    settings.growth_percent = 400;
    phalloc_gc_set_settings(&settings);
    const phalloc_finalizer finalizer = {.run = count_finalized};
    for (size_t count = 0; count < 64 * KIB; count++) {
        CHECK(phalloc_gc_set_finalizer(phalloc_gc_malloc(1000), &finalizer, NULL) == 0);
        phalloc_gc_statistics statistics;
        if (count % KIB == 0) {
            phalloc_gc_get_statistics(&statistics);
            CHECK_AT_MOST(statistics.used_bytes, 12 * MIB);
        }
    }
    CHECK(finalized > 48 * KIB);
}
