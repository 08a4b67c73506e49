/* A space's addresses and side tables: constant-time lookups, and growth at the frontier. */
#pragma once

#include "lib/heap/types.h"
#include "lib/os/memory.h"

/* Between the ledgers and slot 0, so that no overrun reaches them. */
#define PH_LEDGER_GAP PH_CHUNK_SIZE

static inline size_t ph_slot_bytes(size_t slots) {
    return slots << PH_SLOT_SHIFT;
}

/* `bytes` is no more than a space can hold. */
static inline ph_slot ph_slots_for(size_t bytes) {
    return (ph_slot)((bytes + PH_SLOT_SIZE - 1) >> PH_SLOT_SHIFT);
}

static inline uintptr_t ph_base(const struct ph_space *space) {
    return -atomic_load_explicit(&space->minus_base, memory_order_relaxed);
}

static inline size_t ph_slot_count(const struct ph_space *space) {
    return atomic_load_explicit(&space->slot_count, memory_order_acquire);
}

static inline uint8_t *ph_tags(const struct ph_space *space) {
    return atomic_load_explicit(&space->tags, memory_order_acquire);
}

static inline int32_t *ph_reach(const struct ph_space *space) {
    return atomic_load_explicit(&space->reach, memory_order_acquire);
}

static inline uint32_t *ph_span_starts(const struct ph_space *space) {
    return atomic_load_explicit(&space->span_starts, memory_order_acquire);
}

static inline char *ph_slot_address(const struct ph_space *space, size_t slot) {
    return (char *)(ph_base(space) + ph_slot_bytes(slot));
}

/* `address` is in the space. */
static inline ph_slot ph_slot_of(const struct ph_space *space, const void *address) {
    return (ph_slot)(((uintptr_t)address - ph_base(space)) >> PH_SLOT_SHIFT);
}

/* Safe on any slot number. */
static inline size_t ph_tag(const struct ph_space *space, size_t slot) {
    return slot < ph_slot_count(space) ? ph_tags(space)[slot] : PH_TAG_FOREIGN;
}

/* What the directory says of an address. */
struct ph_lookup {
    size_t tag;
    size_t offset; /* from the start of the span; meaningless if the tag is no span's */
};

/* The address is in a span. */
PH_INLINE size_t ph_offset_in_span(const struct ph_space *space, const void *address) {
    const size_t offset = (uintptr_t)address - ph_base(space);
    return (uint32_t)offset - ph_span_starts(space)[offset >> PH_SLOT_SHIFT];
}

/* Likewise: the span's first slot. */
PH_INLINE ph_slot ph_span_first(const struct ph_space *space, const void *address) {
    return ph_slot_of(space, (const char *)address - ph_offset_in_span(space, address));
}

/* False if the address is beyond the space's slots. Safe on any, also before there is a base. */
PH_INLINE bool ph_look_up(const struct ph_space *space, const void *address,
                          struct ph_lookup *found) {
    const size_t count = ph_slot_count(space);
    const size_t offset = (uintptr_t)address - ph_base(space), slot = offset >> PH_SLOT_SHIFT;
    if (PH_UNLIKELY(slot >= count))
        return false;
    found->tag = ph_tags(space)[slot];
    found->offset = (uint32_t)offset - ph_span_starts(space)[slot];
    return true;
}

PH_INLINE size_t ph_tag_at(const struct ph_space *space, const void *address) {
    const size_t count = ph_slot_count(space);
    const size_t slot = ((uintptr_t)address - ph_base(space)) >> PH_SLOT_SHIFT;
    return PH_LIKELY(slot < count) ? ph_tags(space)[slot] : PH_TAG_FOREIGN;
}

static inline bool ph_is_mapped(size_t tag) {
    return tag != PH_TAG_FOREIGN && tag != PH_TAG_UNMAPPED;
}

static inline bool ph_is_class(size_t tag) {
    return tag >= PH_CLASS_FIRST && tag < PH_CLASS_END;
}

static inline bool ph_is_span(size_t tag) {
    return ph_is_class(tag) || tag == PH_TAG_MANAGED || tag == PH_TAG_SAMPLED ||
           tag == PH_TAG_REGION;
}

static inline size_t ph_span_tag(const struct ph_arena *arena, size_t size_class) {
    if (PH_UNLIKELY(arena->holds_samples))
        return PH_TAG_SAMPLED;
    if (PH_UNLIKELY(arena->is_region))
        return PH_TAG_REGION;
    return arena->kind == PH_KIND_ORDINARY ? size_class : PH_TAG_MANAGED;
}

/* The first slot of the run that has `slot`: any slot of a taken run, or an end of an extent. */
static inline ph_slot ph_run_first(const struct ph_space *space, ph_slot slot) {
    const int32_t reach = ph_reach(space)[slot];
    return reach > 0 ? slot : slot - (ph_slot)-reach;
}

static inline ph_slot ph_run_length(const struct ph_space *space, ph_slot first) {
    return (ph_slot)ph_reach(space)[first];
}

static inline struct ph_ledger *ph_ledger(const struct ph_space *space, size_t slot) {
    return (struct ph_ledger *)(ph_base(space) - PH_LEDGER_GAP) - 1 - slot / PH_LEDGER_SLOTS;
}

static inline struct ph_record *ph_record(const struct ph_space *space, size_t slot) {
    return &ph_ledger(space, slot)->records[slot % PH_LEDGER_SLOTS];
}

/* The record of the span that has the address. */
PH_INLINE struct ph_record *ph_span_at(const struct ph_space *space, const void *address) {
    return ph_record(space, ph_span_first(space, address));
}

/* A run that is tagged large may be spare instead (shelf.h). */
static inline bool ph_holds_large_block(const struct ph_space *space, ph_slot first) {
    return ph_tag(space, first) == PH_TAG_LARGE && ph_record(space, first)->state == PH_SPAN_FULL;
}

static inline uint64_t *ph_used_word(const struct ph_space *space, size_t first, size_t word) {
    return &ph_ledger(space, first)
                ->used[word / PH_LINE_WORDS][first % PH_LEDGER_SLOTS][word % PH_LINE_WORDS];
}

static inline _Atomic uint64_t *ph_remote_word(const struct ph_space *space, size_t first,
                                               size_t word) {
    return &ph_ledger(space, first)
                ->remote[word / PH_LINE_WORDS][first % PH_LEDGER_SLOTS][word % PH_LINE_WORDS];
}

/* Reading a remote word that is not flagged would fault in its page for nothing. */
static inline uint64_t ph_remote_bits(const struct ph_space *space, ph_slot first, size_t word) {
    const bool flagged = atomic_load(&ph_record(space, first)->remote_words) & ph_bit(word);
    return flagged ? atomic_load(ph_remote_word(space, first, word)) : 0;
}

/*
 * For a run that starts, ends, changes its length, or gains or loses a block. A ledger's first
 * record sums up the rest, so that the collector finds the changes in a large heap quickly. In a
 * space that has an image, the notes are for commits instead.
 */
PH_INLINE void ph_note_change(const struct ph_space *space, struct ph_record *run, ph_slot first) {
    if (PH_LIKELY(atomic_load_explicit(&run->changed, memory_order_relaxed)))
        return;
    atomic_store_explicit(&run->changed, true, memory_order_relaxed);
    atomic_store_explicit(&ph_ledger(space, first)->records->ledger_changed, true,
                          memory_order_relaxed);
}

static inline size_t ph_load(const _Atomic size_t *total) {
    return atomic_load_explicit(total, memory_order_relaxed);
}

/* `change` may be negative, modulo 2^64. */
static inline void ph_add(_Atomic size_t *total, size_t change) {
    atomic_fetch_add_explicit(total, change, memory_order_relaxed);
}

/* For a total that only the holder of a lock writes. */
static inline void ph_add_locked(_Atomic size_t *total, size_t change) {
    atomic_store_explicit(total, ph_load(total) + change, memory_order_relaxed);
}

/* For a total that can dip below zero for a moment. */
static inline size_t ph_load_total(const _Atomic size_t *total) {
    const ptrdiff_t value = (ptrdiff_t)ph_load(total);
    return value > 0 ? (size_t)value : 0;
}

/* In blocks that are live or cached, as far as the arenas have published it. */
static inline size_t ph_used_bytes(const struct ph_space *space) {
    return ph_slot_bytes(ph_load(&space->large_slots)) + ph_load_total(&space->small_bytes);
}

/* The most that any space can hold. */
size_t ph_space_capacity(void);

/* The functions below need the space's lock. */

/* Gives a space that has no base one, and tables for `slots` that are mapped already. */
enum ph_map_result ph_space_start_at(struct ph_space *space, uintptr_t base, ph_slot slots);

/* For a space without obstacles: unmaps it. It keeps its arenas, and can be started again. */
void ph_space_end(struct ph_space *space);

/*
 * Maps at least `slots` more, stepping over whatever is in the way, and returns the first, or 0.
 * They end at the new slot_count, and the caller tags them.
 */
ph_slot ph_space_extend(struct ph_space *space, ph_slot slots);

void ph_space_set_tags(struct ph_space *space, ph_slot from, ph_slot to, size_t tag);

/* Returns the pages of the bitmaps that describe only these slots, which are free. */
void ph_space_release_bitmaps(struct ph_space *space, ph_slot from, ph_slot to);
