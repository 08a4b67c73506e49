/*
 * The write tracker (lib/os/vm/write_tracker.h) that `dirty-pages` keeps over the heap from cycle
 * to cycle, and what can stand in its way. All of this needs the collector's lock.
 */
#pragma once

#include "lib/mark/mark_pause.h"
#include "lib/os/vm/write_tracker.h"

/* Only tracking.c writes it. */
extern PH_HIDDEN struct ph_tracking {
    struct ph_tracker tracker;
    struct ph_pagemap pagemap; /* for use between pauses */
} ph_tracking;

/* In a pause. Each returns NULL, or why writes cannot be tracked, as a clause. */

/* Covers the heap, and whatever that grows by. */
const char *ph_tracking_open(const struct ph_mark_pause *pause);
/* Before a marking relies on what has been tracked. */
const char *ph_tracking_check(const struct ph_mark_pause *pause);

/* Anywhere. */

bool ph_tracking_is_open(void);
extern PH_HIDDEN const char ph_reason_closed[];

/* Gives up its descriptors. A forked child must at once, with or without the lock. */
void ph_tracking_close(void);
