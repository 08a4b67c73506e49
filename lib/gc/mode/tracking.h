/*
 * The write tracker that `dirty-pages` keeps over the heap from cycle to cycle, and the checks that
 * it can be trusted. These functions need the collector's lock unless they say otherwise.
 */
#pragma once

#include "lib/mark/mark_pause.h"
#include "lib/os/vm/write_tracker.h"

/* The structure starts zeroed, and closed. */
struct ph_tracking {
    struct ph_write_tracker tracker;
    struct ph_pagemap pagemap; /* for use between pauses */
    struct ph_kept_fd pagemap_descriptor;
    uint64_t fault_cost; /* of the first write to a clean page, in nanoseconds */
};

/* Starts to track the whole heap, in a pause. Returns NULL, or why it cannot, as a clause. */
const char *ph_tracking_open(struct ph_tracking *tracking, const struct ph_mark_pause *pause);

/* Returns NULL if a pause can rely on an open tracker, or else why not, as a clause. */
const char *ph_tracking_check(const struct ph_mark_pause *pause);

bool ph_tracking_is_open(const struct ph_tracking *tracking);

/* Closes the descriptors. A forked child must do so at once, with or without the lock. */
void ph_tracking_close(struct ph_tracking *tracking);
