/* A set of numbers, as a bitmap that grows. A set starts zeroed, and is never destroyed. */
#pragma once

#include "lib/base/bitmap.h"
#include "lib/os/core/metadata.h"

struct ph_bitset {
    struct ph_metadata_mapping mapping;
    size_t from, to; /* the words outside these are zero */
};

#define PH_NO_BIT SIZE_MAX

/* Makes room for the numbers below `end`. False if memory has run out. */
bool ph_bitset_reserve(struct ph_bitset *bits, size_t end);

/* Adds a range of numbers. These three functions need room for their numbers to be reserved. */
void ph_bitset_add(struct ph_bitset *bits, size_t from, size_t to);

static inline void ph_bitset_insert(struct ph_bitset *bits, size_t number) {
    ph_bitset_add(bits, number, number + 1);
}

static inline void ph_bitset_remove(struct ph_bitset *bits, size_t number) {
    ((uint64_t *)bits->mapping.data)[number / PH_WORD_BITS] &= ~ph_bit(number);
}

static inline bool ph_bitset_has(const struct ph_bitset *bits, size_t number) {
    const size_t word = number / PH_WORD_BITS;
    return word < bits->to && ((const uint64_t *)bits->mapping.data)[word] & ph_bit(number);
}

/* Returns the least member from `number` on, or PH_NO_BIT. It may miss those from `end` on. */
size_t ph_bitset_next_below(const struct ph_bitset *bits, size_t number, size_t end);

static inline size_t ph_bitset_next(const struct ph_bitset *bits, size_t number) {
    return ph_bitset_next_below(bits, number, PH_NO_BIT);
}

void ph_bitset_clear(struct ph_bitset *bits);
/* Empties the set and unmaps its memory. */
void ph_bitset_drop(struct ph_bitset *bits);

/* NOLINTBEGIN(bugprone-macro-parentheses): `number` is a name to declare */
#define PH_FOR_EACH_MEMBER(number, bits)                               \
    for (size_t number = ph_bitset_next(bits, 0); number != PH_NO_BIT; \
         number = ph_bitset_next(bits, number + 1))
/* NOLINTEND(bugprone-macro-parentheses) */
