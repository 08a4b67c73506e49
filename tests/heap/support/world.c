#include "tests/heap/support/world.h"

#include "lib/heap/span/walk.h"
#include "tests/heap/support/calls.h"

enum { STEPS_BETWEEN_CHECKS = 50 };

void world_start(struct world *world) {
    for (size_t index = 0; index < WORLD_THREADS; index++)
        if (!world->threads[index])
            world->threads[index] = become_new_thread();
    become_thread(world->threads[0]);
}

static void *visit(void *argument) {
    struct model *model = argument;
    for (size_t left = choose(&model->choices, 16); left; left--)
        model_step(model);
    return NULL;
}

/* Just past the frontier, or in an unmapped extent. */
static void add_obstacle(struct choices *choices) {
    const ph_slice extent = ph_pool(space, PH_TAG_UNMAPPED)->by_age.last;
    const size_t slice = extent && one_in(choices, 2)
                             ? extent + choose(choices, ph_run_length(space, extent))
                             : ph_slice_count(space) + choose(choices, 256);
    if (ph_base(space))
        kernel_add_obstacle(ph_slice_address(space, slice), ph_slice_bytes(1 + choose(choices, 4)));
}

void world_step(struct world *world) {
    struct choices *choices = &world->model.choices;
    const size_t kind = choose(choices, 256);
    if (kind < 224)
        model_step(&world->model);
    else if (kind < 236)
        become_thread(world->threads[choose(choices, WORLD_THREADS)]);
    else if (kind < 240)
        on_own_thread(visit, &world->model);
    else if (kind < 244)
        kernel.now += PH_MILLISECOND << choose(choices, 18);
    else if (kind < 245)
        ph_heap_trim(choose(choices, 4) * PH_MIB);
    else if (world->hostile && kind < 254)
        kernel_fail(choose(choices, 16), 1 + choose(choices, 8));
    else if (world->hostile)
        add_obstacle(choices);
}

void world_finish(struct world *world) {
    kernel_fail(0, 0);
    model_finish(&world->model);
    for (size_t index = 0; index < WORLD_THREADS; index++)
        ph_cache_close(world->threads[index]);
    model_finish(&world->model);
    REQUIRE(count_heap().resident_bytes == 0);
}

void world_run(struct world world, size_t steps) {
    const char *seed = getenv("TEST_SEED");
    world.model.choices.seed += seed ? scramble(strtoull(seed, NULL, 0)) : 0;
    world_start(&world);
    for (size_t step = 1; step <= steps; step++) {
        world_step(&world);
        if (step % STEPS_BETWEEN_CHECKS == 0)
            model_check(&world.model);
    }
    world_finish(&world);
}
