/* Reads memory that may be sparse, swapped out, protected or past the end of a file. */
#pragma once

#include "lib/os/area.h"

enum ph_access {
    PH_ACCESS_PLAIN,   /* all of it can be loaded from, and is worth it */
    PH_ACCESS_PRIVATE, /* readable; pages that the process never wrote are left out */
    PH_ACCESS_GUARDED, /* likewise, but a load may fault */
    PH_ACCESS_SHARED,  /* every page counts, resident or not, and a load may fault */
};

/* Its ends need not be aligned. */
struct ph_region {
    uintptr_t from, to;
    enum ph_access access;
};

/* What one pause needs in order to read. */
struct ph_pages {
    int pagemap, memory; /* descriptors, or -1 */
};

/* With the other threads stopped, so that the program never sees the descriptors. */
void ph_pages_open(struct ph_pages *pages);
void ph_pages_close(struct ph_pages *pages);

/* `bytes` is the memory itself or a copy, and is as far from a multiple of 8 as the original. */
typedef void ph_bytes_visitor(void *context, const char *bytes, size_t size);

/*
 * Shows `visit` whatever in the region could hold a pointer. Any 8 adjacent bytes of that come
 * together in some call. False if a part could not be read. Helper tasks may call it at the same
 * time. It takes up to 48 KiB of stack.
 */
bool ph_pages_read(const struct ph_pages *pages, struct ph_region region, ph_bytes_visitor *visit,
                   void *context);
