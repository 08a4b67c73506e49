/*
 * The padding of a block that the collector may reclaim.
 *
 * C lets a program keep only a pointer just past a block's end, and some keep only one a little
 * before its start. If such a pointer could also mean the neighbour, each block would hold the next
 * alive, and one live block a whole heap of garbage. So every block gives up its last bytes: one
 * for a pointer past its own end, then the LEAD of the next block, which is how far before a block
 * a pointer to it may lie.
 */
#pragma once

#include "policies/arithmetic.h"

enum {
    PH_END_PADDING = 1,
    PH_MAX_LEAD = 16,
    /* Blocks below this size would lose too much to the longest lead. */
    PH_SHORT_LEAD = 8,
    PH_MIN_SIZE_FOR_MAX_LEAD = 64,
    /* A pointer may have a tag in its four low bits. No tag may reach the next block's lead. */
    PH_MIN_REQUEST = 15,
};

/* Returns the lead of a block from malloc. `size` includes the padding. */
static inline size_t ph_lead(size_t size) {
    return size < PH_MIN_SIZE_FOR_MAX_LEAD ? PH_SHORT_LEAD : PH_MAX_LEAD;
}

/* Returns the lead of the smallest block that can serve a request. */
static inline size_t ph_lead_for_request(size_t request) {
    return ph_lead(request + PH_END_PADDING + PH_SHORT_LEAD + 15);
}

/* Returns the size of block that a request to malloc needs. */
static inline size_t ph_with_lead(size_t request) {
    return ph_max(request, PH_MIN_REQUEST) + PH_END_PADDING + ph_lead_for_request(request);
}
