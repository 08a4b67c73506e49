/*
 * The write tracker: has the kernel note which pages are written, by the program or by a system
 * call. ph_pagemap_find then asks for them (residence.h).
 *
 * It is userfaultfd's asynchronous write protection (Linux 6.9). The first write to a clean page
 * costs a fault that the kernel resolves by itself, and splits a huge page. Coverage is lost
 * silently when a range is mapped again or moved, when the program closes our descriptor, and in a
 * child; a query then fails, and all of its range must be taken for dirty.
 *
 * A mapping can have only one tracker, and taking a page's dirty bit hides it from anyone else. So
 * each user has a tracker of its own, and asks only about what that one covers.
 */
#pragma once

#include "lib/os/file/descriptor.h"
#include "lib/os/vm/pagemap.h"

/* It starts zeroed and is never destroyed. */
struct ph_tracker {
    struct ph_kept_fd descriptor;
    struct ph_tracker *next; /* among all that have been open */
    bool listed;
};

/*
 * With the collector's lock and signals blocked. Opens it and proves that it works. NULL, or why
 * not, as a clause. For a moment it takes the lowest free descriptor.
 */
const char *ph_tracker_open(struct ph_tracker *tracker, const struct ph_pagemap *pagemap);

/* False too once the program has confined itself, and a call could kill it. */
bool ph_tracker_is_open(const struct ph_tracker *tracker);

/* A forked child must, or it would act on its parent's memory. */
void ph_tracker_close(struct ph_tracker *tracker);

/*
 * Whether PH_PAGES_DIRTY includes ranges that have no page table, as when a whole huge page was
 * released. Older kernels leave them out.
 */
bool ph_tracker_reports_holes(const struct ph_tracker *tracker, const struct ph_pagemap *pagemap);

/* The bytes that one page table maps. */
size_t ph_page_table_reach(void);

/* These two take whole pages, and an open tracker. */

/* The pages start dirty. Part of a mapping is split off, which programs notice. */
bool ph_tracker_register(const struct ph_tracker *tracker, struct ph_range range);

/* Makes pages dirty, at a tenth of what their faults would cost. */
void ph_tracker_unprotect(const struct ph_tracker *tracker, struct ph_range range);

/* With the collector's lock. */
bool ph_tracker_has_descriptor(int descriptor);
