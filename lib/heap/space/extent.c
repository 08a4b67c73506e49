#include "lib/heap/space/extent.h"

#include "lib/heap/space/list.h"

/* A bin can hold extents that do not fit. Looking at only a few keeps the search constant. */
enum { TRIES_PER_BIN = 8 };

/* There is a bin for each length below 8, then four for each power of two. */
static size_t bin_of(ph_slice length) {
    const size_t shift = ph_excess(ph_log2(length), 2);
    return 4 * shift + (length >> shift);
}

/* Raises an entry of the index. A search lowers the entries that it finds too high. */
static void raise_to(uint8_t *entry, size_t length) {
    *entry = (uint8_t)ph_clamp(length, *entry, UINT8_MAX);
}

static void link_extent(struct ph_space *space, struct ph_pool *pool, ph_slice from, ph_slice to) {
    const ph_slice length = to - from;
    int32_t *bounds = ph_run_bounds(space);
    bounds[to - 1] = 1 - (int32_t)length;
    bounds[from] = (int32_t)length;

    const size_t bin = bin_of(length);
    ph_list_append(space, &pool->bins[bin], PH_BY_SIZE, from);
    ph_list_append(space, &pool->by_age, PH_BY_AGE, from);
    pool->filled_bins[bin / PH_WORD_BITS] |= ph_bit(bin);
    pool->extents++;
    if (pool == ph_pool(space, PH_TAG_RESIDENT) && !space->oldest_dirty)
        space->oldest_dirty = from;
    if (pool != ph_pool(space, PH_TAG_UNMAPPED)) {
        raise_to(&space->index.bottom[from / PH_INDEX_FAN_OUT], length);
        raise_to(&space->index.top[from / PH_INDEX_FAN_OUT / PH_INDEX_FAN_OUT], length);
    }
    ph_add_locked(&pool->slices, length);
}

/* Returns the extent's end. */
static ph_slice unlink_extent(struct ph_space *space, struct ph_pool *pool, ph_slice extent) {
    const ph_slice length = ph_run_length(space, extent);
    PH_ASSERT(pool == ph_pool(space, ph_tag(space, extent)) &&
              ph_run_first(space, extent + length - 1) == extent);
    const size_t bin = bin_of(length);
    if (extent == space->oldest_dirty)
        space->oldest_dirty = ph_link(space, extent, PH_BY_AGE)->next;
    ph_list_remove(space, &pool->bins[bin], PH_BY_SIZE, extent);
    ph_list_remove(space, &pool->by_age, PH_BY_AGE, extent);
    if (!pool->bins[bin].first)
        pool->filled_bins[bin / PH_WORD_BITS] &= ~ph_bit(bin);
    pool->extents--;
    ph_add_locked(&pool->slices, -(size_t)length);
    return extent + length;
}

ph_slice ph_extent_add(struct ph_space *space, ph_slice from, ph_slice to, size_t tag) {
    struct ph_pool *pool = ph_pool(space, tag);
    ph_space_set_tags(space, from, to, tag);
    if (ph_tag(space, from - 1) == tag) {
        from = ph_run_first(space, from - 1);
        unlink_extent(space, pool, from);
    }
    if (ph_tag(space, to) == tag)
        to = unlink_extent(space, pool, to);
    link_extent(space, pool, from, to);
    return from;
}

static void set_lazy(struct ph_space *space, size_t from, size_t to, bool is_lazy) {
    for (size_t start = ph_round_down(from, PH_WORD_BITS); start < to; start += PH_WORD_BITS) {
        uint64_t *word = &space->lazy[start / PH_WORD_BITS];
        const uint64_t changed =
            ph_bits_between(ph_excess(from, start), to - start) & (is_lazy ? ~*word : *word);
        if (!changed)
            continue;
        *word ^= changed;
        ph_add_locked(&space->lazy_slices,
                      is_lazy ? ph_count_bits(changed) : -ph_count_bits(changed));
    }
}

void ph_extent_mark_lazy(struct ph_space *space, ph_slice from, ph_slice to) {
    PH_ASSERT(ph_tag(space, from) == PH_TAG_RESIDENT && ph_tag(space, to - 1) == PH_TAG_RESIDENT);
    set_lazy(space, from, to, true);
}

/* Returns the start of the slices below `end` that are all lazy, or all dirty; at least `floor`. */
static ph_slice start_of_like(const struct ph_space *space, ph_slice floor, size_t end,
                              bool is_lazy) {
    while (end > floor) {
        const size_t start = ph_round_down(end - 1, PH_WORD_BITS);
        const uint64_t word = space->lazy[start / PH_WORD_BITS];
        const uint64_t unlike = (is_lazy ? ~word : word) & ph_bits_below(end - start);
        if (unlike)
            return (ph_slice)ph_max(floor, start + ph_log2(unlike) + 1);
        end = start;
    }
    return floor;
}

ph_slice ph_extent_oldest_dirty(struct ph_space *space, ph_slice *from, ph_slice *to) {
    ph_assert_held(&space->lock);
    for (ph_slice extent; (extent = space->oldest_dirty);) {
        *to = start_of_like(space, extent, ph_extent_end(space, extent), true);
        *from = start_of_like(space, extent, *to, false);
        if (*from < *to)
            return extent;
        space->oldest_dirty = ph_link(space, extent, PH_BY_AGE)->next;
    }
    return 0;
}

void ph_extent_carve(struct ph_space *space, ph_slice extent, ph_slice from, ph_slice to) {
    ph_assert_held(&space->lock);
    struct ph_pool *pool = ph_pool(space, ph_tag(space, extent));
    const ph_slice end = unlink_extent(space, pool, extent);
    PH_ASSERT(extent <= from && from < to && to <= end);
    if (ph_load(&space->lazy_slices))
        set_lazy(space, from, to, false);
    if (extent < from)
        link_extent(space, pool, extent, from);
    if (to < end)
        link_extent(space, pool, to, end);
}

static ph_slice find_in_bin(const struct ph_space *space, struct ph_list bin,
                            struct ph_shape shape) {
    ph_slice extent = bin.last;
    for (int tries = 0; extent && tries < TRIES_PER_BIN; tries++) {
        if (ph_shape_start(space, shape, extent) + shape.length <= ph_extent_end(space, extent))
            return extent;
        extent = ph_link(space, extent, PH_BY_SIZE)->previous;
    }
    return 0;
}

ph_slice ph_extent_find(struct ph_space *space, size_t tag, struct ph_shape shape) {
    ph_assert_held(&space->lock);
    const struct ph_pool *pool = ph_pool(space, tag);
    const size_t min_bin = bin_of(shape.length);
    for (size_t word = min_bin / PH_WORD_BITS; word < PH_POOL_BINS / PH_WORD_BITS; word++) {
        const size_t first = word * PH_WORD_BITS;
        PH_FOR_EACH_BIT (bit, pool->filled_bins[word] & ~ph_bits_below(ph_excess(min_bin, first))) {
            const ph_slice extent = find_in_bin(space, pool->bins[first + bit], shape);
            if (extent)
                return extent;
        }
    }
    return 0;
}

ph_slice ph_extent_longest(struct ph_space *space, size_t tag) {
    const struct ph_pool *pool = ph_pool(space, tag);
    for (size_t word = PH_POOL_BINS / PH_WORD_BITS; word-- > 0;)
        if (pool->filled_bins[word])
            return pool->bins[word * PH_WORD_BITS + ph_log2(pool->filled_bins[word])].last;
    return 0;
}

/* Searches the slices of one bottom entry of the index, and lowers the entry if nothing fits. */
static ph_slice lowest_in_bottom_entry(struct ph_space *space, size_t entry, ph_slice length) {
    const uint8_t *tags = ph_tags(space);
    const size_t end = (entry + 1) * PH_INDEX_FAN_OUT;
    for (size_t slice = ph_max(entry * PH_INDEX_FAN_OUT, 1); slice < end; slice++) {
        const bool is_mapped_and_free =
            tags[slice] == PH_TAG_RESIDENT || tags[slice] == PH_TAG_RELEASED;
        if (is_mapped_and_free && tags[slice - 1] != tags[slice] &&
            ph_run_length(space, (ph_slice)slice) >= length)
            return (ph_slice)slice;
    }
    space->index.bottom[entry] = (uint8_t)(length - 1);
    return 0;
}

ph_slice ph_extent_lowest(struct ph_space *space, ph_slice length) {
    ph_assert_held(&space->lock);
    PH_ASSERT(0 < length && length <= UINT8_MAX);
    const size_t entries = ph_slice_count(space) / PH_INDEX_FAN_OUT;
    const struct ph_extent_index index = space->index;
    for (size_t top = 0; top * PH_INDEX_FAN_OUT < entries; top++) {
        if (index.top[top] < length)
            continue;
        const size_t end = ph_min((top + 1) * PH_INDEX_FAN_OUT, entries);
        for (size_t entry = top * PH_INDEX_FAN_OUT; entry < end; entry++) {
            const ph_slice extent =
                index.bottom[entry] < length ? 0 : lowest_in_bottom_entry(space, entry, length);
            if (extent)
                return extent;
        }
        index.top[top] = (uint8_t)(length - 1);
    }
    return 0;
}
