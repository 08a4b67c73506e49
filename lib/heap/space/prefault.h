/*
 * How fresh slices get their pages: on first touch, ahead in one call, or as huge pages.
 *
 * The plan is made under the space's lock and carried out without it. A huge page is allowed,
 * faulted in and forbidden again, so the heap stays one mapping. Only a very large block keeps
 * the permission while it lives, so that it gets no more pages than it touches.
 */
#pragma once

#include "lib/heap/space/space.h"

/* What the caller knows of how a run will be touched. */
enum ph_touch_pattern { PH_TOUCH_SPARSE, PH_TOUCH_DENSE, PH_TOUCH_UNKNOWN };

struct ph_access_hint {
    enum ph_touch_pattern use;
    size_t block_size;
    size_t probe_offset; /* a slice's worth from here will soon show how the run is used */
    bool may_lie_unused; /* for the most part: only a huge page is cheap enough to get ahead */
};

struct ph_prefault_plan {
    enum { PH_PREFAULT_NONE, PH_PREFAULT_SMALL, PH_PREFAULT_HUGE } kind;
    ph_slice from, to; /* they may reach past the run, into slices that the caller holds */
    ph_slice ahead;    /* huge pages from here on are faulted in now, and the rest on touch */
};

/* A run starts at `first`; `from` up to `to` is fresh, and so are free slices up to `free_end`. */
struct ph_fresh_range {
    ph_slice first, from, to, free_end;
};

/* With the space's lock. */
struct ph_prefault_plan ph_prefault_prepare(struct ph_space *space, struct ph_fresh_range fresh,
                                            const struct ph_access_hint *access_hint);

/* With the space's lock, before a run is freed: takes the verdict on any sample inside it. */
void ph_prefault_probe_within(struct ph_space *space, ph_slice from, ph_slice to);

/* Without it. True if the run now allows huge pages, which must be undone when it is freed. */
bool ph_prefault_carry_out(struct ph_space *space, struct ph_prefault_plan plan);
