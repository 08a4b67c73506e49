/*
 * Adds up the heap's samples (lib/heap/sample.h) by stack and by class. All figures are estimates,
 * by the size that was asked for. ph_samples_lock guards them, and each function here takes it.
 */
#pragma once

#include "lib/os/core/vector.h"
#include "lib/unwind/stacks.h"
#include "policies/heap/size_class.h"

struct ph_weighted_total {
    uint64_t weight; /* blocks, as policies/heap/sampling.h counts them */
    uint64_t bytes;
};

struct ph_stack_tally {
    struct ph_weighted_total allocated, live;
    struct ph_weighted_total at_peak; /* live when the sum over all stacks was highest */
    uint64_t peak_number;             /* of the peak that `at_peak` is known for */
};

/* Indexed by stack number. */
typedef PH_VECTOR(struct ph_stack_tally) ph_stack_tallies;

/* Class 0 stands for the large blocks. */
struct ph_class_tally {
    struct ph_weighted_total live;
    uint64_t allocated_bytes, freed_bytes;
};

/* These three serve the heap's hooks. ph_tally_add returns how many bytes are now live. */
uint64_t ph_tally_add(void *block, size_t request, uint64_t weight, const void *caller);
void ph_tally_resize(const void *block, size_t request);
void ph_tally_remove(const void *block);

/* Copies the tally of every stack. Returns false if memory has run out. */
bool ph_tally_copy_stacks(ph_stack_tallies *copy);
void ph_tally_copy_classes(struct ph_class_tally copy[PH_CLASS_END]);
