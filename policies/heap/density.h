/*
 * Predicts whether the program will touch all of the fresh memory that it is about to get, and
 * bounds what wrong predictions can waste.
 *
 * Memory is DENSE if the program will, and only dense memory is worth a huge page. A PROBE reads a
 * sample of a range some time after it was handed out (zero_probe.h). Its result is the prediction
 * for that ORDER of block size (its power of two).
 *
 * Huge pages are UNCONFIRMED until a probe has found them dense. They could all be wasted, so their
 * total is bounded. If a probe finds them sparse, their order gets no more until several times as
 * much has been found dense.
 *
 * Huge pages that the program has filled with zeroes look unused. For an order that has been seen
 * to do that on small pages, they are left in place, and the next probe of small pages judges them.
 */
#pragma once

#include "policies/arithmetic.h"

/* By the time a thread has taken this much more memory, it has written what it was going to. */
#define PH_PROBE_DELAY PH_MIB

/* After this long the same is true of a thread that has taken no more. */
#define PH_PROBE_TIMEOUT (100 * PH_MILLISECOND)

/* What any heap may have in unconfirmed huge pages: enough for a few threads to fill one each. */
#define PH_UNCONFIRMED_BASE (8 * PH_MIB)

/* No address space is large enough for a block of a higher order. */
enum { PH_DENSITY_ORDERS = 48 };

struct ph_density {
    size_t dense_lately;           /* of the last few MiB of growth, the bytes predicted dense */
    size_t written;                /* a low estimate of the taken bytes that have been written */
    _Atomic size_t peak_written;   /* its peak; may be read without the lock */
    size_t refill_level;           /* the heap's size before dense blocks were freed */
    _Atomic uint64_t dense_orders; /* a bit for each that is predicted dense; relaxed */
    struct ph_density_order {
        size_t penalty;        /* bytes that must be found dense before the next huge page */
        size_t unjudged;       /* bytes of huge pages that await a probe of small ones */
        size_t until_probe;    /* bytes to let pass before the next probe */
        uint8_t sparse_streak; /* consecutive sparse results */
        bool was_probed, writes_zeroes;
    } orders[PH_DENSITY_ORDERS];
};

/* What nearly all pages of a range were found to be. */
enum ph_finding {
    PH_FOUND_WRITTEN, /* not zero */
    PH_FOUND_ZEROED,  /* resident small pages, though many were zero */
    PH_FOUND_BLANK,   /* neither */
};

struct ph_probe_result {
    enum ph_finding finding;
    size_t block_size;
    size_t bytes, huge_bytes; /* in the range, and of those in huge pages */
};

/* Returns whether a result that has not yet been noted shows the range to be sparse. */
bool ph_density_shows_sparse(const struct ph_density *density, struct ph_probe_result result);

void ph_density_note_probe(struct ph_density *density, struct ph_probe_result result);

/* Records the prediction for `bytes` of fresh memory, whatever its blocks. */
void ph_density_note_growth(struct ph_density *density, size_t bytes, bool dense);

/* Records that a run of `bytes` has been freed, which leaves `heap_bytes` taken. */
void ph_density_note_free(struct ph_density *density, size_t bytes, size_t heap_bytes);

/* Records that a run just freed had no pages left, since they moved to another run. */
void ph_density_note_move(struct ph_density *density, size_t bytes);

/* For blocks above a page, this needs no exclusion of the other functions. */
bool ph_density_predicts_dense(const struct ph_density *density, size_t block_size);

/* Counts `bytes` that get no huge pages, and returns whether to probe them. */
bool ph_density_wants_probe(struct ph_density *density, size_t block_size, size_t bytes);

/* Returns the bound on unconfirmed huge pages, if `other_bytes` are taken besides those. */
size_t ph_density_max_unconfirmed(const struct ph_density *density, size_t other_bytes);

/* Returns whether the requests that come next are likely to fill the rest of a huge page. */
bool ph_density_fills_chunks(const struct ph_density *density, size_t heap_bytes);
