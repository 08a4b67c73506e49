/*
 * Metadata mappings: growable memory for phalloc's own tables. The collector never scans one as a
 * root, so the addresses kept in one keep no block alive. A space's metadata blocks are not in one.
 */
#pragma once

#include "lib/os/core/lock.h"

#include <stddef.h>
#include <stdint.h>

struct ph_range {
    uintptr_t from, to;
};

/* A mapping starts zeroed and is never destroyed. Its user serialises access to it. */
struct ph_metadata_mapping {
    void *data;
    size_t size;
    struct ph_metadata_mapping *next; /* in the list of all that have ever grown */
    bool listed;
};

/* The innermost lock. Its holder may walk the list, and sees each mapping's true extent. */
extern PH_HIDDEN struct ph_lock ph_metadata_lock;
extern PH_HIDDEN struct ph_metadata_mapping *ph_metadata_mappings;

/* Maps at least `size` bytes in all. They may move. New bytes are zero. Failure changes nothing. */
bool ph_metadata_grow(struct ph_metadata_mapping *mapping, size_t size);

/* Frees a mapping's memory. It can grow again. */
void ph_metadata_unmap(struct ph_metadata_mapping *mapping);

/* Hold ph_metadata_lock, so that growing and unmapping never wait for it. Calls do not nest. */
void ph_metadata_hold_lock(void);
void ph_metadata_release_lock(void);

/* A mapping that is filled with bytes from its start. For typed items, see vector.h. */
struct ph_buffer {
    struct ph_metadata_mapping mapping;
    size_t length; /* in bytes */
};

/* Returns false if memory has run out. */
bool ph_buffer_append(struct ph_buffer *buffer, const void *bytes, size_t size);
