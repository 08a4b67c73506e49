/* The heap shrinks under a helper that has yet to read what was freed. */
#include "tests/gc/paced.h"
#include "tests/gc/probe.h"

#include <sched.h>
#include <sys/mman.h>

/* The helper then runs only in the time that assists donate. */
static void keep_to_one_processor(void) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
}

static int steps;

/* Returns the address space in use before the blocks are freed. */
static intmax_t free_in_mid_cycle(void) {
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
    return before;
}

static void finish_with_barrier(void) {
    finish_cycle();
    CHECK(cycles_as_asked() > 0);
    CHECK_EQUAL(counter("gc.barrier_failures"), 0);
}

static void free_after_steps(void) {
    const intmax_t before = free_in_mid_cycle();
    finish_with_barrier();
    CHECK_AT_MOST(status_bytes("VmSize:"), before - (intmax_t)(32 * MIB));
}

PROBE(freeing_most_of_the_heap_in_mid_cycle_costs_neither_the_barrier_nor_address_space) {
    keep_to_one_processor();
    for (steps = 16; steps <= 128; steps *= 2)
        run_in_child(free_after_steps);
}

static void protect_after_steps(void) {
    free_in_mid_cycle();
    phalloc_gc_disable();
    CHECK(mprotect(valloc(64 * MIB), 64 * MIB, PROT_NONE) == 0);
    phalloc_gc_enable();
    finish_with_barrier();
}

PROBE(protecting_a_large_block_in_the_place_of_freed_ones_does_not_cost_the_barrier) {
    keep_to_one_processor();
    for (steps = 16; steps <= 128; steps *= 2)
        run_in_child(protect_after_steps);
}
