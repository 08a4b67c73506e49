/*
 * Sorts units into GROUPS whose masks do not overlap, by first fit, a batch of units at a time.
 * Planning takes no lock and stops no thread, so a plan is only a hint: merge.h checks each group.
 */
#pragma once

#include "lib/compact/survey.h"
#include "lib/compact/unit.h"

/* More members would save little more, and one group must fit in a short pause. */
enum { PH_MAX_GROUP_UNITS = 24 };

struct ph_group {
    size_t count;
    struct ph_unit units[PH_MAX_GROUP_UNITS];
};

/* A plan starts zeroed. */
struct ph_plan {
    ph_slice next_slice;
    size_t spans_left; /* that could be merged, from `next_slice` on */
    uint8_t quarters;  /* in each unit of this batch */
    size_t units;      /* in this batch */
    PH_VECTOR(struct ph_group) groups;
    PH_VECTOR(uint64_t) masks; /* the union for each group */
};

/* Starts a pass over the heap. Returns false if no span is worth merging. */
bool ph_plan_start_pass(struct ph_plan *plan);

/* Forgets the groups and starts another batch. Returns false at the end of the pass. */
bool ph_plan_start_batch(struct ph_plan *plan, const struct ph_survey *survey);

/* Adds units until the time `deadline`. Returns true once the batch is complete. */
bool ph_plan_extend(struct ph_plan *plan, const struct ph_survey *survey, uint64_t deadline);

/* Frees the plan's memory. */
void ph_plan_end(struct ph_plan *plan);
