/*
 * Parses /proc/self/maps and smaps, and decides which part of each mapping is scanned for pointers.
 *
 * Functions that return a string give NULL on success, or else the reason for failure.
 */
#pragma once

#include "lib/os/file/proc.h"
#include "lib/os/vm/page_reader.h"
#include "policies/arithmetic.h"

enum ph_mapping_kind {
    PH_MAPPING_ANONYMOUS,
    PH_MAPPING_MAIN_STACK,
    PH_MAPPING_MERGED_PAGES, /* the heap's own (shared_pages.h); an absent page is not zero */
    PH_MAPPING_REGULAR_FILE,
    PH_MAPPING_MEMORY,        /* memory that has a file name, perhaps of huge pages */
    PH_MAPPING_SPARSE_MEMORY, /* the same, but certainly of ordinary pages */
    PH_MAPPING_DEVICE,        /* a device's or the kernel's: reading may have side effects */
    PH_MAPPING_RING,          /* of io_uring or AIO */
    PH_MAPPING_SECRET,        /* from memfd_secret */
};

struct ph_mapping {
    struct ph_range range;
    struct ph_range contents; /* less what lies past a shared file's end, or has been trimmed */
    uint64_t inode, offset;
    enum ph_mapping_kind kind;
    bool is_aio; /* which kind of ring it is */
    bool is_deleted;
    bool wants_trimming; /* for trim.h */
    bool readable, writable, executable, shared;
    /* The remaining fields are known only if smaps was read. */
    bool has_fault_handler; /* userfaultfd: touching a page may wait for a stopped thread */
    bool is_wiped_on_fork, is_locked;
    size_t written; /* upper bound on the private bytes with contents, or SIZE_MAX */
};
typedef PH_VECTOR(struct ph_mapping) ph_mapping_vector;

/*
 * Lists the mappings in ascending order. It reads the slower smaps if `needs_details` is set, or if
 * `pages` could not find the written pages of a sparse mapping quickly.
 * Call it inside ph_call_on_unscanned_stack.
 */
const char *ph_maps_read(ph_mapping_vector *mappings, const struct ph_page_reader *pages,
                         bool needs_details);

/* Lists them from smaps. */
bool ph_maps_read_details(ph_mapping_vector *mappings);

struct ph_mapped_file {
    uint64_t major, minor;
    struct ph_line path;
};

/* Completes a mapping that has its range, rights, inode and offset. */
void ph_mapping_classify(struct ph_mapping *mapping, struct ph_mapped_file file);

/*
 * Whether a mapping is a database's, or the like: over PH_MAX_FILE_TO_READ of a file that outlives
 * the process, shared and writable. Its scan range is empty.
 */
bool ph_mapping_is_large_file(const struct ph_mapping *mapping);
#define PH_MAX_FILE_TO_READ PH_MIB

/* Finds the part of a mapping that may hold the program's pointers, which is often empty. */
const char *ph_mapping_scan_range(const struct ph_mapping *mapping,
                                  const struct ph_page_reader *pages, struct ph_scan_range *range);

/* Fails if the shared memory among all the scan ranges would make a pause too long. */
const char *ph_check_shared_size(const struct ph_scan_range *ranges, size_t count);

/* Adds a line of maps or smaps to a ph_mapping_vector. Fails on a bad line, or without memory. */
ph_line_visitor ph_maps_parse;

struct ph_private_mapping {
    struct ph_range range;
    bool is_file_backed;
};
typedef PH_VECTOR(struct ph_private_mapping) ph_private_mapping_vector;

/* Appends the parts of a range that are private, readable, writable and not executable. */
bool ph_find_private_mappings(ph_private_mapping_vector *mappings, struct ph_range range);

extern PH_HIDDEN const char ph_reason_no_memory[];
