/* The part of a heap's label (label.h) that says which group it belongs to. */
#pragma once

#include <stdint.h>

struct ph_membership {
    uint64_t group;  /* the sum of the members' file identities, with bit 0 set; or 0 for none */
    uint64_t former; /* the group before that */
    uint64_t members;
};
