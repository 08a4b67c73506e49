/*
 * One span's blocks and pages. Blocks are taken in address order, and freeing one that is already
 * free aborts. Whatever changes a span needs the lock of its owner.
 */
#pragma once

#include "lib/heap/space/run.h"
#include "lib/heap/span/misuse.h"

/* Two addresses in one register, which every x86-64 and AArch64 processor has. */
typedef uintptr_t ph_address_pair __attribute__((vector_size(2 * sizeof(uintptr_t))));

static inline const struct ph_class *ph_span_class(const struct ph_run_info *span) {
    return &ph_classes[span->size_class];
}

static inline size_t ph_span_bytes(const struct ph_run_info *span) {
    return ph_slice_bytes(ph_span_class(span)->span_slices);
}

static inline size_t ph_span_words(const struct ph_run_info *span) {
    return (ph_span_class(span)->span_blocks + (size_t)PH_WORD_BITS - 1) / PH_WORD_BITS;
}

static inline char *ph_span_block(const struct ph_space *space, const struct ph_run_info *span,
                                  size_t index) {
    return ph_slice_address(space, span->first) + index * ph_span_class(span)->size;
}

/* Frees the `count` blocks that `bits` names in one word of the bitmap. */
PH_INLINE void ph_span_free_bits(const struct ph_space *space, struct ph_run_info *span,
                                 ph_slice first, size_t word, uint64_t bits, size_t count) {
    uint64_t *used = ph_used_word(space, first, word);
    if (PH_UNLIKELY(bits & ~*used))
        ph_abort_not_live(
            ph_span_block(space, span, word * PH_WORD_BITS + ph_lowest_bit(bits & ~*used)));
    __atomic_store_n(used, *used & ~bits, __ATOMIC_RELAXED);
    span->used = (uint16_t)(span->used - count);
    ph_note_change(space, span, first);
}

/* Clears the live bits (live.h) of the blocks that `bits` names, whether they are set or not. */
void ph_span_clear_live(const struct ph_space *space, const struct ph_run_info *span, size_t word,
                        uint64_t bits);

/* Sets the live bits of all used blocks. None may be cached, or waiting as a remote free. */
void ph_span_set_live(const struct ph_space *space, const struct ph_run_info *span);

/* Frees blocks that have not come through free, and so may have live bits. `bits` may be 0. */
PH_INLINE void ph_span_sweep_word(const struct ph_space *space, struct ph_run_info *span,
                                  size_t word, uint64_t bits) {
    if (PH_UNLIKELY(space->is_strict))
        ph_span_clear_live(space, span, word, bits);
    if (bits)
        ph_span_free_bits(space, span, span->first, word, bits,
                          ~bits ? ph_count_bits(bits) : PH_WORD_BITS);
}

/* Makes a run a span with no used block. It is unavailable until an arena adopts it. */
struct ph_run_info *ph_span_start(const struct ph_space *space, struct ph_grant grant,
                                  size_t size_class);

/* Takes the `count` lowest free blocks, which there must be, into end[-1], end[-2] and so on. */
void ph_span_take(struct ph_space *space, struct ph_run_info *span, void **end, size_t count);

/* A range of a block's bytes. */
struct ph_byte_range {
    size_t from, to;
};

/* Takes the lowest free block for the program. `nonzero`, if given, gets what calloc must clear. */
void *ph_span_take_one(struct ph_space *space, struct ph_run_info *span,
                       struct ph_byte_range *nonzero);

/* Whether a used block has any of the bytes from `from` up to `to` of the span. */
bool ph_span_is_used_within(const struct ph_space *space, const struct ph_run_info *span,
                            size_t from, size_t to);

/*
 * Records that quarters of a span map a file of merged pages, or no longer do. Releasing such a
 * page would bring back the file's bytes and not zeroes, so all of them count as touched and none
 * as empty.
 */
void ph_span_set_merged(struct ph_space *space, struct ph_run_info *span, uint8_t quarters,
                        bool is_merged);

/* Returns a bit for each touched page that holds no part of a used block. */
uint64_t ph_span_empty_pages(const struct ph_space *space, const struct ph_run_info *span);

/* Releases empty pages, under the purge lock too. Returns the bytes released. */
size_t ph_span_release_pages(struct ph_space *space, struct ph_run_info *span, uint64_t pages);
