/* The process's mappings, and how to read what the program can have written in each. */
#pragma once

#include "lib/os/file/proc.h"
#include "lib/os/vm/page_reader.h"

enum ph_mapping_kind {
    PH_MAPPING_ANONYMOUS,
    PH_MAPPING_MAIN_STACK,
    PH_MAPPING_FILE,
    PH_MAPPING_MEMORY,        /* a file that stands for memory, and may be of huge pages */
    PH_MAPPING_SPARSE_MEMORY, /* likewise, but surely of ordinary pages */
    PH_MAPPING_DEVICE,        /* or the kernel's own: reading it may have effects */
    PH_MAPPING_RING,          /* of io_uring or AIO */
    PH_MAPPING_SECRET,        /* from memfd_secret */
};

struct ph_mapping {
    struct ph_range range;
    uintptr_t file_end; /* no page of its file lies beyond this, within the range */
    enum ph_mapping_kind kind;
    bool readable, writable, shared;
    /* These are known only where the kernel was asked for details. */
    bool has_fault_handler; /* userfaultfd: touching a page may wait for a stopped thread */
    bool is_wiped_on_fork;
    size_t written; /* at least the bytes of private pages with contents; else SIZE_MAX */
};

/*
 * Fills `mappings` with struct ph_mapping, ascending. NULL, or why not. It asks for details if
 * told to, and where `pages` would be slow or blind in a sparse mapping.
 */
const char *ph_maps_read(struct ph_buffer *mappings, const struct ph_page_reader *pages,
                         bool in_detail);

/* The part of a mapping that may hold the program's pointers, often none. NULL, or why unknown. */
const char *ph_mapping_scan_range(const struct ph_mapping *mapping,
                                  const struct ph_page_reader *pages, struct ph_scan_range *region);

/* Given all the struct ph_scan_range from that: NULL, or why they would make a pause too long. */
const char *ph_check_shared_size(const struct ph_buffer *regions);

/* Takes one line of maps or smaps. False if it is malformed or out of order, or memory runs out. */
bool ph_maps_parse(struct ph_buffer *mappings, struct ph_line line);

extern PH_HIDDEN const char ph_reason_no_memory[], ph_reason_ring[];
