/*
 * All that goes on around a model: threads that take turns, come and go, trims, time, and, if it
 * is hostile, failing calls and obstacles. One thread runs at a time, so a seed repeats exactly.
 */
#pragma once

#include "tests/heap/support/model.h"

enum { WORLD_THREADS = 3 };

struct world {
    struct model model;
    bool hostile;
    struct ph_cache *threads[WORLD_THREADS];
};

void world_start(struct world *world);
void world_step(struct world *world);
/* Ends any failures, and then as model_finish. */
void world_finish(struct world *world);

/* Starts a world, runs `steps` with frequent checks, and finishes it. TEST_SEED is added to the
 * seed. */
void world_run(struct world world, size_t steps);
