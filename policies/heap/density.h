/*
 * Predicts whether the program will touch all of the fresh memory that it is about to get.
 *
 * Memory is DENSE if the program will, and only dense memory is worth a huge page. Small blocks
 * leave no page untouched. For larger ones, the heap probes a block that it handed out earlier. A
 * dense result earns a few blocks' worth of CREDIT for that order of size (its power of two), which
 * bounds what a wrong prediction can waste. A sparse result cancels the credit.
 */
#pragma once

#include "policies/arithmetic.h"

/* No address space is large enough for a block of a higher order. */
enum { PH_DENSITY_ORDERS = 48 };

struct ph_density {
    size_t dense_lately; /* of the last few MiB of growth, the bytes predicted to be dense */
    struct ph_density_order {
        size_t credit;         /* bytes that count as dense without another probe */
        size_t until_probe;    /* bytes to let pass before the next probe */
        uint8_t sparse_streak; /* consecutive sparse results */
        bool was_probed;
    } orders[PH_DENSITY_ORDERS];
};

void ph_density_note_probe(struct ph_density *density, size_t block_size, bool dense);

/* Spends credit on `bytes` for blocks of this size. Returns false if there is too little. */
bool ph_density_spend_credit(struct ph_density *density, size_t block_size, size_t bytes);

/* Counts `bytes` for which there was no credit, and returns whether to probe them. */
bool ph_density_wants_probe(struct ph_density *density, size_t block_size, size_t bytes);

/* Returns whether the next block of this size might find too little credit. */
bool ph_density_runs_low(const struct ph_density *density, size_t block_size);

/* Records the prediction for `bytes` of fresh memory, whatever its blocks. */
void ph_density_note_growth(struct ph_density *density, size_t bytes, bool dense);

/* Returns whether the requests that come next are likely to fill the rest of a huge page. */
bool ph_density_fills_chunks(const struct ph_density *density, size_t heap_bytes);
