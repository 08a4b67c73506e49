/*
 * Asks the kernel which pages have contents or are dirty, without reading them, and write-protects
 * dirty pages for the write tracker. Ranges are whole pages. Tasks (task.h) may call all of it.
 */
#pragma once

#include "lib/os/core/metadata.h"

struct ph_pagemap {
    int descriptor;      /* negative if pagemap cannot be opened, as after setuid */
    bool has_scan_ioctl; /* PAGEMAP_SCAN, whose cost follows the pages found: Linux 6.7 */
    bool reports_guards; /* tells MADV_GUARD_INSTALL's pages from swapped ones: Linux 6.15 */
};

struct ph_pagemap ph_pagemap_open(void);

enum ph_page_query {
    PH_PAGES_MAYBE_NONZERO, /* pages of an anonymous mapping that may not be zero */
    PH_PAGES_COPIED,        /* the process's private copies, in any mapping */
    /* Copies, and the shared zero page, which the kernel may put in place of a zero copy. */
    PH_PAGES_COPIED_OR_ZERO,
    PH_PAGES_PRESENT, /* pages of any kind that a load would find without a fault */
    PH_PAGES_GUARDS,  /* pages that may be guards */

    /* The rest need a write tracker, and fail if part of the range is not registered with it. */
    PH_PAGES_DIRTY,        /* written since last write-protected; may include unpopulated pages */
    PH_PAGES_DIRTY_COPIED, /* dirty and also PH_PAGES_COPIED; four times as slow */
    PH_PAGES_DIRTY_COPIED_OR_ZERO,
};

/* A load from a page that is not `resident` may fault. Queries for dirty pages do not tell. */
typedef bool ph_pages_visitor(void *context, struct ph_range range, bool resident);

/* Visits the matching pages in ascending order. Returns false if `visit` or the kernel failed. */
bool ph_pagemap_find(const struct ph_pagemap *pagemap, struct ph_range range,
                     enum ph_page_query query, ph_pages_visitor *visit, void *context);

/*
 * Visits the first of them, no more than `limit` bytes, and returns the address at which it
 * stopped. That is the range's start after a failure. Needs PAGEMAP_SCAN.
 */
uintptr_t ph_pagemap_find_first(const struct ph_pagemap *pagemap, struct ph_range range,
                                enum ph_page_query query, size_t limit, ph_pages_visitor *visit,
                                void *context);

/*
 * Finds dirty pages likewise, and write-protects them, so that they are clean until their next
 * write. `visit` may be NULL. After a failure, pages that were not visited may be clean too.
 *
 * PH_PAGES_DIRTY allocates page tables for unpopulated memory, so avoid it on sparse ranges.
 * PH_PAGES_DIRTY_COPIED_OR_ZERO also write-protects a file's mapped pages, without visiting them.
 */
bool ph_pagemap_write_protect(const struct ph_pagemap *pagemap, struct ph_range range,
                              enum ph_page_query query, ph_pages_visitor *visit, void *context);

/* Roughly counts PH_PAGES_COPIED bytes, up to `limit`, and finds the first. Needs PAGEMAP_SCAN. */
struct ph_page_count {
    size_t bytes;
    uintptr_t first; /* the range's end if there is none */
};
struct ph_page_count ph_pagemap_count_copied(const struct ph_pagemap *pagemap,
                                             struct ph_range range, size_t limit);

/* Whether all pages of the range (512 at most) are resident and mapped only by this process. */
bool ph_pages_are_exclusive(const struct ph_pagemap *pagemap, struct ph_range range);

/* A bit for each page. A page that is absent, or is a file's, is in none of the sets. */
struct ph_page_states {
    uint64_t own;     /* anonymous, and mapped nowhere else */
    uint64_t shared;  /* anonymous, and mapped elsewhere too, as after fork; or the zero page */
    uint64_t swapped; /* or a guard, or poisoned: a load would wait or fault */
};

/* The range is 64 whole pages at most. Returns false if the file cannot be read. */
bool ph_page_states_read(int pagemap, struct ph_range range, struct ph_page_states *states);

bool ph_kernel_has_guards(void);

/* Turns any guard pages in the range into ordinary unpopulated pages. */
void ph_remove_guards(struct ph_range range);

/* Looks for guards without pagemap. As a side effect it maps the zero page wherever no page was. */
bool ph_range_has_guard(struct ph_range range);

/* Whether ph_shared_pages_find can skip the pages that nobody has written. */
bool ph_shared_holes_are_known(void);

/* Visits the pages of shared memory that any process may have written. */
bool ph_shared_pages_find(struct ph_range range, ph_pages_visitor *visit, void *context);

/*
 * Visits the pages that mincore shows. Of anonymous memory, it misses only those that are swapped.
 */
bool ph_resident_pages_find(struct ph_range range, ph_pages_visitor *visit, void *context);

/* Whether any private page of this process may be in swap space. */
bool ph_process_may_be_swapped(void);
