/*
 * The roots: every place outside a space's blocks where the program can have left a pointer.
 *
 * They are all mappings, less the space with its tables and caches and less the metadata mappings,
 * together with the values that the kernel holds for the program. A root policy (root_policy.h)
 * may narrow that, or add to it. Metadata mappings may grow or move after the search, since no scan
 * range covers a place where one was or can go.
 */
#pragma once

#include "lib/mark/root_policy.h"
#include "lib/os/kernel_roots/kernel_roots.h"
#include "lib/os/process/stack.h"
#include "lib/os/vm/maps.h"

/* The struct starts zeroed, is never destroyed, and serves one pause after another. */
struct ph_roots {
    struct ph_root_policy *policy; /* set by the caller; NULL searches everywhere */

    ph_scan_range_vector scan_ranges;
    struct ph_buffer kernel_values; /* bytes to scan: the values that the kernel holds */
    /*
     * The parts of the space that the program has altered by mprotect, mmap or guard pages, so that
     * a load may fault, in ascending order. PH_ACCESS_GUARDED reads them.
     */
    ph_range_vector altered;
    bool has_userfaultfd; /* of the program's own; a narrow policy does not look */
    size_t descriptors;   /* that were looked at */

    ph_mapping_vector mappings;
    ph_range_vector excluded;         /* phalloc's own memory and all that is no root, normalized */
    ph_range_vector private_writable; /* the mappings that the space can have made, normalized */
    size_t file_bytes;                /* in the scan ranges of large files */
    struct ph_kernel_roots kernel;
};

/*
 * Finds the roots in a pause, and returns NULL or why some cannot be seen, as a clause. The unused
 * part of each of the `count` stacks is left out if its thread is running on its own stack.
 */
const char *ph_roots_find(struct ph_roots *roots, const struct ph_space *space,
                          const struct ph_page_reader *pages, const struct ph_stack_state *stacks,
                          size_t count);

/*
 * Adds the space's guard pages to `altered`, and returns NULL or why it cannot. The list of
 * mappings does not show guard pages, so this walks the space's page tables.
 */
const char *ph_roots_find_guards(struct ph_roots *roots, const struct ph_space *space,
                                 const struct ph_page_reader *pages);

/* Returns the mapping that has an address, or else the next one, or NULL. */
static inline const struct ph_mapping *ph_roots_mapping_from(const struct ph_roots *roots,
                                                             uintptr_t address) {
    return ph_mapping_from(&roots->mappings, address);
}

/* Returns whether the program has a userfaultfd of its own, and looks now if need be. */
bool ph_roots_have_userfaultfd(const struct ph_roots *roots);
