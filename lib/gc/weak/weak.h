/*
 * Weak processing ends a marking, once every reachable block is marked. It clears the short weak
 * links to unreached blocks, queues those blocks' finalizers and marks what the finalizers need,
 * and then clears the long weak links to blocks that are still unreached.
 */
#pragma once

#include "lib/mark/mark_pause.h"

struct ph_weak_results {
    size_t finalizers;        /* how many became due */
    size_t finalizable_bytes; /* marked only for the sake of finalizers */
};

/* Does all of that, in a pause. Returns false if the pause has found a reason to skip the cycle. */
bool ph_weak_process(struct ph_mark_pause *pause, struct ph_marker *marker,
                     struct ph_weak_results *results);

/* Does only the part for finalizers, which writes to no memory of the program's. */
void ph_weak_process_finalizers(struct ph_marker *marker, struct ph_weak_results *results);
