/* A space's addresses and side tables. Every lookup takes constant time and no lock. */
#pragma once

#include "lib/heap/space/types.h"
#include "lib/os/core/memory.h"

/* Between the metadata blocks and slice 0, so that no overrun reaches them. */
#define PH_METADATA_GAP PH_CHUNK_SIZE

static inline bool ph_is_secondary(const struct ph_space *space) {
    return space->number != 0;
}

static inline size_t ph_slice_bytes(size_t slices) {
    return slices << PH_SLICE_SHIFT;
}

/* Rounds up. `bytes` must not exceed ph_space_capacity. */
static inline ph_slice ph_slices_for(size_t bytes) {
    return (ph_slice)((bytes + PH_SLICE_SIZE - 1) >> PH_SLICE_SHIFT);
}

static inline uintptr_t ph_base(const struct ph_space *space) {
    return -atomic_load_explicit(&space->minus_base, memory_order_relaxed);
}

static inline size_t ph_slice_count(const struct ph_space *space) {
    return atomic_load_explicit(&space->slice_count, memory_order_acquire);
}

static inline uint8_t *ph_tags(const struct ph_space *space) {
    return atomic_load_explicit(&space->tags, memory_order_acquire);
}

static inline int32_t *ph_run_bounds(const struct ph_space *space) {
    return atomic_load_explicit(&space->run_bounds, memory_order_acquire);
}

static inline uint32_t *ph_span_starts(const struct ph_space *space) {
    return atomic_load_explicit(&space->span_starts, memory_order_acquire);
}

static inline char *ph_slice_address(const struct ph_space *space, size_t slice) {
    return (char *)(ph_base(space) + ph_slice_bytes(slice));
}

/* `address` must be in the space. */
static inline ph_slice ph_slice_of(const struct ph_space *space, const void *address) {
    return (ph_slice)(((uintptr_t)address - ph_base(space)) >> PH_SLICE_SHIFT);
}

/* Safe on any slice number. */
static inline size_t ph_tag(const struct ph_space *space, size_t slice) {
    return slice < ph_slice_count(space) ? ph_tags(space)[slice] : PH_TAG_UNKNOWN;
}

/* What the directory says of an address. */
struct ph_lookup {
    size_t tag;
    size_t offset; /* from the start of the span; meaningless if the tag is no span's */
};

/* These two need an address in a span. */
PH_INLINE size_t ph_offset_in_span(const struct ph_space *space, const void *address) {
    const size_t offset = (uintptr_t)address - ph_base(space);
    return (uint32_t)offset - ph_span_starts(space)[offset >> PH_SLICE_SHIFT];
}

PH_INLINE ph_slice ph_span_first(const struct ph_space *space, const void *address) {
    return ph_slice_of(space, (const char *)address - ph_offset_in_span(space, address));
}

/* Returns false for an address outside the space. Safe on any address, even before start-up. */
PH_INLINE bool ph_look_up(const struct ph_space *space, const void *address,
                          struct ph_lookup *found) {
    const size_t count = ph_slice_count(space);
    const size_t offset = (uintptr_t)address - ph_base(space), slice = offset >> PH_SLICE_SHIFT;
    if (PH_UNLIKELY(slice >= count))
        return false;
    found->tag = ph_tags(space)[slice];
    found->offset = (uint32_t)offset - ph_span_starts(space)[slice];
    return true;
}

PH_INLINE size_t ph_tag_at(const struct ph_space *space, const void *address) {
    const size_t count = ph_slice_count(space);
    const size_t slice = ((uintptr_t)address - ph_base(space)) >> PH_SLICE_SHIFT;
    return PH_LIKELY(slice < count) ? ph_tags(space)[slice] : PH_TAG_UNKNOWN;
}

static inline bool ph_is_mapped(size_t tag) {
    return tag != PH_TAG_UNKNOWN && tag != PH_TAG_UNMAPPED;
}

static inline bool ph_is_class(size_t tag) {
    return tag >= PH_CLASS_FIRST && tag < PH_CLASS_END;
}

static inline bool ph_is_span(size_t tag) {
    return ph_is_class(tag) || tag == PH_TAG_MANAGED || tag == PH_TAG_SAMPLED ||
           tag == PH_TAG_REGION;
}

static inline size_t ph_span_tag(const struct ph_arena *arena, size_t size_class) {
    return arena->role.span_tag ? arena->role.span_tag : size_class;
}

/* Returns a run's first slice, from any slice of a span or large run, or an end of an extent. */
static inline ph_slice ph_run_first(const struct ph_space *space, ph_slice slice) {
    const int32_t bound = ph_run_bounds(space)[slice];
    return bound > 0 ? slice : slice - (ph_slice)-bound;
}

static inline ph_slice ph_run_length(const struct ph_space *space, ph_slice first) {
    return (ph_slice)ph_run_bounds(space)[first];
}

static inline struct ph_metadata_block *ph_metadata_block(const struct ph_space *space,
                                                          size_t slice) {
    return (struct ph_metadata_block *)(ph_base(space) - PH_METADATA_GAP) - 1 -
           slice / PH_METADATA_SLICES;
}

static inline struct ph_run_info *ph_run_info(const struct ph_space *space, size_t slice) {
    return &ph_metadata_block(space, slice)->runs[slice % PH_METADATA_SLICES];
}

/* Returns the run info of the span that contains the address. */
PH_INLINE struct ph_run_info *ph_span_at(const struct ph_space *space, const void *address) {
    return ph_run_info(space, ph_span_first(space, address));
}

/* The tag alone does not tell, because a cached run keeps it (lib/heap/span/span_lists.h). */
static inline bool ph_holds_large_block(const struct ph_space *space, ph_slice first) {
    return ph_tag(space, first) == PH_TAG_LARGE &&
           ph_run_info(space, first)->state == PH_RUN_UNAVAILABLE;
}

/* Safe on any slice number, with no lock. */
static inline uint8_t ph_merged_quarters(const struct ph_space *space, size_t slice) {
    return ph_is_span(ph_tag(space, slice))
               ? __atomic_load_n(&ph_run_info(space, slice)->merged_quarters, __ATOMIC_RELAXED)
               : 0;
}

static inline uint64_t *ph_used_word(const struct ph_space *space, size_t first, size_t word) {
    return &ph_metadata_block(space, first)
                ->used[word / PH_LINE_WORDS][first % PH_METADATA_SLICES][word % PH_LINE_WORDS];
}

static inline _Atomic uint64_t *ph_remote_word(const struct ph_space *space, size_t first,
                                               size_t word) {
    return &ph_metadata_block(space, first)
                ->remote[word / PH_LINE_WORDS][first % PH_METADATA_SLICES][word % PH_LINE_WORDS];
}

/* Reads a word of the remote bitmap, but skips one that is not flagged, to save a page fault. */
static inline uint64_t ph_remote_bits(const struct ph_space *space, ph_slice first, size_t word) {
    const bool flagged = atomic_load(&ph_run_info(space, first)->remote_words) & ph_bit(word);
    return flagged ? atomic_load(ph_remote_word(space, first, word)) : 0;
}

/*
 * Flags a run that starts, ends, is resized, or gains or loses a block, for the collector or the
 * next commit. `any_changed`, in a metadata block's first run info, lets them skip 64 slices.
 */
PH_INLINE void ph_note_change(const struct ph_space *space, struct ph_run_info *run,
                              ph_slice first) {
    if (PH_LIKELY(atomic_load_explicit(&run->changed, memory_order_relaxed)))
        return;
    atomic_store_explicit(&run->changed, true, memory_order_relaxed);
    atomic_store_explicit(&ph_metadata_block(space, first)->runs->any_changed, true,
                          memory_order_relaxed);
}

static inline size_t ph_load(const _Atomic size_t *total) {
    return atomic_load_explicit(total, memory_order_relaxed);
}

/* Adds to a shared total. `change` may be negative, modulo 2^64. */
static inline void ph_add(_Atomic size_t *total, size_t change) {
    atomic_fetch_add_explicit(total, change, memory_order_relaxed);
}

/* Adds to a total that only the holder of a lock writes. */
static inline void ph_add_locked(_Atomic size_t *total, size_t change) {
    atomic_store_explicit(total, ph_load(total) + change, memory_order_relaxed);
}

/* Loads a total that can dip below zero for a moment, and then reads as zero. */
static inline size_t ph_load_total(const _Atomic size_t *total) {
    const ptrdiff_t value = (ptrdiff_t)ph_load(total);
    return value > 0 ? (size_t)value : 0;
}

/* Returns the bytes in live or cached blocks, as far as the arenas have published them. */
static inline size_t ph_used_bytes(const struct ph_space *space) {
    return ph_slice_bytes(ph_load(&space->large_slices)) + ph_load_total(&space->small_bytes);
}

/* Returns what the budget for retained memory depends on, besides demand. Needs no lock. */
struct ph_retain_situation ph_space_situation(const struct ph_space *space);

/* Counts memory that has gone back to the system. Needs the purge lock. */
static inline void ph_note_release(struct ph_space *space, size_t bytes) {
    space->released_bytes += bytes;
    space->retained.released += bytes;
}

/* For lib/heap/sanitized.h, which sets them before the first region or heap file is in use. */
extern PH_HIDDEN uintptr_t ph_wanted_primary_base; /* 0: a random one */
extern PH_HIDDEN bool ph_is_sanitized;

/* Returns the most bytes that any space can hold. */
size_t ph_space_capacity(void);

/*
 * Starts a new or detached space at a fixed base, over `slices` that the caller has mapped from a
 * file. The space is strict, so that no bad free reaches the file. Detach it even after a failure.
 * A second call, with the same base, lengthens the space.
 */
enum ph_map_result ph_space_attach(struct ph_space *space, struct ph_backing *backing,
                                   uintptr_t base, ph_slice slices);

/* Under every allocator lock: makes every slice unknown again, as ph_space_attach left it. */
void ph_space_forget_runs(struct ph_space *space);

/* Under every allocator lock: forgets all blocks and unmaps the space, which keeps its arenas for
 * reuse. */
void ph_space_detach(struct ph_space *space);

/* The functions below need the space's lock. */

/*
 * Maps at least `slices` more, stepping over whatever is in the way, and returns the first, or 0.
 * They end at the new slice_count, and the caller tags them.
 */
ph_slice ph_space_extend(struct ph_space *space, ph_slice slices);

void ph_space_set_tags(struct ph_space *space, ph_slice from, ph_slice to, size_t tag);

/* Releases the pages of the bitmaps that describe only these slices, which are free. */
void ph_space_release_bitmaps(struct ph_space *space, ph_slice from, ph_slice to);
