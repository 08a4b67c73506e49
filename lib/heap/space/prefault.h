/*
 * Gives huge pages to fresh memory that the program is expected to touch in full. All other memory
 * gets small pages as the program touches it.
 *
 * A plan is made under the space's lock and carried out without it. The heap forbids huge pages.
 * The plan allows them in a range, faults them in and forbids them again, so the heap stays one
 * kernel mapping. Only a very large block keeps the permission while it lives, and gets its huge
 * pages as it touches them.
 *
 * policies/heap/density.h predicts the program's use, and page_cost.h weighs the two kinds of page.
 * probe.h checks each prediction afterwards.
 */
#pragma once

#include "lib/heap/space/space.h"

/* Only an unknown pattern is predicted and probed. */
enum ph_touch_pattern { PH_TOUCH_SPARSE, PH_TOUCH_DENSE, PH_TOUCH_UNKNOWN };

/* What the caller knows of how a run will be touched. */
struct ph_access_hint {
    enum ph_touch_pattern pattern;
    size_t block_size;
    size_t old_bytes; /* at the start of a run that grows in place; they show nothing new */
};

/*
 * A run starts at `first`. Its slices `from` up to `to` are FRESH: mapped, with no pages. The free
 * slices from `to` up to `free_end` are fresh too.
 */
struct ph_fresh_range {
    ph_slice first, from, to, free_end;
};

/* The whole chunks that are to be huge pages. All fields are 0 if there are none. */
struct ph_prefault_plan {
    ph_slice from, to; /* may reach past the run, into free slices that the caller must then hold */
    ph_slice eager;    /* chunks from here on are faulted in at once, and the others on touch */
    bool is_trial;     /* policies/heap/page_cost.h */
};

/* Plans the pages of a fresh range that is not empty. Needs the space's lock. */
struct ph_prefault_plan ph_prefault_prepare(struct ph_space *space, struct ph_fresh_range fresh,
                                            const struct ph_access_hint *hint);

/* Returns whether part of the run still allows huge pages. Freeing the run must undo that. */
bool ph_prefault_carry_out(struct ph_space *space, struct ph_prefault_plan plan);
