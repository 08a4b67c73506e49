/*
 * Asks the kernel which pages have contents or are dirty, without touching them. Ranges are whole
 * pages. Helper tasks may call all of it.
 */
#pragma once

#include "lib/os/core/metadata.h"

struct ph_pagemap {
    int descriptor;      /* negative if pagemap cannot be opened, as after setuid */
    bool scans;          /* has PAGEMAP_SCAN, whose cost follows the pages found: Linux 6.7 */
    bool reports_guards; /* tells MADV_GUARD_INSTALL's pages from swapped ones: Linux 6.15 */
};

struct ph_pagemap ph_pagemap_open(void);

enum ph_page_query {
    PH_PAGES_WRITTEN, /* pages of an anonymous mapping that may not be zero */
    PH_PAGES_COPIED,  /* the process's private copies, in any mapping */
    /* Copies, and the shared zero page, which the kernel may put in place of a zero copy. */
    PH_PAGES_PRIVATE,
    PH_PAGES_GUARDS, /* pages that may be guards */

    /* The rest need a write tracker, and fail if part of the range is not registered with it. */
    PH_PAGES_DIRTY,        /* written since last cleared; may include unpopulated pages */
    PH_PAGES_DIRTY_COPIED, /* dirty and also PH_PAGES_COPIED; four times as slow */
    /*
     * These two find the same pages as the two above, and make them clean. After a failure, pages
     * that were not visited may be clean too. The first allocates page tables for unpopulated
     * memory, so avoid it on sparse ranges.
     */
    PH_PAGES_CLEAR_DIRTY,
    PH_PAGES_CLEAR_DIRTY_COPIED,
    /*
     * Finds and cleans dirty pages that are also PH_PAGES_PRIVATE. It cleans a file's mapped pages
     * too, without visiting them, so that PH_PAGES_DIRTY omits them.
     */
    PH_PAGES_CLEAR_DIRTY_MAPPED,
};

/* A load from a page that is not `resident` may fault. Queries for dirty pages do not tell. */
typedef bool ph_pages_visitor(void *context, struct ph_range range, bool resident);

/*
 * Visits the matching pages in ascending order. Returns false if `visit` or the kernel failed.
 * `visit` may be NULL in a query that cleans pages.
 */
bool ph_pagemap_find(const struct ph_pagemap *pagemap, struct ph_range range,
                     enum ph_page_query query, ph_pages_visitor *visit, void *context);

/* Roughly counts the PH_PAGES_COPIED bytes, up to `limit`, and finds the first. Needs `scans`. */
struct ph_page_count {
    size_t bytes;
    uintptr_t first; /* the range's end if there is none */
};
struct ph_page_count ph_pagemap_count_copied(const struct ph_pagemap *pagemap,
                                             struct ph_range range, size_t limit);

/* Whether all pages of the range (512 at most) are resident and mapped only by this process. */
bool ph_pages_are_exclusive(const struct ph_pagemap *pagemap, struct ph_range range);

bool ph_kernel_has_guards(void);

/* Turns any guard pages in the range into ordinary unpopulated pages. */
void ph_remove_guards(struct ph_range range);

/* Looks for guards without pagemap. As a side effect it maps the zero page wherever no page was. */
bool ph_range_has_guard(struct ph_range range);

/* Whether ph_shared_pages_find can skip holes. */
bool ph_shared_holes_are_known(void);

/* Visits the pages of shared memory that any process may have written. */
bool ph_shared_pages_find(struct ph_range range, ph_pages_visitor *visit, void *context);
