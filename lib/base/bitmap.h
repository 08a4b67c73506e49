/* Operations on the 64-bit words that bitmaps are made of. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { PH_WORD_BITS = 64 };

static inline uint64_t ph_bit(size_t index) {
    return UINT64_C(1) << (index % PH_WORD_BITS);
}

/* The lowest `count` bits; all of them if `count` is 64 or more. */
static inline uint64_t ph_bits_below(size_t count) {
    return count >= PH_WORD_BITS ? UINT64_MAX : ph_bit(count) - 1;
}

static inline uint64_t ph_bits_between(size_t from, size_t to) {
    return ph_bits_below(to) & ~ph_bits_below(from);
}

/* Returns the index of the lowest set bit. `word` is not 0. */
static inline size_t ph_lowest_bit(uint64_t word) {
    return (unsigned)__builtin_ctzll(word);
}

static inline size_t ph_count_bits(uint64_t word) {
    return (unsigned)__builtin_popcountll(word);
}

/* Runs the next statement with `index` set to each bit of `word`, from the lowest up. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `index` is a name to declare */
#define PH_FOR_EACH_BIT(index, word)                                 \
    for (uint64_t index##_left = (word), index = 0;                  \
         index##_left && ((index) = ph_lowest_bit(index##_left), 1); \
         index##_left &= index##_left - 1)
/* NOLINTEND(bugprone-macro-parentheses) */
