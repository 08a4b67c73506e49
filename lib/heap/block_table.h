/*
 * A side table with an entry for each block of the primary space, found by arithmetic.
 *
 * Two blocks of at least 2^shift bytes start at least that far apart, so a block's offset, shifted
 * right, is an index that no other has. The table is a series of parts, each mapped once, since
 * writers take no lock. A part serves the offsets of one power of two, so each shift leads to a
 * stretch of its own there. Only pages with entries in use are touched, which is two entries a
 * block at most where spans of like sizes are neighbours.
 */
#pragma once

#include "lib/heap/thread/thread.h"
#include "lib/os/core/metadata.h"

enum {
    /* Added to each offset, so that the first part serves this many bytes. */
    PH_BLOCK_TABLE_BIAS = 4 << 20,
    /* A large block may be short, but has a slice to itself. */
    PH_LARGE_BLOCK_SHIFT = PH_SLICE_SHIFT,
};

/* A table starts zeroed and is never destroyed. Both arrays are indexed by the power of two. */
struct ph_block_table {
    void *_Atomic parts[PH_WORD_BITS]; /* written under ph_stacks_lock, with release order */
    struct ph_metadata_mapping mappings[PH_WORD_BITS];
};

/* Returns the shift for a class, or for a large block if that is 0. */
PH_INLINE size_t ph_block_shift(size_t size_class) {
    return size_class ? ph_log2(ph_classes[size_class].size) : PH_LARGE_BLOCK_SHIFT;
}

/* Returns a block's entry, or NULL if its part is not mapped. Entries have `unit` bytes. */
PH_INLINE void *ph_block_table_find(const struct ph_block_table *table, size_t unit,
                                    const void *block, size_t shift) {
    const size_t offset = (uintptr_t)block - ph_base(&ph_primary_space) + PH_BLOCK_TABLE_BIAS;
    char *part = atomic_load_explicit(&table->parts[ph_log2(offset)], memory_order_acquire);
    if (PH_UNLIKELY(!part))
        return NULL;
    char *entry = part + (offset >> shift) * unit;
    if (!entry)
        __builtin_unreachable();
    return entry;
}

/* The same, but maps the part if need be, and fails only if memory has run out. */
void *ph_block_table_reach(struct ph_block_table *table, size_t unit, const void *block,
                           size_t shift);

/* Releases the pages that hold only entries for some free slices. Those entries become zero. */
void ph_block_table_release(const struct ph_block_table *table, size_t unit, const void *slices,
                            size_t size);

/* Returns the shift for a block that is in use. */
PH_INLINE size_t ph_block_shift_at(const void *block) {
    const struct ph_space *space = &ph_primary_space;
    return ph_tags(space)[ph_slice_of(space, block)] == PH_TAG_LARGE
               ? PH_LARGE_BLOCK_SHIFT
               : ph_log2(ph_classes[ph_span_at(space, block)->size_class].size);
}
