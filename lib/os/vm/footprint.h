/* How much memory the process has and may have, and what some of its addresses are mapped from. */
#pragma once

#include "lib/os/core/metadata.h"
#include "lib/os/file/descriptor.h"

/* The machine's memory, or the least limit of the control groups that the process is in. */
size_t ph_memory_limit(void);

/* The resident bytes that no file could take; SIZE_MAX without /proc. It keeps `statm` open. */
size_t ph_anonymous_bytes(struct ph_kept_fd *statm);

struct ph_private_mapping {
    struct ph_range range;
    bool is_file_backed;
};

/* Appends the parts of a range that are private, readable, writable and not executable. */
bool ph_find_private_mappings(struct ph_buffer *mappings, struct ph_range range);
