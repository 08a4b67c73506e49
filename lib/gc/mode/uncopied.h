/*
 * The memory of which a snapshot has no copy: what is shared, and what the program has marked with
 * MADV_DONTFORK or MADV_WIPEONFORK, as random number generators do. It is read in the pause.
 *
 * The kernel shows those marks only after a walk over every page. So the copy looks for them, and
 * the next pause reads what it found. A snapshot that finds anything new is of no use.
 */
#pragma once

#include "lib/mark/roots.h"

/* The marked mappings. */
struct ph_uncopied {
    size_t count;
    struct ph_range ranges[1024];
};

/*
 * In the pause: adds the pointers in them and in shared memory to `roots->held`, and takes the
 * shared regions out of the roots. NULL, or why it cannot be sure.
 */
const char *ph_uncopied_read(const struct ph_uncopied *uncopied, struct ph_roots *roots,
                             const struct ph_space *space, const struct ph_page_reader *pages);

/* The rest is for the copy. */

/* Before it maps anything. NULL, or why not. */
const char *ph_uncopied_find(struct ph_uncopied *uncopied, const struct ph_roots *roots,
                             const struct ph_space *space, const struct ph_page_reader *pages);

bool ph_uncopied_is_within(const struct ph_uncopied *found, const struct ph_uncopied *read);

/* Keeps the marker from loading from such blocks. False if memory has run out. */
bool ph_uncopied_leave_out(const struct ph_uncopied *uncopied, struct ph_roots *roots,
                           const struct ph_space *space);
