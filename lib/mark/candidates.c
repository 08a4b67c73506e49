/*
 * A remembered set is a hash table with linear probing, so that a page which is scanned again adds
 * nothing to it. It is keyed by the block alone, so a block's notes all lie between its hashed
 * place and the next empty one.
 */
#include "lib/mark/candidates.h"

#include "lib/os/core/memory.h"

/* A note has a block's index, whether it tells of a move, and the offset of a field or a copy. */
typedef _Atomic uint64_t note;
enum { INDEX_SHIFT = 52, MOVED_SHIFT = INDEX_SHIFT - 1 };
_Static_assert(PH_MAX_SPAN_BLOCKS == 1 << (64 - INDEX_SHIFT), "an index must fit");

/* A set that needs more probes than this is nearly full. */
enum { MAX_PROBES = 4 * PH_MAX_REMEMBERED_FIELDS };

struct ph_candidates ph_candidates;

static struct ph_space *const space = &ph_primary_space;

static size_t count_notes(void) {
    const size_t count = ph_vector_count(&ph_candidates.spans);
    const struct ph_candidate *spans = ph_candidates.spans.items;
    const struct ph_candidate *last = count ? &spans[count - 1] : NULL;
    return last ? last->start + ph_candidate_words(last->size_class, last->capacity) : 0;
}

bool ph_candidates_add(ph_slice first, size_t size_class, size_t used, size_t capacity) {
    return ph_vector_push(&ph_candidates.spans, {.first = first,
                                                 .used = (uint16_t)used,
                                                 .size_class = (uint8_t)size_class,
                                                 .start = count_notes(),
                                                 .capacity = capacity});
}

void ph_candidates_activate(void) {
    size_t slices = 0;
    PH_FOR_EACH_ITEM (span, &ph_candidates.spans)
        slices = ph_max(slices, span->first + ph_classes[span->size_class].span_slices);
    if (!ph_metadata_grow(&ph_candidates.by_slice, slices * sizeof(uint32_t)) ||
        !ph_metadata_grow(&ph_candidates.notes, count_notes() * sizeof(note)))
        return;
    uint32_t number = 0;
    PH_FOR_EACH_ITEM (span, &ph_candidates.spans) {
        uint32_t *numbers = (uint32_t *)ph_candidates.by_slice.data + span->first;
        const size_t length = ph_classes[span->size_class].span_slices;
        number++;
        /* The spans were read while the heap was changing, so two may overlap. */
        for (size_t slice = 0; slice < length; slice++)
            span->stays |= numbers[slice] != 0;
        for (size_t slice = 0; slice < length && !span->stays; slice++)
            numbers[slice] = number;
    }
    ph_candidates.slices = slices;
}

void ph_candidates_fault_in(void (*yield)(void)) {
    /* Faulting in this much takes a few dozen microseconds. */
    enum { BYTES_PER_YIELD = 64 * 1024 };
    const size_t size = ph_has_candidates() ? ph_candidates.notes.size : 0;
    for (size_t at = 0; at < size; at += BYTES_PER_YIELD) {
        ph_populate((char *)ph_candidates.notes.data + at, ph_min(size - at, BYTES_PER_YIELD));
        yield();
    }
}

void ph_candidates_clear(void) {
    ph_candidates.slices = 0;
}

bool ph_candidates_release(size_t bytes) {
    PH_ASSERT(!ph_has_candidates());
    if (ph_candidates.spans.items) {
        ph_vector_free(&ph_candidates.spans);
        ph_metadata_unmap(&ph_candidates.by_slice);
        ph_candidates.unreleased_bytes = ph_candidates.notes.size;
    }
    size_t *left = &ph_candidates.unreleased_bytes;
    if (!*left)
        return false;
    const size_t end = *left;
    *left = ph_round_down(ph_excess(end, bytes), ph_page_size());
    if (*left)
        ph_release_pages((char *)ph_candidates.notes.data + *left, end - *left);
    else
        ph_metadata_unmap(&ph_candidates.notes);
    return *left;
}

static void pin(struct ph_candidate *span, size_t index) {
    if (!ph_is_pinned(span, index))
        atomic_fetch_or_explicit(ph_pin_word(span, index), ph_bit(index), memory_order_relaxed);
}

void ph_pin_offsets(const size_t *offsets, size_t count) {
    for (const size_t *offset = offsets; offset < offsets + count; offset++) {
        struct ph_candidate *span = ph_candidate_at(*offset);
        if (span)
            pin(span, ph_candidate_index(span, *offset));
    }
}

struct probe {
    note *set;
    size_t capacity, at, left;
};

static struct probe first_probe(const struct ph_candidate *span, size_t index) {
    const uint64_t hash = (uint32_t)(index * UINT32_C(0x9e3779b9));
    return (struct probe){(note *)ph_candidates.notes.data + span->start, span->capacity,
                          hash * span->capacity >> 32, ph_min(span->capacity, MAX_PROBES)};
}

/* Returns the next place for a block's note, or NULL after the last. */
static note *next_place(struct probe *probe) {
    if (!probe->left)
        return NULL;
    note *place = &probe->set[probe->at];
    probe->at = probe->at + 1 == probe->capacity ? 0 : probe->at + 1;
    probe->left--;
    return place;
}

/* Returns the next of a block's notes, or 0 after the last. */
static uint64_t next_note(struct probe *probe, size_t index) {
    for (const note *place; (place = next_place(probe));) {
        const uint64_t value = atomic_load_explicit(place, memory_order_relaxed);
        if (!value || value >> INDEX_SHIFT == index)
            return value;
    }
    return 0;
}

static uint64_t note_of(size_t index, bool has_moved, const void *address) {
    return (uint64_t)index << INDEX_SHIFT | (uint64_t)has_moved << MOVED_SHIFT |
           ph_offset_of(address);
}

static void *address_in(uint64_t value) {
    return (void *)(ph_base(space) + (value & ph_bits_below(MOVED_SHIFT)));
}

/* False if there is no room, or the block has `limit` other notes. */
static bool add_note(const struct ph_candidate *span, uint64_t wanted, size_t limit) {
    const size_t index = wanted >> INDEX_SHIFT;
    struct probe probe = first_probe(span, index);
    for (note *place; limit && (place = next_place(&probe));) {
        uint64_t value = atomic_load_explicit(place, memory_order_relaxed);
        if ((!value && atomic_compare_exchange_strong(place, &value, wanted)) || value == wanted)
            return true;
        limit -= value >> INDEX_SHIFT == index;
    }
    return false;
}

void ph_remember(struct ph_candidate *span, size_t offset, const uintptr_t *field) {
    const size_t index = ph_candidate_index(span, offset);
    if (!ph_is_pinned(span, index) &&
        !add_note(span, note_of(index, false, field), PH_MAX_REMEMBERED_FIELDS))
        pin(span, index);
}

size_t ph_remembered_fields(const struct ph_candidate *span, size_t index, uintptr_t **fields) {
    struct probe probe = first_probe(span, index);
    size_t count = 0;
    for (uint64_t value; (value = next_note(&probe, index));)
        if (!(value >> MOVED_SHIFT & 1))
            fields[count++] = address_in(value);
    PH_ASSERT(count <= PH_MAX_REMEMBERED_FIELDS);
    return count;
}

bool ph_can_note_move(const struct ph_candidate *span, size_t index) {
    struct probe probe = first_probe(span, index);
    for (const note *place; (place = next_place(&probe));)
        if (!*place)
            return true;
    return false;
}

void ph_note_move(struct ph_candidate *span, size_t index, const void *copy) {
    add_note(span, note_of(index, true, copy), SIZE_MAX);
}

void *ph_new_address(const void *address) {
    const size_t offset = ph_offset_of(address);
    const struct ph_candidate *span = ph_candidate_at(offset);
    if (!span)
        return (void *)address;
    const size_t index = ph_candidate_index(span, offset);
    const size_t start = ph_slice_bytes(span->first) + index * ph_classes[span->size_class].size;
    struct probe probe = first_probe(span, index);
    for (uint64_t value; (value = next_note(&probe, index));)
        if (value >> MOVED_SHIFT & 1)
            return (char *)address_in(value) + (offset - start);
    return (void *)address;
}
