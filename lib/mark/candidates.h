/*
 * The CANDIDATES of a marking are the spans whose blocks may be moved after it (lib/gc/move/). They
 * are fixed before anything is scanned. The marker then notes every reference to one of their
 * blocks. A field of a typed block joins the span's REMEMBERED SET, so that it can be repaired. Any
 * other reference PINS the block, as does a field for which the set has no room.
 *
 * Notes are by address and are never withdrawn, so they hold whatever is freed or allocated
 * meanwhile. A remembered field may since have changed, or have ceased to be a field.
 *
 * Any worker may look up and take notes. The other calls need the marker to be at rest.
 */
#pragma once

#include "lib/heap/thread/thread.h"
#include "lib/os/core/vector.h"

enum {
    PH_MAX_SPAN_BLOCKS = PH_SLICE_SIZE / PH_MIN_ALIGNMENT,
    /* A block with more fields than this is pinned, which bounds the time that one move takes. */
    PH_MAX_REMEMBERED_FIELDS = 64,
};

struct ph_candidate {
    ph_slice first;
    uint16_t used; /* blocks, when it was chosen */
    uint8_t size_class;
    bool stays;             /* it receives blocks, and so gives up none */
    bool has_pins;          /* set once a pinned block has been passed over */
    size_t start, capacity; /* of its remembered set, among the notes; its pin bits follow */
};

struct ph_candidates {
    PH_VECTOR(struct ph_candidate) spans;
    size_t slices;                       /* that `by_slice` covers; 0 if there are no candidates */
    struct ph_metadata_mapping by_slice; /* a uint32_t: one more than an index of `spans`, or 0 */
    struct ph_metadata_mapping notes;
    size_t unreleased_bytes; /* at the start of `notes`, once the candidates have been cleared */
};

extern PH_HIDDEN struct ph_candidates ph_candidates;

/* Returns the size of a candidate's notes and pin bits. An index in a span's tail has a bit too. */
static inline size_t ph_candidate_words(size_t size_class, size_t capacity) {
    return capacity + ph_classes[size_class].span_blocks / PH_WORD_BITS + 1;
}

/* Adds a span, with room for `capacity` notes. False if memory has run out. */
bool ph_candidates_add(ph_slice first, size_t size_class, size_t used, size_t capacity);

/* Makes the spans that have been added the candidates, unless memory has run out. */
void ph_candidates_activate(void);

/*
 * Gives the notes their pages, in the marker process. Notes are scattered, so the first few
 * thousand would each take a fault, and the marker would not yield for milliseconds.
 */
void ph_candidates_fault_in(void (*yield)(void));

/* Frees nothing, since a marker process that has been abandoned may still be taking notes. */
void ph_candidates_clear(void);

/*
 * Frees some of the memory of cleared candidates, which takes a while. False once it all is, as it
 * must be before any more are added.
 */
bool ph_candidates_release(size_t bytes);

PH_INLINE bool ph_has_candidates(void) {
    return ph_candidates.slices;
}

/* Returns the candidate at any offset from the base of the primary space, or NULL. */
PH_INLINE struct ph_candidate *ph_candidate_at(size_t offset) {
    const size_t slice = offset >> PH_SLICE_SHIFT;
    const uint32_t *by_slice = ph_candidates.by_slice.data;
    return slice < ph_candidates.slices && by_slice[slice]
               ? &ph_candidates.spans.items[by_slice[slice] - 1]
               : NULL;
}

static inline size_t ph_offset_of(const void *address) {
    return (uintptr_t)address - ph_base(&ph_primary_space);
}

static inline bool ph_may_move(const void *address) {
    return ph_candidate_at(ph_offset_of(address));
}

/* Returns the index of the block at an offset. In the span's tail, that block does not exist. */
static inline size_t ph_candidate_index(const struct ph_candidate *span, size_t offset) {
    return ph_class_block_at(&ph_classes[span->size_class], offset - ph_slice_bytes(span->first));
}

/* Pins the blocks of candidates that some offsets lie in. Marks nothing. */
void ph_pin_offsets(const size_t *offsets, size_t count);

static inline void ph_pin(const void *address) {
    ph_pin_offsets(&(size_t){ph_offset_of(address)}, 1);
}

static inline _Atomic uint64_t *ph_pin_word(const struct ph_candidate *span, size_t index) {
    return (_Atomic uint64_t *)ph_candidates.notes.data + span->start + span->capacity +
           index / PH_WORD_BITS;
}

static inline bool ph_is_pinned(const struct ph_candidate *span, size_t index) {
    return atomic_load_explicit(ph_pin_word(span, index), memory_order_relaxed) & ph_bit(index);
}

/* Remembers a field that refers to an offset in a candidate. */
void ph_remember(struct ph_candidate *span, size_t offset, const uintptr_t *field);

PH_INLINE bool ph_remember_if_candidate(size_t offset, const uintptr_t *field) {
    struct ph_candidate *span = ph_candidate_at(offset);
    if (PH_UNLIKELY(span))
        ph_remember(span, offset, field);
    return span;
}

/* Stores up to PH_MAX_REMEMBERED_FIELDS fields of a block that is not pinned. Returns how many. */
size_t ph_remembered_fields(const struct ph_candidate *span, size_t index, uintptr_t **fields);

/* Whether ph_note_move would find room, if nothing else is noted first. */
bool ph_can_note_move(const struct ph_candidate *span, size_t index);

void ph_note_move(struct ph_candidate *span, size_t index, const void *copy);

/* Returns what any address has become: itself, unless it lay in a block that has moved. */
void *ph_new_address(const void *address);
