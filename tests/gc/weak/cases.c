/* Ephemerons, owned stacks and the tables, in cases that random graphs would not meet. */
#include "tests/gc/paced.h"
#include "tests/gc/probe.h"
#include "tests/heap/support/choices.h"

#include <stdatomic.h>
#include <sys/mman.h>
#include <ucontext.h>

/* A stale word can keep any one block alive. */
enum { CROWD = 200, MOST = CROWD * 9 / 10 };

#define CHECK_FAILS(call, result, error) (errno = 0, CHECK((call) == (result) && errno == (error)))

static void *new_block(size_t size) {
    void *block = phalloc_gc_malloc(size);
    CHECK(block);
    return block;
}

/* Ephemerons. */

enum { CHAIN = 100000 };

static phalloc_ephemeron **chain;
static void *volatile first_key;

/* Each value points to the next key. The table has them last first, which takes the most rounds. */
static NOINLINE void build_chain(void) {
    chain = new_block(CHAIN * sizeof(void *));
    void *key = NULL;
    for (size_t index = CHAIN; index--;) {
        void **value = new_block(sizeof *value);
        *value = key;
        CHECK((key = phalloc_gc_malloc_pointer_free(1)));
        CHECK((chain[index] = phalloc_ephemeron_new(key, value)));
    }
    first_key = key;
}

static NOINLINE size_t count_unbroken(void) {
    size_t count = 0;
    for (size_t index = 0; index < CHAIN; index++) {
        void **value = phalloc_ephemeron_value(chain[index]);
        CHECK(!value == !phalloc_ephemeron_key(chain[index]));
        CHECK(!value ||
              *value == (index + 1 < CHAIN ? phalloc_ephemeron_key(chain[index + 1]) : NULL));
        count += value != NULL;
    }
    return count;
}

static NOINLINE void cut_chain(size_t length) {
    *(void **)phalloc_ephemeron_value(chain[length - 1]) = NULL;
}

/* A round for each link would take five billion steps in each cycle. */
PROBE(a_long_chain_of_ephemerons_lives_as_far_as_it_is_joined) {
    build_chain();
    collect_by_pace();
    collect();
    CHECK_EQUAL(count_unbroken(), CHAIN);
    cut_chain(CHAIN / 2);
    collect();
    CHECK_EQUAL(count_unbroken(), CHAIN / 2);
}

static phalloc_ephemeron *crowd[CROWD];

static NOINLINE void make_values_point_to_keys(void) {
    for (size_t index = 0; index < CROWD; index++) {
        void **value = new_block(sizeof *value);
        *value = new_block(1);
        CHECK((crowd[index] = phalloc_ephemeron_new(*value, value)));
    }
}

PROBE(a_value_does_not_keep_its_key) {
    make_values_point_to_keys();
    collect();
    int broken = 0;
    for (size_t index = 0; index < CROWD; index++) {
        if (phalloc_ephemeron_key(crowd[index]))
            continue;
        CHECK_FAILS(phalloc_ephemeron_set_value(crowd[index], crowd), -1, ENOENT);
        CHECK(!phalloc_ephemeron_value(crowd[index]));
        broken++;
    }
    CHECK_BETWEEN(broken, MOST, CROWD);
    CHECK_FAILS(phalloc_ephemeron_new(NULL, crowd), NULL, EINVAL);
}

/* Stacks. */

#define STACK_SIZE (256 * KIB)

struct coroutine {
    ucontext_t context, *caller;
    char *stack;
};

static _Thread_local struct coroutine *starting;
static struct coroutine *volatile kept[CROWD];
static atomic_int unmapped, resumed;

static void unmap_stack(void *block, void *data) {
    (void)data;
    CHECK(munmap(((struct coroutine *)block)->stack, STACK_SIZE) == 0);
    unmapped++;
}

/* Returns once the function has yielded or returned. The stack's lowest page is a guard. */
static NOINLINE struct coroutine *start_coroutine(void (*function)(void), bool forgets_it) {
    ucontext_t caller;
    struct coroutine *volatile coroutine = starting = new_block(sizeof *starting);
    starting->stack =
        mmap(NULL, STACK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(starting->stack != MAP_FAILED && mprotect(starting->stack, page_size(), PROT_NONE) == 0);
    CHECK(phalloc_gc_set_stack(starting, starting->stack, STACK_SIZE) == 0);
    CHECK(phalloc_gc_set_finalizer(starting, &(phalloc_finalizer){.run = unmap_stack}, NULL) == 0);
    CHECK(getcontext(&starting->context) == 0);
    starting->context.uc_stack = (stack_t){.ss_sp = starting->stack, .ss_size = STACK_SIZE};
    starting->context.uc_link = starting->caller = &caller;
    makecontext(&starting->context, function, 0);
    if (forgets_it)
        coroutine = NULL;
    CHECK(swapcontext(&caller, &starting->context) == 0);
    return coroutine;
}

static NOINLINE char *new_filled_block(void) {
    return memset(new_block(BAIT_SIZE), BAIT_FILL, BAIT_SIZE);
}

static void hold_a_block_and_yield(void) {
    struct coroutine *volatile self = starting;
    starting = NULL;
    for (;; resumed++) {
        char *volatile block = new_filled_block();
        CHECK(swapcontext(&self->context, self->caller) == 0);
        CHECK(is_filled(block, BAIT_SIZE, BAIT_FILL));
    }
}

static NOINLINE void resume_all(void) {
    for (size_t index = 0; index < CROWD; index++) {
        ucontext_t caller;
        kept[index]->caller = &caller;
        CHECK(swapcontext(&caller, &kept[index]->context) == 0);
    }
}

PROBE(a_coroutine_lives_with_its_owner_and_dies_though_it_points_to_it) {
    for (size_t index = 0; index < CROWD; index++)
        kept[index] = start_coroutine(hold_a_block_and_yield, false);
    for (int round = 0; round < 3; round++) {
        collect_by_pace();
        resume_all();
    }
    collect();
    resume_all();
    CHECK_EQUAL(unmapped, 0);
    CHECK_EQUAL(resumed, 4 * CROWD);
    for (size_t index = 0; index < CROWD; index++)
        kept[index] = NULL;
    collect();
    CHECK_BETWEEN(unmapped, MOST, CROWD);
}

static void do_nothing(void *block, void *data) {
    (void)block;
    (void)data;
}

static NOINLINE void drop_coroutines_behind_ordered_finalizers(void) {
    const phalloc_finalizer ordered = {.run = do_nothing, .order = PHALLOC_FINALIZE_IN_ORDER};
    for (size_t index = 0; index < CROWD; index++) {
        void **holder = new_block(sizeof *holder);
        *holder = start_coroutine(hold_a_block_and_yield, false);
        CHECK(phalloc_gc_set_finalizer(holder, &ordered, NULL) == 0);
    }
}

PROBE(a_coroutine_dies_though_its_finalizer_must_wait_for_another) {
    drop_coroutines_behind_ordered_finalizers();
    collect();
    collect();
    CHECK_BETWEEN(unmapped, MOST, CROWD);
}

static void *collect_twice(void *unused) {
    collect_by_pace();
    collect();
    return unused;
}

static void collect_while_running(void) {
    starting = NULL;
    char *volatile block = new_filled_block();
    collect_twice(NULL);
    join_thread(start_thread(collect_twice, NULL));
    CHECK(is_filled(block, BAIT_SIZE, BAIT_FILL));
    CHECK_EQUAL(unmapped, 0);
}

PROBE(a_stack_that_a_thread_runs_on_keeps_its_owner) {
    require_ptrace();
    start_coroutine(collect_while_running, true);
}

static char **pages;

static char **page(size_t index) {
    return pages + index * page_size() / sizeof *pages;
}

/* The four ways for an owner to let go: its death, its finalizer, free, and a size of 0. */
static NOINLINE void own_and_let_go(void) {
    for (size_t index = 0; index < CROWD; index++) {
        void *owner = new_block(1);
        CHECK(phalloc_gc_set_stack(owner, page(index), page_size()) == 0);
        if (index % 4 == 1)
            CHECK(phalloc_gc_set_finalizer(owner, &(phalloc_finalizer){.run = do_nothing}, NULL) ==
                  0);
        else if (index % 4 == 2)
            phalloc_gc_free(owner);
        else if (index % 4 == 3)
            CHECK(phalloc_gc_set_stack(owner, NULL, 0) == 0);
    }
}

static void map_pages(void) {
    pages =
        mmap(NULL, CROWD * page_size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED);
}

PROBE(a_stack_that_has_lost_its_owner_is_a_root_again) {
    map_pages();
    own_and_let_go();
    collect();
    for (size_t index = 0; index < CROWD; index++)
        *page(index) = new_filled_block();
    collect();
    for (size_t index = 0; index < CROWD; index++)
        CHECK(is_filled(*page(index), BAIT_SIZE, BAIT_FILL));
}

/* These stacks lie side by side, and so `dirty-pages` tracks the writes to them. */

static void *volatile owners[CROWD];

static NOINLINE void fill_pages(size_t first, size_t step) {
    for (size_t index = first; index < CROWD; index += step)
        page(index)[2] = new_filled_block();
}

static NOINLINE void check_pages(void) {
    for (size_t index = 0; index < CROWD; index++)
        CHECK(is_filled(page(index)[2], BAIT_SIZE, BAIT_FILL));
}

static void count_death(void *block, void *data) {
    do_nothing(block, data);
    unmapped++;
}

static NOINLINE void own_pages(void) {
    for (size_t index = 0; index < CROWD; index++) {
        page(index)[3] = owners[index] = new_block(1);
        CHECK(phalloc_gc_set_stack(owners[index], page(index), page_size()) == 0);
        CHECK(phalloc_gc_set_finalizer(owners[index], &(phalloc_finalizer){.run = count_death},
                                       NULL) == 0);
    }
    fill_pages(0, 1);
}

/* Calls a function after some steps of a cycle. Returns false if the cycle has fewer. */
static bool interrupt_cycle(size_t steps, void (*function)(void)) {
    if (has_setting("PHALLOC_GC_BARRIER", "none")) {
        function();
        collect();
        return false;
    }
    begin_cycle();
    const uint64_t before = cycles_done();
    while (steps-- && cycles_done() == before)
        phalloc_gc_work(1);
    const bool is_marking = cycles_done() == before;
    function();
    scrub();
    finish_cycle();
    return is_marking;
}

static void fill_some_pages(void) {
    static size_t calls;
    fill_pages(calls++ % 7, 7);
}

static void allow_small_cycles(void) {
    phalloc_gc_settings settings;
    phalloc_gc_get_settings(&settings);
    settings.min_bytes = 2 * MIB;
    phalloc_gc_set_settings(&settings);
}

PROBE(what_is_written_to_a_tracked_stack_lives_and_does_not_keep_the_owner) {
    allow_small_cycles();
    map_pages();
    own_pages();
    for (size_t steps = 0; interrupt_cycle(steps, fill_some_pages); steps += 1 + steps / 2) {
        check_pages();
        fill_some_pages();
        collect_by_pace();
        check_pages();
    }
    check_pages();
    CHECK_EQUAL(unmapped, 0);
    phalloc_gc_disable();
    fill_pages(0, 1);
    for (size_t index = 0; index < CROWD; index++)
        owners[index] = NULL;
    phalloc_gc_enable();
    collect();
    CHECK_BETWEEN(unmapped, MOST, CROWD);
}

PROBE(a_stack_outside_the_roots_is_searched_though_a_copy_lacks_it) {
    map_pages();
    CHECK(madvise(pages, CROWD * page_size(), MADV_DONTFORK) == 0);
    CHECK(phalloc_gc_exclude_roots(pages, CROWD * page_size()) == 0);
    own_pages();
    for (int round = 0; round < 4; round++) {
        collect_by_pace();
        check_pages();
        fill_some_pages();
    }
}

static void take_stacks_away(void) {
    for (size_t index = 0; index < CROWD; index++)
        CHECK(phalloc_gc_set_stack(owners[index], NULL, 0) == 0);
}

PROBE(a_tracked_stack_that_is_taken_away_in_mid_cycle_is_searched) {
    allow_small_cycles();
    map_pages();
    for (size_t steps = 0, goes_on = true; goes_on; steps += 1 + steps / 2) {
        own_pages();
        collect();
        fill_pages(0, 1);
        goes_on = interrupt_cycle(steps, take_stacks_away);
        check_pages();
    }
}

PROBE(a_bad_owner_or_stack_is_refused) {
    static char stack[64];
    char *owner = new_block(32);
    CHECK_FAILS(phalloc_gc_set_stack(NULL, stack, sizeof stack), -1, EINVAL);
    CHECK_FAILS(phalloc_gc_set_stack(owner + 16, stack, sizeof stack), -1, EINVAL);
    CHECK_FAILS(phalloc_gc_set_stack(owner, new_block(64), 64), -1, EINVAL);
    CHECK_FAILS(phalloc_gc_set_stack(owner, NULL, 64), -1, EINVAL);
    CHECK_FAILS(phalloc_gc_set_stack(owner, stack, SIZE_MAX), -1, EINVAL);
}

/* Finalizers. */

/* So many that a pause leaves them to the marker process, if it can. */
enum { FINALIZABLE = 60000 };

static char ***hidden; /* in a pointer-free block */
static char **taken;

static void unhide(void *block, void *index) {
    (void)block;
    hidden[(uintptr_t)index] = NULL;
}

static NOINLINE void hide_finalizable_blocks(void) {
    CHECK((hidden = phalloc_gc_malloc_pointer_free(FINALIZABLE * sizeof *hidden)));
    taken = new_block(FINALIZABLE * sizeof *taken);
    for (uintptr_t index = 0; index < FINALIZABLE; index++) {
        hidden[index] = new_block(sizeof **hidden);
        *hidden[index] = new_filled_block();
        const phalloc_finalizer finalizer = {unhide, (void *)index, PHALLOC_FINALIZE_IN_ORDER};
        CHECK(phalloc_gc_set_finalizer(hidden[index], &finalizer, NULL) == 0);
    }
}

/* Tables of objects that their finalizers remove are common, and rely on this. */
PROBE(a_block_may_be_used_until_its_finalizer_runs) {
    phalloc_gc_disable();
    hide_finalizable_blocks();
    phalloc_gc_enable();
    phalloc_gc_hold();
    size_t count = 0;
    while (!cycles_done()) {
        if (!phalloc_gc_work(1))
            make_garbage(256 * KIB);
        for (size_t end = count + 16; count < end && count < FINALIZABLE; count++) {
            char **block = hidden[FINALIZABLE - 1 - count];
            if (block) {
                taken[count] = *block;
                *block = NULL;
            }
        }
    }
    finish_cycle();
    CHECK(counter("gc.finalizers") > FINALIZABLE - CROWD);
    for (size_t index = 0; index < count; index++)
        CHECK(!taken[index] || is_filled(taken[index], BAIT_SIZE, BAIT_FILL));
}

static int freed_partners;

static void free_partner(void *block, void *data) {
    (void)data;
    void **partner = *(void **)block;
    CHECK(partner && *partner == block);
    *partner = NULL;
    phalloc_gc_free(partner);
    freed_partners++;
}

static NOINLINE void drop_pairs(void) {
    const phalloc_finalizer finalizer = {.run = free_partner};
    for (size_t index = 0; index < CROWD; index++) {
        void **first = new_block(sizeof *first), **second = new_block(sizeof *second);
        *first = second;
        *second = first;
        CHECK(phalloc_gc_set_finalizer(first, &finalizer, NULL) == 0);
        CHECK(phalloc_gc_set_finalizer(second, &finalizer, NULL) == 0);
    }
}

PROBE(freeing_a_block_removes_a_finalizer_that_is_due) {
    drop_pairs();
    collect();
    CHECK_BETWEEN(freed_partners, MOST, CROWD);
    CHECK_EQUAL(phalloc_gc_run_finalizers(), 0);
}

static size_t finalized;

static void count_finalized(void *block, void *data) {
    do_nothing(block, data);
    finalized++;
}

static NOINLINE void drop_finalizable_blocks(void) {
    const phalloc_finalizer finalizer = {.run = count_finalized};
    for (size_t index = 0; index < FINALIZABLE; index++)
        CHECK(phalloc_gc_set_finalizer(new_block(1), &finalizer, NULL) == 0);
}

PROBE(many_finalizers_are_spread_over_allocations) {
    phalloc_gc_disable();
    drop_finalizable_blocks();
    phalloc_gc_enable();
    scrub();
    size_t most = 0;
    for (size_t bytes = 0; finalized < FINALIZABLE - CROWD; bytes += KIB) {
        const size_t before = finalized;
        CHECK(bytes < 1024 * MIB && phalloc_gc_malloc_pointer_free(KIB));
        most = finalized - before > most ? finalized - before : most;
    }
    CHECK_BETWEEN(most, 1, FINALIZABLE / 16);
}

/* Tables. */

enum { LINKS = 30000, STEPS = 4 * LINKS };

static void change_a_link(struct choices *choices, void **targets, bool adds) {
    void **link = &targets[choose(choices, LINKS)], **other = &targets[choose(choices, LINKS)];
    if (one_in(choices, 4)) {
        const int error = !*link ? ENOENT : *other && other != link ? EEXIST : 0;
        CHECK_EQUAL(phalloc_gc_move_link(link, other, PHALLOC_LINK_SHORT) ? errno : 0, error);
        if (!error && other != link) {
            *other = *link;
            *link = NULL;
        }
    } else if (adds) {
        CHECK_EQUAL(phalloc_gc_add_link(link, other, PHALLOC_LINK_SHORT), *link != NULL);
        *link = other;
    } else {
        CHECK(phalloc_gc_remove_link(link, PHALLOC_LINK_SHORT) == *link);
        *link = NULL;
    }
}

PROBE(links_agree_with_an_array_as_their_table_grows_and_shrinks) {
    static void *targets[LINKS];
    struct choices choices = {.seed = 1};
    allow_any_barrier();
    for (int phase = 0; phase < 5; phase++) {
        for (size_t step = 0; step < STEPS; step++)
            change_a_link(&choices, targets, phase % 2 == 0);
        collect();
    }
}

enum { MANY = 400000 };

static NOINLINE void drop_many_with_finalizers(void) {
    for (size_t index = 0; index < MANY; index++) {
        void **block = new_block(sizeof *block);
        CHECK(phalloc_gc_set_finalizer(block, &(phalloc_finalizer){.run = do_nothing}, NULL) == 0);
        CHECK(phalloc_gc_add_link(block, block, PHALLOC_LINK_LONG) == 0);
    }
}

PROBE(the_tables_give_their_memory_back) {
    allow_any_barrier();
    collect();
    const intmax_t before = resident();
    phalloc_gc_disable();
    drop_many_with_finalizers();
    phalloc_gc_enable();
    const intmax_t growth = resident() - before;
    CHECK_BETWEEN(growth / MANY, 64, 112);
    for (int cycle = 0; cycle < 3; cycle++)
        collect();
    CHECK_BETWEEN(counter("gc.finalizers"), MANY - CROWD, MANY);
    malloc_trim(0);
    CHECK(resident() - before < growth / 4);
}
