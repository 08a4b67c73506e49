/*
 * How fresh slots get their pages: on first touch, ahead in one call, or as huge pages.
 *
 * The plan is made under the space's lock and carried out without it. A huge page is allowed,
 * faulted in and forbidden again, so the heap stays one mapping. Only a very large block keeps
 * the permission while it lives, so that it gets no more pages than it touches.
 */
#pragma once

#include "lib/heap/space.h"

/* What the caller knows of how a run will be touched. */
enum ph_use { PH_USE_SPARSE, PH_USE_DENSE, PH_USE_UNKNOWN };

struct ph_forecast {
    enum ph_use use;
    size_t block_size;
    size_t sample_offset; /* a slot's worth from here will soon show how the run is used */
    bool may_lie_unused;  /* for the most part: only a huge page is cheap enough to get ahead */
};

struct ph_plan {
    enum { PH_PLAN_ON_TOUCH, PH_PLAN_SMALL, PH_PLAN_HUGE } kind;
    ph_slot from, to; /* they may reach past the run, into slots that the caller holds */
    ph_slot ahead;    /* huge pages from here on are faulted in now, and the rest on touch */
};

/* A run starts at `first`; `from` up to `to` is fresh, and so are free slots up to `spare_end`. */
struct ph_fresh {
    ph_slot first, from, to, spare_end;
};

/* With the space's lock. */
struct ph_plan ph_backing_plan(struct ph_space *space, struct ph_fresh fresh,
                               const struct ph_forecast *forecast);

/* With the space's lock, before a run is freed: takes the verdict on any sample inside it. */
void ph_backing_judge_within(struct ph_space *space, ph_slot from, ph_slot to);

/* Without it. True if the run now allows huge pages, which must be undone when it is freed. */
bool ph_backing_carry_out(struct ph_space *space, struct ph_plan plan);
