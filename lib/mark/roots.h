/*
 * The roots: everywhere outside the heap's blocks that the program can have left a pointer.
 *
 * That is the whole address space, less the heap, its tables, caches and areas; and what the kernel
 * holds for the program. The caller has every lock, and has stopped the other threads. Areas may
 * grow or move afterwards: no region covers where one was, or where one can go.
 */
#pragma once

#include "lib/heap/space/space.h"
#include "lib/os/kernel_roots/kernel_roots.h"
#include "lib/os/process/stack.h"
#include "lib/os/vm/maps.h"

/* It starts zeroed, is never destroyed, and serves one pause after another. */
struct ph_roots {
    struct ph_buffer scan_ranges; /* of struct ph_scan_range */
    /*
     * Of struct ph_range, ascending: parts of the heap's own slices that are no longer plain
     * private memory that can be read and written, as after mprotect. PH_ACCESS_GUARDED reads them.
     */
    struct ph_buffer altered;
    struct ph_buffer held; /* bytes in which to look for pointers: those that the kernel holds */
    bool handles_faults;   /* the program has a userfaultfd */

    ph_mapping_vector mappings;
    struct ph_buffer excluded;    /* of struct ph_range, tidy, like the next */
    struct ph_buffer plain;       /* the mappings that the heap can have made */
    ph_descriptor_vector sockets; /* working storage */
};

/*
 * NULL, or why some root cannot be seen, as a clause. For each of the `count` threads in
 * `stacks` that is running on its own stack, the part of that below its top is left out.
 */
const char *ph_roots_find(struct ph_roots *roots, const struct ph_space *space,
                          const struct ph_page_reader *pages, const struct ph_stack_state *stacks,
                          size_t count);

/* Adds guard pages to `altered`, which takes a walk over the heap's page tables. Likewise. */
const char *ph_roots_find_guards(struct ph_roots *roots, const struct ph_space *space,
                                 const struct ph_page_reader *pages);

/* NULL if there is none. */
const struct ph_mapping *ph_roots_mapping_at(const struct ph_roots *roots, uintptr_t address);
/* That one, or else the next. */
const struct ph_mapping *ph_roots_mapping_from(const struct ph_roots *roots, uintptr_t address);

/* Whether a region that the program has added is among the others anyway. */
bool ph_roots_cover(const struct ph_roots *roots, struct ph_scan_range added);
