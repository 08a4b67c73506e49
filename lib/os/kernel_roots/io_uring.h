/*
 * The pointers in an io_uring. Its queues, the completions that have overflowed and its registered
 * buffers are roots. Linux shows nothing of a request that is in flight, and the program may
 * overwrite the entry that it was submitted in. So a ring must also be one of these:
 *
 *   MIRRORED  Every submission has been seen on its way (io_uring_mirror.h).
 *   IDLE      It has completed as many requests as were submitted, and none waits for a file.
 *
 * That count means nothing once a ring has made completions that answer no submission, and the
 * kernel does not list provided buffers. Both leave traces in the queues. A pause that finds one
 * accepts only mirrored rings from then on, since the trace will be overwritten.
 */
#pragma once

#include "lib/os/vm/maps.h"

/* What a ring's fdinfo says. */
struct ph_ring {
    enum ph_ring_field {
        PH_RING_INODE,
        PH_RING_SQ_MASK,
        PH_RING_CQ_MASK,
        PH_RING_SUBMITTED,
        PH_RING_CONSUMED,
        PH_RING_COMPLETED,
        PH_RING_BUFFERS,
        PH_RING_POLLS,
        PH_RING_OVERFLOWS,
        PH_RING_FIELDS
    } last_field;   /* whose list an indented line belongs to */
    unsigned known; /* a bit for each field */
    uint64_t values[PH_RING_FIELDS];
    uint64_t listed[PH_RING_FIELDS]; /* the lines in each field's list */
    bool is_mirrored;
};

/* The struct starts zeroed, and serves one pause after another. */
struct ph_rings {
    PH_VECTOR(struct ph_ring) all;
    /* Registered buffers. The kernel writes to them without dirtying a page. */
    ph_range_vector buffers;
    struct ph_buffer *roots;
    const char *lasting_refusal;
};

/* The functions that return a string give NULL, or the reason why a pointer may be out of sight. */

/* Begins a pause. The others append what they find to `roots`. */
void ph_rings_begin(struct ph_rings *rings, struct ph_buffer *roots);

const char *ph_rings_add_descriptor(struct ph_rings *rings, int descriptor);

/* Copies the queues, and checks every ring. Call it after adding all descriptors. */
const char *ph_rings_end(struct ph_rings *rings, const ph_mapping_vector *mappings);

/* Adds a line of fdinfo to the last ring of a struct ph_rings. */
ph_line_visitor ph_rings_parse;
