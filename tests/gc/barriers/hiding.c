/* The shell game (game.h) in all its variants. They run under each barrier. */
#include "tests/gc/barriers/disruptions.h"

#include <sys/wait.h>

enum { CYCLES = 12, MAX_ROUNDS = 100, THREADS = 3 };

/* A round plays on for a few cycles. No other barrier may have stood in for the one under test. */
static void play(void (*round)(struct game *game), struct game *game) {
    const intmax_t cycles = cycles_as_asked() + CYCLES;
    const intmax_t minors = counter("gc.minor_cycles") + (expects_minor_cycles() ? CYCLES / 3 : 0);
    for (int rounds = 0; cycles_as_asked() < cycles || counter("gc.minor_cycles") < minors;
         rounds++) {
        CHECK(rounds < MAX_ROUNDS);
        round(game);
    }
    collect();
    audit(game);
    CHECK_EQUAL(counter("gc.barrier_failures"), 0);
    CHECK_EQUAL(counter("gc.disputed_bytes"), 0);
    CHECK(counter("gc.reclaimed_bytes") > 0);
}

static void in_steps(struct game *game) {
    play_in_steps(game, 3);
}

static void freely(struct game *game) {
    play_freely(game, 3);
}

static void play_by(struct rules rules) {
    struct game *game = start_game(rules, 1);
    play(in_steps, game);
    play(freely, game);
}

static void play_on(unsigned types) {
    play_by((struct rules){.types = types});
}

PROBE(in_small_blocks_and_roots) {
    play_on(ON(SMALL_BLOCK) | ON(LITTLE_DATA));
}

PROBE(in_long_and_large_blocks) {
    play_on(ON_BLOCKS | ON(ADDED_BLOCK));
}

PROBE(in_blocks_that_realloc_moves) {
    play_on(ON(SMALL_BLOCK) | ON(GROWING_BLOCK));
}

PROBE(in_large_roots) {
    play_on(ON(SMALL_BLOCK) | ON(MAPPING) | ON(FILE_MAPPING) | ON(STATIC_DATA) | ON(DEEP_STACK));
}

PROBE(in_mappings_that_move) {
    play_on(ON(SMALL_BLOCK) | ON(MOVING_MAPPING));
}

PROBE(in_pages_that_are_replaced) {
    play_on(ON(SMALL_BLOCK) | ON(CLEARED_BLOCK) | ON(CLEARED_MAPPING));
}

PROBE(in_protected_pages) {
    play_on(ON(SMALL_BLOCK) | ON(PROTECTED_BLOCK) | ON(PROTECTED_MAPPING));
}

PROBE(in_memory_that_a_copy_lacks) {
    play_on(ON(SMALL_BLOCK) | ON_UNFORKED);
}

PROBE(through_system_calls) {
    play_by((struct rules){ON_BLOCKS | ON(MAPPING) | ON(STATIC_DATA), .writes_by_kernel = true});
}

PROBE(from_finalizers) {
    play_by((struct rules){ON_BLOCKS, .has_finalizers = true});
    CHECK(counter("gc.finalizers") > 0);
}

PROBE(behind_weak_references) {
    /* A snapshot cannot clear them. */
    allow_any_barrier();
    play_by((struct rules){ON_BLOCKS, .has_weak_references = true});
}

/* The helper then has several workers, and many moves fall within each of its jobs. */
PROBE(beside_a_long_marking) {
    keep_alive(12 * MIB);
    play(freely, start_game((struct rules){.types = ON_BLOCKS | ON(MAPPING)}, 1));
}

/* Each frame has the only pointer to a block, and the stack keeps passing the size that is tracked.
 */
static NOINLINE void descend(struct choices *choices, size_t depth) {
    void *volatile frame[2 * KIB];
    const size_t place = choose(choices, LENGTH(frame));
    explicit_bzero((void *)frame, depth % 2 ? sizeof frame : 0);
    frame[place] = allocate_filled(BAIT_SIZE, (int)depth);
    scrub();
    if (one_in(choices, 4) && !phalloc_gc_work(1))
        make_garbage(MIB);
    if (depth)
        descend(choices, depth - 1);
    if (one_in(choices, 4))
        phalloc_gc_work(1);
    CHECK(is_filled(frame[place], BAIT_SIZE, (int)depth));
}

PROBE(in_a_stack_that_grows_and_shrinks) {
    struct choices choices = {0};
    phalloc_gc_settings settings;
    phalloc_gc_get_settings(&settings);
    for (settings.plain_stacks = 0; settings.plain_stacks < 2; settings.plain_stacks++) {
        phalloc_gc_set_settings(&settings);
        for (const uint64_t end = cycles_done() + CYCLES; cycles_done() < end;)
            descend(&choices, choose(&choices, 100));
    }
    CHECK_EQUAL(cycles_as_asked(), cycles_done());
}

static struct game *games[THREADS];

static void *play_in_thread(void *game) {
    play_freely(game, 6);
    return NULL;
}

static void in_threads(struct game *first) {
    pthread_t threads[THREADS];
    for (size_t index = 1; index < THREADS; index++)
        threads[index] = start_small_thread(play_in_thread, games[index]);
    in_steps(first);
    for (size_t index = 1; index < THREADS; index++)
        join_thread(threads[index]);
}

static void play_in_threads(struct rules rules) {
    rules.trades = true;
    for (size_t index = 0; index < THREADS; index++)
        games[index] = start_game(rules, index);
    play(in_threads, games[0]);
    for (size_t index = 0; index < THREADS; index++)
        audit(games[index]);
}

PROBE(among_threads_in_blocks) {
    play_in_threads((struct rules){ON(SMALL_BLOCK) | ON(LONG_BLOCK), .has_finalizers = true});
}

PROBE(among_threads_anywhere) {
    play_in_threads((struct rules){ON_ANYTHING, .writes_by_kernel = true});
}

/* Its frames, its cache and its part in the cycle all outlive it. */
static void *take_one_step(void *game) {
    if (!phalloc_gc_work(1))
        make_garbage(MIB);
    make_moves(game, 4);
    return NULL;
}

static void in_relay(struct game *game) {
    for (const uint64_t end = cycles_done() + 3; cycles_done() < end;)
        join_thread(start_small_thread(take_one_step, game));
}

PROBE(in_threads_that_end_in_mid_cycle) {
    play(in_relay, start_game((struct rules){.types = ON_BLOCKS}, 1));
}

static void *outlive_first_thread(void *first) {
    join_first_thread(*(pthread_t *)first);
    play(in_steps, games[0]);
    exit(EXIT_SUCCESS);
}

PROBE(after_the_first_thread_began_a_cycle_and_ended) {
    static pthread_t first;
    first = pthread_self();
    games[0] = start_game((struct rules){.types = ON_BLOCKS | ON(MAPPING)}, 1);
    begin_cycle();
    start_small_thread(outlive_first_thread, &first);
    pthread_exit(NULL);
}

/* Each fork comes some steps later in its cycle than the last. */
static void on_both_sides_of_a_fork(struct game *game) {
    static size_t forks;
    begin_cycle();
    for (size_t steps = forks++ % 8 * 3; steps > 0 && phalloc_gc_work(1); steps--)
        make_moves(game, 3);
    const intmax_t before = cycles_as_asked();
    const pid_t child = fork();
    make_moves(game, child ? 5 : 10);
    play_in_steps(game, child ? 1 : 3);
    CHECK(cycles_as_asked() > before);
    if (child == 0)
        exit(counter("gc.barrier_failures") || counter("gc.disputed_bytes"));
    check_child_succeeds(child);
}

PROBE(across_forks_in_mid_cycle) {
    play(on_both_sides_of_a_fork,
         start_game((struct rules){.types = ON_BLOCKS | ON(MAPPING) | ON(STATIC_DATA)}, 1));
}
