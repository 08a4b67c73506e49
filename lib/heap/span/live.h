/*
 * The live bitmap: which blocks of spans the program holds.
 *
 * The used bitmap cannot tell a live block from one in a cache. A STRICT space, which is one under
 * strict checks or in a file, therefore has a bit for each address at which a block could start.
 * The bits are written atomically and under no lock, so of two threads that free one block at the
 * same moment, one is caught. Everything here takes an address in a span of a strict space.
 */
#pragma once

#include "lib/heap/space/space.h"

#include <sys/single_threaded.h>

PH_INLINE _Atomic uint64_t *ph_live_word(const struct ph_space *space, const void *block) {
    const size_t offset = (uintptr_t)block - ph_base(space);
    return &ph_metadata_block(space, offset >> PH_SLICE_SHIFT)
                ->live[offset / PH_MIN_ALIGNMENT / PH_WORD_BITS % PH_METADATA_LIVE_WORDS];
}

PH_INLINE uint64_t ph_live_bit(const void *block) {
    return ph_bit((uintptr_t)block / PH_MIN_ALIGNMENT);
}

PH_INLINE bool ph_is_live(const struct ph_space *space, const void *block) {
    return (uintptr_t)block % PH_MIN_ALIGNMENT == 0 &&
           atomic_load_explicit(ph_live_word(space, block), memory_order_relaxed) &
               ph_live_bit(block);
}

PH_INLINE void ph_set_live(const struct ph_space *space, const void *block) {
    _Atomic uint64_t *word = ph_live_word(space, block);
    if (__libc_single_threaded)
        atomic_store_explicit(word,
                              atomic_load_explicit(word, memory_order_relaxed) | ph_live_bit(block),
                              memory_order_relaxed);
    else
        atomic_fetch_or_explicit(word, ph_live_bit(block), memory_order_relaxed);
}

/* Clears a block's bit. Returns false, with nothing changed, unless a live block starts there. */
PH_INLINE bool ph_clear_live(const struct ph_space *space, const void *block) {
    if (PH_UNLIKELY((uintptr_t)block % PH_MIN_ALIGNMENT))
        return false;
    _Atomic uint64_t *word = ph_live_word(space, block);
    const uint64_t bit = ph_live_bit(block);
    if (!__libc_single_threaded)
        return atomic_fetch_and_explicit(word, ~bit, memory_order_relaxed) & bit;
    const uint64_t bits = atomic_load_explicit(word, memory_order_relaxed);
    atomic_store_explicit(word, bits & ~bit, memory_order_relaxed);
    return bits & bit;
}
