/*
 * Asks the kernel which pages have contents, without touching any. Helper tasks may call all of
 * it. Ranges are whole pages.
 */
#pragma once

#include "lib/os/core/metadata.h"

struct ph_pagemap {
    int descriptor;      /* or negative: it cannot be opened after setuid */
    bool scans;          /* in time that goes by the pages found, not by the range: Linux 6.7 */
    bool reports_guards; /* tells MADV_GUARD_INSTALL's pages from swapped ones: Linux 6.15 */
};

struct ph_pagemap ph_pagemap_open(void);

enum ph_page_query {
    PH_PAGES_WRITTEN, /* those of an anonymous mapping that may not be zero */
    PH_PAGES_COPIED,  /* the process's own copies, in any mapping */
    /* Those, and the shared zero page, which the kernel may put in place of a copy that is zero. */
    PH_PAGES_PRIVATE,
    PH_PAGES_GUARDS, /* those that may be guards */

    /* These need a tracker (tracker.h), and fail where part of the range is not covered. */
    PH_PAGES_DIRTY,        /* written since they were last taken; blank ones may be included */
    PH_PAGES_DIRTY_COPIED, /* four times as slow, but only those that are also PH_PAGES_COPIED */
    /*
     * The same two, but they also make the pages clean. After a failure, some may be clean that
     * were not shown. The first gives page tables to what is blank, so is not for a sparse range.
     */
    PH_PAGES_CLEAR_DIRTY,
    PH_PAGES_CLEAR_DIRTY_COPIED,
    /*
     * Takes those that are also PH_PAGES_PRIVATE. It cleans a file's mapped pages too, so that
     * PH_PAGES_DIRTY omits them.
     */
    PH_PAGES_CLEAR_DIRTY_MAPPED,
};

/*
 * A page that is not `resident` is swapped, or is something else that a load may fault on. The
 * queries for dirty pages do not say.
 */
typedef bool ph_pages_visitor(void *context, struct ph_range range, bool resident);

/* Shows `visit` the pages in ascending order. False if that or the kernel failed. */
bool ph_pagemap_find(const struct ph_pagemap *pagemap, struct ph_range range,
                     enum ph_page_query query, ph_pages_visitor *visit, void *context);

/* With `scans`: about how many bytes are PH_PAGES_COPIED, up to `most`, and where the first is. */
struct ph_page_count {
    size_t bytes;
    uintptr_t first; /* the range's end if there is none */
};
struct ph_page_count ph_pagemap_count_copied(const struct ph_pagemap *pagemap,
                                             struct ph_range range, size_t most);

/* Whether all the pages, of which there are 512 at most, are resident and shared with no one. */
bool ph_pages_are_exclusive(const struct ph_pagemap *pagemap, struct ph_range range);

bool ph_kernel_has_guards(void);

/* Makes ordinary blank pages of any guards. */
void ph_remove_guards(struct ph_range range);

/* For want of pagemap. Unlike the rest, this maps the zero page wherever there was none. */
bool ph_range_has_guard(struct ph_range range);

/* Whether ph_shared_pages_find can leave anything out. */
bool ph_shared_holes_are_known(void);

/* Likewise for shared memory: pages that any process may have written. */
bool ph_shared_pages_find(struct ph_range range, ph_pages_visitor *visit, void *context);
