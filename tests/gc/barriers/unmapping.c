/* The heap shrinks under a helper that has yet to read what was freed. */
#include "tests/gc/paced.h"
#include "tests/gc/probe.h"

#include <sched.h>

/* The helper then runs only in the time that assists donate. */
static void keep_to_one_processor(void) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
}

static int steps;

static void free_after_steps(void) {
    static void *blocks[100 * KIB];
    for (size_t index = 0; index < LENGTH(blocks); index++)
        CHECK((blocks[index] = phalloc_gc_malloc_uncollectable(KIB)));
    begin_cycle();
    for (int step = 0; step < steps && phalloc_gc_work(0); step++)
        phalloc_gc_work(1);
    const intmax_t before = status_bytes("VmSize:");
    for (size_t index = 0; index < LENGTH(blocks); index++)
        free(blocks[index]);
    malloc_trim(0);
    finish_cycle();
    CHECK(cycles_as_asked() > 0);
    CHECK_EQUAL(counter("gc.barrier_failures"), 0);
    CHECK_AT_MOST(status_bytes("VmSize:"), before - (intmax_t)(32 * MIB));
}

PROBE(freeing_most_of_the_heap_in_mid_cycle_costs_neither_the_barrier_nor_address_space) {
    keep_to_one_processor();
    for (steps = 16; steps <= 128; steps *= 2)
        run_in_child(free_after_steps);
}
