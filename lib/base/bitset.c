#include "lib/base/bitset.h"

#include "policies/arithmetic.h"

bool ph_bitset_reserve(struct ph_bitset *bits, size_t end) {
    return ph_metadata_grow(&bits->mapping, ph_round_up(end, PH_WORD_BITS) / 8);
}

void ph_bitset_add(struct ph_bitset *bits, size_t from, size_t to) {
    uint64_t *words = bits->mapping.data;
    for (size_t word = from / PH_WORD_BITS; word * PH_WORD_BITS < to; word++) {
        const size_t first = word * PH_WORD_BITS;
        words[word] |= ph_bits_between(ph_excess(from, first), to - first);
        bits->from = bits->to ? ph_min(bits->from, word) : word;
        bits->to = ph_max(bits->to, word + 1);
    }
}

size_t ph_bitset_next_below(const struct ph_bitset *bits, size_t number, size_t end) {
    const uint64_t *words = bits->mapping.data;
    number = ph_max(number, bits->from * PH_WORD_BITS);
    const size_t to = ph_min(bits->to, end / PH_WORD_BITS + 1);
    uint64_t mask = ~(ph_bit(number) - 1);
    for (size_t word = number / PH_WORD_BITS; word < to; word++, mask = UINT64_MAX)
        if (words[word] & mask)
            return word * PH_WORD_BITS + ph_lowest_bit(words[word] & mask);
    return PH_NO_BIT;
}

/* Storing to every word would give pages to the gaps of a sparse set. */
void ph_bitset_clear(struct ph_bitset *bits) {
    uint64_t *words = bits->mapping.data;
    for (size_t word = bits->from; word < bits->to; word++)
        if (words[word])
            words[word] = 0;
    bits->from = bits->to = 0;
}

void ph_bitset_drop(struct ph_bitset *bits) {
    ph_metadata_unmap(&bits->mapping);
    bits->from = bits->to = 0;
}
