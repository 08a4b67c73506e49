/* Bugs in the program: those that must abort with one line, and those that the heap must survive.
 */
#include "tests/shim/support.h"

#include <signal.h>
#include <sys/mman.h>

/* The same bug under the default checks and under strict ones. */
#define ALWAYS_CAUGHT(name)           \
    static void name##_bug(void);     \
    SCENARIO(name##_aborts, ABORTS) { \
        name##_bug();                 \
    }                                 \
    CAUGHT_IF_STRICT(name)

/* Leaves at once, so that only an abort at the call counts. */
#define CAUGHT_IF_STRICT(name)                                     \
    static void name##_bug(void);                                  \
    SCENARIO_WITH(name##_aborts_if_strict, ABORTS, STRICT, NULL) { \
        name##_bug();                                              \
        _exit(EXIT_SUCCESS);                                       \
    }                                                              \
    static void name##_bug(void)

#define STRICT "PHALLOC_CHECKS=strict"

/* The compiler cannot see what these do, and so does not object. */
static void (*volatile const release)(void *) = free;
static void *(*volatile const resize)(void *, size_t) = realloc;

static void *freed(size_t size) {
    void *block = malloc(size);
    CHECK(malloc(size)); /* a neighbour keeps the memory in the heap */
    release(block);
    return block;
}

static char *unreadable(void) {
    char *pages = mmap(NULL, 2 * MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED);
    return pages + MIB;
}

static void free_odd_blocks(void **blocks, size_t from, size_t to) {
    for (size_t i = from + 1; i < to; i += 2)
        release(blocks[i]);
}

ALWAYS_CAUGHT(an_immediate_double_free) {
    release(freed(48));
}

ALWAYS_CAUGHT(an_immediate_double_free_of_a_middling_block) {
    release(freed(100 * KIB));
}

ALWAYS_CAUGHT(a_double_free_that_reaches_the_bitmap) {
    void **blocks = allocate_many(20000, 48);
    free_odd_blocks(blocks, 0, 10000);
    release(blocks[1]);
    free_odd_blocks(blocks, 10000, 20000);
}

static void report_crash(int signal_number) {
    (void)signal_number;
    free_many(allocate_many(1000, 700));
}

SCENARIO(a_crash_handler_that_allocates_does_not_hang, ABORTS) {
    CHECK(signal(SIGABRT, report_crash) != SIG_ERR);
    a_double_free_that_reaches_the_bitmap_bug();
}

ALWAYS_CAUGHT(a_double_free_of_a_large_block) {
    release(freed(MIB));
}

ALWAYS_CAUGHT(a_free_just_inside_a_large_block) {
    release((char *)malloc(MIB) + 16);
}

ALWAYS_CAUGHT(a_free_far_inside_a_large_block) {
    release((char *)malloc(MIB) + 512 * KIB);
}

ALWAYS_CAUGHT(a_realloc_of_a_freed_large_block) {
    resize(freed(MIB), 2 * MIB);
}

ALWAYS_CAUGHT(a_free_of_the_stack) {
    char local[64] = "";
    release(local + 16);
}

ALWAYS_CAUGHT(a_free_of_a_global) {
    static char global[64];
    release(global + 16);
}

ALWAYS_CAUGHT(a_free_of_unreadable_memory) {
    release(unreadable());
}

ALWAYS_CAUGHT(a_free_of_a_small_number) {
    release((void *)16);
}

ALWAYS_CAUGHT(a_free_of_map_failed) {
    release(MAP_FAILED);
}

ALWAYS_CAUGHT(a_realloc_of_unreadable_memory) {
    resize(unreadable(), 10);
}

ALWAYS_CAUGHT(the_usable_size_of_unreadable_memory) {
    malloc_usable_size(unreadable());
}

static void *freed_before(size_t others) {
    void **blocks = allocate_many(others + 100, 48);
    for (size_t i = 50; i <= 50 + others; i++)
        release(blocks[i]);
    return blocks[50];
}

ALWAYS_CAUGHT(a_double_free_with_seven_between) {
    release(freed_before(7));
}

ALWAYS_CAUGHT(a_realloc_of_a_block_freed_before_seven_others) {
    resize(freed_before(7), 40);
}

SCENARIO_WITH(a_double_free_aborts_under_the_collector, ABORTS, "PHALLOC_GC=collect", NULL) {
    a_double_free_with_seven_between_bug();
}

CAUGHT_IF_STRICT(a_double_free_with_thousands_between) {
    release(freed_before(5000));
}

CAUGHT_IF_STRICT(a_double_free_with_twenty_between) {
    release(freed_before(20));
}

CAUGHT_IF_STRICT(a_double_free_from_another_thread) {
    run_then_sleep(release, freed(48));
}

CAUGHT_IF_STRICT(a_double_free_after_another_threads) {
    void *block = malloc(48);
    run_then_sleep(release, block);
    release(block);
}

ALWAYS_CAUGHT(a_free_inside_a_small_block) {
    release((char *)malloc(48) + 16);
}

ALWAYS_CAUGHT(a_misaligned_free) {
    release((char *)malloc(48) + 1);
}

CAUGHT_IF_STRICT(a_free_of_a_block_never_handed_out) {
    char *block = malloc(3000);
    release(block + 2 * malloc_usable_size(block));
}

ALWAYS_CAUGHT(a_realloc_of_a_freed_block) {
    resize(freed(48), 40);
}

SCENARIO_WITH(strict_checks_pass_a_correct_program, NO_CONTROL, STRICT, NULL) {
    start_churning_threads(1);
    churn(20000);
}

/* Leaves calloc out: a stray write may land on a page that the heap rightly takes to be zero. */
static void check_heap_is_sound(intmax_t blocks_before) {
    FOR_EACH_SIZE(size) {
        void *blocks[800];
        int count = size < 64 * KIB ? (int)LENGTH(blocks) : 8;
        for (int i = 0; i < count; i++)
            blocks[i] = allocate_filled(size, i);
        for (int i = 0; i < count; i++) {
            CHECK(is_served(blocks[i]) && is_filled(blocks[i], size, i));
            free(blocks[i]);
        }
    }
    malloc_trim(0);
    CHECK_EQUAL(counter("heap.allocated_blocks"), blocks_before);
}

SCENARIO(writing_to_freed_blocks_does_not_harm_the_heap, NO_CONTROL) {
    intmax_t before = counter("heap.allocated_blocks");
    FOR_EACH_SIZE(size) {
        size_t count = size < 64 * KIB ? 400 : 4;
        void **blocks = allocate_many(count, size);
        free_odd_blocks(blocks, 0, count);
        for (size_t i = 1; i < count; i += 2)
            memset(blocks[i], 0xff, size);
        free_many(allocate_many(count, size));
        for (size_t i = 0; i < count; i += 2)
            free(blocks[i]);
    }
    check_heap_is_sound(before);
}

SCENARIO(writing_past_both_ends_of_blocks_does_not_harm_the_heap, NO_CONTROL) {
    enum { OVERRUN = 64 };
    intmax_t before = counter("heap.allocated_blocks");
    FOR_EACH_SIZE(size) {
        char **blocks = (char **)allocate_many(size < 64 * KIB ? 400 : 4, size);
        for (char **each = blocks; *each; each++) {
            char *start = *each - OVERRUN;
            size_t length = malloc_usable_size(*each) + 2 * OVERRUN;
            if (phalloc_owns(start) && phalloc_owns(start + length - 1))
                memset(start, 0xff, length);
        }
        for (char **each = blocks; *each; each++)
            free(*each);
    }
    check_heap_is_sound(before);
}
