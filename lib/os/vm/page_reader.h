/*
 * Reads memory that may be sparse, swapped out, protected or past the end of a file.
 *
 * It loads directly only from resident anonymous pages. The rest is copied by the kernel, which
 * reports a fault as an error. Neither way makes a forked child copy a page.
 */
#pragma once

#include "lib/os/vm/pagemap.h"

/* From PH_ACCESS_PRIVATE on, each can also read the edge of a neighbour of an earlier kind. */
enum ph_access {
    PH_ACCESS_PLAIN,         /* all of it can be loaded from, and is worth it */
    PH_ACCESS_PRIVATE,       /* readable and anonymous; pages never written are left out */
    PH_ACCESS_FILE,          /* likewise, but of a file, which may be cut short at any moment */
    PH_ACCESS_GUARDED,       /* either of those, and perhaps protected */
    PH_ACCESS_SHARED_MEMORY, /* pages that any process has written count, and a load may fault */
    PH_ACCESS_SHARED,        /* every page counts, resident or not, and a load may fault */
};

/* Its ends need not be aligned. */
struct ph_scan_range {
    uintptr_t from, to;
    enum ph_access access;
};

/* What one pause or one deputy needs in order to read. */
struct ph_page_reader {
    struct ph_pagemap pagemap;
    int memory; /* a descriptor, or negative */
    uint64_t key_rights;
    /*
     * The memory may be protected or unmapped at any moment. Nothing is then loaded from, and what
     * faults is left out. It needs ph_page_reader_can_force.
     */
    bool racing;
    bool catches_faults; /* even so, since it can recover from a fault (faults.h) */
};

/*
 * With the other threads stopped, so that the program never sees the descriptors. In between, no
 * protection key stops this thread, or a helper task that it starts, from loading.
 */
void ph_page_reader_open(struct ph_page_reader *pages);
void ph_page_reader_close(struct ph_page_reader *pages);

/* Whether memory that is protected against reading can be read. */
bool ph_page_reader_can_force(const struct ph_page_reader *pages);

/* `bytes` is the memory itself or a copy, and is as far from a multiple of 8 as the original. */
typedef void ph_bytes_visitor(void *context, const char *bytes, size_t size);

/*
 * Shows `visit` whatever in the region could hold a pointer. Any 8 adjacent bytes of that come
 * together in some call. False if a part could not be read. Helper tasks may call it at the same
 * time. It takes up to 48 KiB of stack.
 */
bool ph_page_reader_visit(const struct ph_page_reader *pages, struct ph_scan_range region,
                          ph_bytes_visitor *visit, void *context);

/* Copies from anywhere. Returns how many bytes came before a fault. */
size_t ph_page_reader_copy(const struct ph_page_reader *pages, void *to, uintptr_t from,
                           size_t size);
