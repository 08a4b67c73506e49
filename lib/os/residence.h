/*
 * Asks the kernel which pages have contents, without touching any. Helper tasks may call all of
 * it. Ranges are whole pages.
 */
#pragma once

#include "lib/os/area.h"

struct ph_pagemap {
    int descriptor;    /* or negative: it cannot be opened after setuid */
    bool scans;        /* in time that goes by the pages found, not by the range: Linux 6.7 */
    bool names_guards; /* tells MADV_GUARD_INSTALL's pages from swapped ones: Linux 6.15 */
};

struct ph_pagemap ph_pagemap_open(void);

enum ph_page_query {
    PH_PAGES_WRITTEN, /* those of an anonymous mapping that may not be zero */
    PH_PAGES_COPIED,  /* the process's own copies, in any mapping */
    PH_PAGES_GUARDS,  /* those that may be guards */
};

/* A page that is not `resident` is swapped, or is something else that a load may fault on. */
typedef bool ph_pages_visitor(void *context, struct ph_range range, bool resident);

/* Shows `visit` the pages in ascending order. False if that or the kernel failed. */
bool ph_pagemap_find(const struct ph_pagemap *pagemap, struct ph_range range,
                     enum ph_page_query query, ph_pages_visitor *visit, void *context);

bool ph_kernel_has_guards(void);

/* For want of pagemap. Unlike the rest, this maps the zero page wherever there was none. */
bool ph_meets_guard(struct ph_range range);

/* Whether ph_shared_pages_find can leave anything out. */
bool ph_shared_holes_are_known(void);

/* Likewise for shared memory: pages that any process may have written. */
bool ph_shared_pages_find(struct ph_range range, ph_pages_visitor *visit, void *context);
