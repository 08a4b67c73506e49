/*
 * Areas: growable memory for phalloc's own tables. The collector never takes an area for a root,
 * so the addresses kept in one hold no block alive.
 */
#pragma once

#include "lib/os/core/lock.h"

#include <stddef.h>
#include <stdint.h>

struct ph_range {
    uintptr_t from, to;
};

/* It starts zeroed and is never destroyed. Its user serialises access to it. */
struct ph_metadata_mapping {
    void *data;
    size_t size;
    struct ph_metadata_mapping *next; /* among all that have had memory */
    bool listed;
};

/* The innermost lock. Whoever holds it may walk the list, and sees each area's true extent. */
extern PH_HIDDEN struct ph_lock ph_metadata_lock;
extern PH_HIDDEN struct ph_metadata_mapping *ph_metadata_mappings;

/* Grows the area to at least `size`. It may move. New bytes are zero. Failure changes nothing. */
bool ph_metadata_reserve(struct ph_metadata_mapping *area, size_t size);

/* Unmaps the area's memory. */
void ph_metadata_unmap(struct ph_metadata_mapping *area);

/* Between these this thread has the lock, and so uses areas without waiting. They do not nest. */
void ph_metadata_hold_lock(void);
void ph_metadata_release_lock(void);

/* An area that is filled from its start. */
struct ph_buffer {
    struct ph_metadata_mapping area;
    size_t length; /* in bytes */
};

/* False if memory has run out. */
bool ph_buffer_append(struct ph_buffer *buffer, const void *bytes, size_t size);
