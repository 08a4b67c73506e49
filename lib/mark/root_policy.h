/*
 * The root policy: what the program has said about where its pointers are. roots.c applies it.
 *
 * A scope selects memory, ADDED ranges widen that, and EXCLUDED ranges are taken out of both. What
 * the client (client.h) names in a pause is PUSHED, and is searched whatever else has been said.
 * A NARROW scope leaves out malloc's blocks and all that the kernel holds.
 */
#pragma once

#include "lib/mark/ranges.h"
#include "lib/os/process/stack.h"
#include "lib/os/vm/maps.h"

enum ph_root_scope {
    PH_ROOTS_ALL,
    PH_ROOTS_STATIC,     /* the threads' stacks, and the data segments */
    PH_ROOTS_REGISTERED, /* the threads' stacks */
};

struct ph_root_policy {
    enum ph_root_scope scope;
    ph_range_vector added, excluded; /* as they were given */

    /* For one pause. */
    bool is_narrow;
    ph_range_vector pushed;
    /* From each stack pointer to where its stack should end, which may prove to be elsewhere. */
    ph_range_vector stacks;
    bool stacks_are_pushed;  /* or else they are the threads' own, and count below their pointers */
    struct ph_buffer values; /* bytes that the client has pushed as they then were */
    bool is_incomplete;      /* memory ran out for something that was pushed */

    /* Set by ph_root_policy_resolve, and normalized. */
    ph_range_vector unsearched; /* outside the heap, the addresses that are no roots */
    ph_range_vector named;      /* roots even if they lie in a block or a device's memory */
};

/* The process's policy. It is guarded by the collector's lock. */
extern PH_HIDDEN struct ph_root_policy ph_root_policy;

bool ph_root_policy_is_narrow(unsigned traced_kinds);

/* Returns the bits that the policy adds to the `traced_kinds` of a marking (mark_table.h). */
unsigned ph_root_policy_tracing(unsigned traced_kinds);

/* Begins a pause, in which the threads have these stacks, and asks the client for its roots. */
void ph_root_policy_gather(unsigned traced_kinds, const struct ph_stack_state *threads,
                           size_t count);

/* Fills in `unsearched` and `named`. False if memory has run out. */
bool ph_root_policy_resolve(struct ph_root_policy *policy, const ph_mapping_vector *mappings);
