/*
 * Takes runs of slices from a space, and frees them. Each function takes the space's lock, but does
 * not hold it while pages are faulted in.
 */
#pragma once

#include "lib/heap/space/extent.h"
#include "lib/heap/space/prefault.h"

struct ph_run_request {
    struct ph_shape shape;
    size_t tag;
    enum ph_kind kind;
    struct ph_access_hint access_hint;
    bool defers_prefault; /* the caller will call ph_run_prefault */
    bool resident_only;   /* fail instead of taking fresh memory */
    /* A large block's offset in its run, and bits of it that are to vary from run to run. */
    uint16_t offset, varied_bits;
};

/* A run that has been taken, and what is known of its pages. */
struct ph_grant {
    ph_slice first;                /* 0 if the request failed */
    ph_slice fresh_from, fresh_to; /* slices not written since they were mapped or released */
    bool populated;                /* the fresh slices have been prefaulted */
    bool allows_huge_pages;        /* see ph_prefault_carry_out */
};

/* Returns the offset that the request gives a large block in the run at `first`. */
static inline uint16_t ph_run_offset(ph_slice first, const struct ph_run_request *request) {
    const uint32_t hash = first * UINT32_C(0x9e3779b9); /* 2^32 / phi spreads any stride */
    return (uint16_t)(request->offset | ((hash >> 20) & request->varied_bits));
}

struct ph_grant ph_run_take(struct ph_space *space, const struct ph_run_request *request);

/* Makes a run of slices that are tagged unknown (lib/heap/span/restore.h). */
void ph_run_restore(struct ph_space *space, ph_slice first, ph_slice length, size_t tag);

/* Prefaults the fresh slices of a grant whose request deferred that. */
struct ph_grant ph_run_prefault(struct ph_space *space, struct ph_grant grant,
                                const struct ph_access_hint *access_hint);

/* Lengthens a run to `length`, if what follows it is free. */
struct ph_grant ph_run_grow(struct ph_space *space, ph_slice first, ph_slice length,
                            const struct ph_access_hint *access_hint);

/*
 * Frees all of a run but its first `keep` slices, into the resident pool, or as PH_TAG_UNMAPPED if
 * the kernel has unmapped them. False if the run does not have `tag`.
 */
bool ph_run_free(struct ph_space *space, ph_slice first, size_t tag, ph_slice keep,
                 size_t free_tag);
