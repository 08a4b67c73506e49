/*
 * The write tracker has the kernel record which pages are written, by the program or by a system
 * call. The queries of pagemap.h then report them.
 *
 * It uses userfaultfd's asynchronous write protection (Linux 6.9). The first write to a clean page
 * costs a fault that the kernel resolves by itself, and splits a huge page. A registration is lost
 * silently when its range is remapped or moved, when the program closes our descriptor, and in a
 * forked child. A query then fails, and its whole range must be treated as dirty.
 *
 * A mapping can have only one tracker, and write-protecting a page makes it clean for everyone.
 * So each user has a tracker of its own, and asks only about the ranges that it registered.
 */
#pragma once

#include "lib/os/file/descriptor.h"
#include "lib/os/vm/pagemap.h"

/* A tracker starts zeroed and is never destroyed. */
struct ph_write_tracker {
    struct ph_kept_fd descriptor;
    struct ph_write_tracker *next; /* in the list of all that were ever opened */
    bool listed;
};

/*
 * Opens the tracker and tests it. Returns NULL, or the reason for failure as a clause. Needs the
 * collector's lock and blocked signals. It briefly takes the lowest free descriptor.
 */
const char *ph_write_tracker_open(struct ph_write_tracker *tracker,
                                  const struct ph_pagemap *pagemap);

/* Also returns false under a self-imposed seccomp filter, where a call could kill the program. */
bool ph_write_tracker_is_open(const struct ph_write_tracker *tracker);

/* A forked child must close the tracker, which would otherwise act on its parent's memory. */
void ph_write_tracker_close(struct ph_write_tracker *tracker);

/* Whether PH_PAGES_DIRTY includes ranges with no page table, such as a released huge page. */
bool ph_write_tracker_sees_missing_tables(const struct ph_write_tracker *tracker,
                                          const struct ph_pagemap *pagemap);

/* Returns the bytes that one page table maps. */
size_t ph_page_table_reach(void);

/* Tracks whole pages, which start dirty. Programs can notice if this splits their mapping. */
bool ph_write_tracker_register(const struct ph_write_tracker *tracker, struct ph_range range);

/* Makes whole pages dirty, at a tenth of what their write faults would cost. */
void ph_write_tracker_unprotect(const struct ph_write_tracker *tracker, struct ph_range range);

/* Whether a descriptor is one of our trackers'. Needs the collector's lock. */
bool ph_write_tracker_has_descriptor(int descriptor);
