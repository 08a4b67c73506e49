/*
 * The memory of which a snapshot has no copy, and which its pause must therefore read: what is
 * shared, and what the program has advised MADV_DONTFORK or MADV_WIPEONFORK, as random number
 * generators do.
 *
 * The kernel shows that advice only after a walk over every page, which is too slow for a pause. So
 * the clone looks for it, and the next pause reads what it found. A clone that finds a mapping
 * which its own pause did not read is of no use, and the snapshot is taken again.
 */
#pragma once

#include "lib/mark/roots.h"

/* The mappings that have such advice. */
struct ph_uncopied {
    size_t count;
    struct ph_range ranges[1024];
};

/*
 * Reads those mappings and all shared memory, in the pause. Adds their pointers to
 * `roots->kernel_values`, and takes the shared ranges out of the roots. Returns NULL, or why the
 * cycle must be skipped.
 */
const char *ph_uncopied_read(const struct ph_uncopied *uncopied, struct ph_roots *roots,
                             const struct ph_space *space, const struct ph_page_reader *pages);

/* The rest runs in the clone. */

/* Lists those mappings, before the clone maps anything. Returns NULL, or why it cannot. */
const char *ph_uncopied_find(struct ph_uncopied *uncopied, const struct ph_roots *roots,
                             const struct ph_space *space, const struct ph_page_reader *pages);

/* Returns whether each range of `found` lies within some range of `read`. */
bool ph_uncopied_is_within(const struct ph_uncopied *found, const struct ph_uncopied *read);

/* Keeps the marker from loading from blocks in those mappings. False if memory has run out. */
bool ph_uncopied_exclude(const struct ph_uncopied *uncopied, struct ph_roots *roots,
                         const struct ph_space *space);
