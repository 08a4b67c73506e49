/*
 * Whether the program will touch the memory that it is about to get.
 *
 * Faulting pages in ahead, and huge pages above all, only pay if it will. For blocks that fit in a
 * page the answer is known. For larger ones the heap looks at a sample of what it handed out, and
 * the verdict earns or cancels credit for blocks of that order of size. Credit doubles with each
 * dense verdict up to a bound, so a wrong guess wastes no more than a multiple of real use. The
 * wait for the next look doubles likewise with each sparse one.
 */
#pragma once

#include "policies/arithmetic.h"

#include <stdbool.h>

enum { PH_DENSITY_ORDERS = 48 };

struct ph_density {
    size_t dense_lately; /* of the last few MiB of growth, the bytes taken to be dense */
    struct ph_density_order {
        size_t credit;  /* bytes that may be taken to be dense without another look */
        size_t wait;    /* bytes that are not worth another look */
        uint8_t streak; /* consecutive dense verdicts */
        uint8_t misses; /* consecutive sparse ones */
        bool judged;
    } orders[PH_DENSITY_ORDERS];
};

void ph_density_note_verdict(struct ph_density *density, size_t block_size, bool dense);

/* Whether `bytes` for blocks of this size may be taken to be dense; if so, they use up credit. */
bool ph_density_trust(struct ph_density *density, size_t block_size, size_t bytes);

/* For `bytes` that were not trusted: whether to take a sample of them. */
bool ph_density_wants_probe(struct ph_density *density, size_t block_size, size_t bytes);

/* Whether the next block of this size would find too little credit. */
bool ph_density_runs_low(const struct ph_density *density, size_t block_size);

void ph_density_note_growth(struct ph_density *density, size_t bytes, bool dense);

/* Whether the requests that come next are likely to fill the rest of a huge page. */
bool ph_density_fills_chunks(const struct ph_density *density, size_t heap_bytes);
