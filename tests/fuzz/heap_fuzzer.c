/* Lets the input choose a machine, the options and every step of a hostile world. */
#include "lib/heap/space/backing.h"
#include "lib/heap/span/arena.h"
#include "tests/heap/support/calls.h"
#include "tests/heap/support/world.h"

#include <string.h>
#include <sys/mman.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { STEPS_BETWEEN_CHECKS = 16 };

static struct world world = {.hostile = true};

static void *attach(void *unused) {
    ph_thread_attach();
    return unused;
}

/* Caches are never destroyed, so all that any input can need are made first. */
static void make_caches(void) {
    world_start(&world);
    on_own_thread(attach, NULL);
    kernel_forget_mappings(false);
}

/* Puts the heap back as it was, so that an input does the same whatever came before it. */
static void reset_heap(void) {
    if (ph_slice_count(space)) {
        char *lowest = (char *)ph_metadata_block(space, space->metadata_end - 1);
        REQUIRE(munmap(lowest, (size_t)(frontier() - lowest)) == 0);
    }
    kernel_forget_mappings(true);

    struct ph_arena *arenas = ph_first_arena(space);
    const struct ph_lock purge_lock = space->purge_lock, lock = space->lock;
    struct ph_cache *caches = space->caches;
    memset(space, 0, sizeof *space);
    space->arenas = arenas;
    space->caches = caches;
    space->backing = &ph_anonymous_backing;
    space->purge_lock = purge_lock;
    space->lock = lock;
    for (struct ph_arena *arena = arenas; arena; arena = arena->next) {
        *arena = (struct ph_arena){.abandoned = arena->abandoned,
                                   .space = space,
                                   .next = arena->next,
                                   .role = arena->role,
                                   .lock = arena->lock,
                                   .grow_lock = arena->grow_lock};
    }
    for (struct ph_cache *cache = space->caches; cache; cache = cache->next)
        cache->slow_calls = 0;
}

static void choose_machine(struct choices *choices) {
    static const size_t page_sizes[] = {0, 0, 16 * PH_KIB, 64 * PH_KIB};
    memset(&kernel, 0, sizeof kernel);
    kernel.page_size = page_sizes[choose(choices, COUNT(page_sizes))];
    kernel.huge_pages = (enum system_huge_pages)choose(choices, SYSTEM_MODES);
    bool *const quirks[] = {&kernel.huge_pages_are_expensive,
                            &kernel.lacks_populate,
                            &kernel.takes_hints_only,
                            &kernel.locks_pages,
                            &kernel.refuses_remap,
                            &kernel.is_short_of_memory,
                            &kernel.fails_late};
    const size_t chosen = choose(choices, ph_bit(COUNT(quirks)));
    for (size_t index = 0; index < COUNT(quirks); index++)
        *quirks[index] = chosen & ph_bit(index);
}

static void choose_options(struct choices *choices) {
    ph_options = (struct ph_options)PH_DEFAULT_OPTIONS;
    ph_options.huge_pages = (enum ph_huge_pages)choose(choices, PH_HUGE_PAGES_NEVER + 1);
    if (one_in(choices, 2))
        ph_options.retain = choose(choices, 4) * PH_MIB;
    if (one_in(choices, 4))
        ph_options.limit = (1 + choose(choices, 256)) * PH_SLICE_SIZE;
    if (one_in(choices, 8))
        ph_options.checks = PH_CHECKS_STRICT;
    space->is_strict = ph_options.checks == PH_CHECKS_STRICT;
    for (struct ph_cache *cache = space->caches; cache; cache = cache->next)
        cache->opens_bins = !cache->arena->abandoned;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size == 0)
        return 0;
    if (!world.threads[0])
        make_caches();
    world.model = (struct model){
        .choices = {.next = data, .end = data + size},
        .budget = 24 * PH_MIB,
        .largest = 128 * PH_MIB,
    };
    world.model.favours_large = one_in(&world.model.choices, 4);
    choose_machine(&world.model.choices);
    choose_options(&world.model.choices);

    world_start(&world);
    for (size_t step = 1; world.model.choices.next < world.model.choices.end; step++) {
        world_step(&world);
        if (step % STEPS_BETWEEN_CHECKS == 0)
            model_check(&world.model);
    }
    world_finish(&world);
    reset_heap();
    return 0;
}
