/* Takes runs of slices from a space and gives them back. These functions take the space's lock. */
#pragma once

#include "lib/heap/space/extent.h"
#include "lib/heap/space/prefault.h"

struct ph_run_request {
    struct ph_shape shape;
    size_t tag;
    enum ph_kind kind;
    struct ph_access_hint access_hint;
    bool bare;          /* leave ph_run_prefault to the caller */
    bool resident_only; /* fail instead of taking fresh memory */
    /* A large block's offset in its run, and bits of it that are to vary from run to run. */
    uint16_t offset, varied_bits;
};

struct ph_grant {
    ph_slice first;                /* 0 if the request failed */
    ph_slice clean_from, clean_to; /* these slices of the run have no pages; see ph_is_fresh_zero */
    bool populated;                /* even so, they may have pages */
    bool allows_huge_pages;        /* see ph_prefault_carry_out */
};

/* Whether clean slices and released pages read as zero. */
static inline bool ph_is_fresh_zero(const struct ph_space *space) {
    return !space->backing;
}

static inline uint16_t ph_run_offset(ph_slice first, const struct ph_run_request *request) {
    const uint32_t hash = first * UINT32_C(0x9e3779b9); /* 2^32 / phi spreads any stride */
    return (uint16_t)(request->offset | ((hash >> 20) & request->varied_bits));
}

struct ph_grant ph_run_take(struct ph_space *space, const struct ph_run_request *request);

/* For an empty span that changes its class. */
void ph_run_retag(struct ph_space *space, ph_slice first, size_t tag);

/* Makes a run of slices that are in no pool (image.h). */
void ph_run_restore(struct ph_space *space, ph_slice first, ph_slice length, size_t tag);

/* Gives the clean slices of a bare grant their pages. */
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
