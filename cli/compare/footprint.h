/*
 * Runs a command once under an allocator, and samples the memory of all its processes until it
 * ends. Sampling slows the command, so such a run is not timed.
 */
#pragma once

#include "cli/common/measure.h"

struct footprint {
    double mean_bytes, idle_bytes; /* as in timeline.h; NAN if there is no such figure */
    bool is_denied;                /* some process could not be read, so there is neither */
    int status;                    /* from wait */
};

/* Runs one trial. Exits if no child can be started. */
struct footprint measure_footprint(const struct trial *trial);
