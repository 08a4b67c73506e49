#include "lib/mark/dirty_set.h"

#include "lib/heap/thread/route.h"
#include "lib/mark/ranges.h"
#include "lib/mark/slice_ranges.h"
#include "lib/mark/workers.h"
#include "lib/os/core/memory.h"
#include "lib/os/process/marker_process.h"

enum {
    /* Most dirty ranges lie in one block, or in none that is long. */
    SPARE_REGIONS = 4096,
    /* Cleaning this many takes up to 150 microseconds. */
    MAX_SLICES_TO_TAKE = 256,
    /* Over a cycle, a gap of this many costs as much as another system call in each round. */
    LONGEST_GAP = 8,
    RANGES_PER_BREATH = 256,
    /* A pointer may lie across the border of a page. */
    OVERLAP = sizeof(void *),
};

/* Reading less than this takes a few dozen microseconds. */
#define MIN_BYTES_TO_TRACK (256 * PH_KIB)

bool ph_dirty_set_reserve(struct ph_dirty_set *dirty_set) {
    const size_t count = 2 * ph_ranges_count(&dirty_set->heap) + SPARE_REGIONS;
    return ph_metadata_reserve(&dirty_set->scan_ranges.area,
                               dirty_set->scan_ranges.length +
                                   count * sizeof(struct ph_scan_range));
}

static bool add_region(struct ph_dirty_set *dirty_set, struct ph_range range,
                       enum ph_access access) {
    const struct ph_scan_range region = {range.from, range.to, access};
    return ph_buffer_append(&dirty_set->scan_ranges, &region, sizeof region);
}

static struct ph_range overlapping(struct ph_range range, struct ph_range within) {
    return (struct ph_range){ph_max(range.from - OVERLAP, within.from),
                             ph_min(range.to + OVERLAP, within.to)};
}

/* A page that two roots have parts of can be tracked for neither. */
static struct ph_range inner_pages(struct ph_range range) {
    const size_t page = ph_page_size();
    const uintptr_t from = ph_min(ph_round_up(range.from, page), range.to);
    return (struct ph_range){from, ph_max(ph_round_down(range.to, page), from)};
}

struct search {
    struct ph_dirty_set *dirty_set;
    struct ph_range within;            /* for a root */
    const struct ph_mark_table *table; /* this and the rest are for the heap */
    size_t most_bytes;
    bool cleans;
};

static enum ph_scan_state state_of(const struct ph_mark_table *table, size_t slice) {
    return atomic_load_explicit(ph_scan_state(table, slice), memory_order_relaxed);
}

static bool add_heap_pages(void *context, struct ph_range range, bool resident) {
    (void)resident;
    const struct search *search = context;
    struct ph_dirty_set *dirty_set = search->dirty_set;
    const size_t before = dirty_set->bytes;
    for (uintptr_t from = range.from, to; from < range.to; from = to) {
        to = ph_min(ph_round_down(from, PH_SLICE_SIZE) + PH_SLICE_SIZE, range.to);
        const size_t slice = ph_slice_of(search->table->space, (const void *)from);
        dirty_set->bytes += state_of(search->table, slice) ? to - from : 0;
        dirty_set->faulted_bytes +=
            ((const bool *)search->table->taken.data)[slice] ? to - from : 0;
    }
    /* A marked block may have grown into a gap since the chart was drawn. */
    return (dirty_set->bytes == before && !search->cleans) ||
           (dirty_set->bytes <= search->most_bytes && ph_ranges_add(&dirty_set->heap, range));
}

static bool add_root_pages(void *context, struct ph_range range, bool resident) {
    (void)resident;
    const struct search *search = context;
    struct ph_dirty_set *dirty_set = search->dirty_set;
    dirty_set->bytes += range.to - range.from;
    dirty_set->faulted_bytes += range.to - range.from;
    return add_region(dirty_set, overlapping(range, search->within), PH_ACCESS_PLAIN);
}

static bool ignore_pages(void *context, struct ph_range range, bool resident) {
    (void)context, (void)range, (void)resident;
    return true;
}

/* The heap. */

struct stretch {
    struct ph_slice_range slices;
    bool is_sparse;
};

/* By the chunk, or the blank end of each large block would cost two more system calls. */
static bool is_in_sparse_chunk(const struct ph_mark_table *table, size_t slice) {
    const size_t first = ph_round_down(slice, PH_CHUNK_SLICES);
    const uint8_t *states = table->states.data;
    unsigned count = 0;
    for (size_t index = 0; index < PH_CHUNK_SLICES; index++)
        count += states[first + index] == PH_SCANNED_SPARSE;
    return count > PH_CHUNK_SLICES / 4;
}

/* Moves on to the next slices that have been scanned. Gaps are only of spans, which are mostly
 * full.
 */
static bool next_stretch(const struct ph_mark_table *table, size_t longest,
                         struct stretch *stretch) {
    size_t from = stretch->slices.to;
    while (from < table->slices && !state_of(table, from))
        from++;
    if (from == table->slices)
        return false;
    *stretch = (struct stretch){{from, from + 1}, is_in_sparse_chunk(table, from)};
    const size_t end = ph_min(table->slices, ph_round_down(from, PH_CHUNK_SLICES) + longest);
    for (size_t slice = from + 1; slice < end && slice <= stretch->slices.to + LONGEST_GAP;
         slice++) {
        if (slice % PH_CHUNK_SLICES == 0 && is_in_sparse_chunk(table, slice) != stretch->is_sparse)
            break;
        if (state_of(table, slice))
            stretch->slices.to = slice + 1;
        else if (!ph_mark_entry(table, slice)->size)
            break;
    }
    return true;
}

/* After a failure all of the range counts. */
static bool take_in_heap(struct ph_dirty_set *dirty_set, const struct ph_mark_table *table,
                         struct stretch stretch, const struct ph_pagemap *pagemap, bool afresh) {
    const struct ph_slice_range slices = stretch.slices;
    const struct ph_range range = ph_addresses_of(table->space, slices);
    dirty_set->taking.slice = slices.to;
    struct search search = {
        .dirty_set = dirty_set, .table = table, .most_bytes = SIZE_MAX, .cleans = true};
    const bool is_listed = ph_pagemap_find(
        pagemap, range, stretch.is_sparse ? PH_PAGES_CLEAR_DIRTY_COPIED : PH_PAGES_CLEAR_DIRTY,
        afresh ? ignore_pages : add_heap_pages, &search);
    memset((bool *)table->taken.data + slices.from, true, slices.to - slices.from);
    return is_listed || afresh || ph_ranges_add(&dirty_set->heap, range);
}

bool ph_dirty_set_find(struct ph_dirty_set *dirty_set, const struct ph_mark_table *table,
                       const struct ph_tracker *tracker, const struct ph_pagemap *pagemap,
                       size_t most) {
    struct search search = {.dirty_set = dirty_set,
                            .table = table,
                            .most_bytes =
                                dirty_set->bytes + ph_min(most, SIZE_MAX - dirty_set->bytes)};
    for (struct stretch stretch = {0}; next_stretch(table, table->slices, &stretch);) {
        const struct ph_range range = ph_addresses_of(table->space, stretch.slices);
        if (ph_pagemap_find(pagemap, range,
                            stretch.is_sparse ? PH_PAGES_DIRTY_COPIED : PH_PAGES_DIRTY,
                            add_heap_pages, &search))
            continue;
        /* The program may have mapped something over one of its blocks. */
        if (dirty_set->bytes <= search.most_bytes)
            ph_tracker_register(tracker, range);
        if (!add_heap_pages(&search, range, true)) {
            dirty_set->heap.length = 0;
            return false;
        }
    }
    return true;
}

/* Only their dirty parts, if there is room to list those. */
static void rescan_long_blocks(struct ph_dirty_set *dirty_set, struct ph_mark_table *table,
                               const struct ph_mark_entry *entry, size_t word, uint64_t bits,
                               struct ph_range range) {
    PH_FOR_EACH_BIT (bit, bits) {
        const uintptr_t block =
            (uintptr_t)ph_mark_entry_block(table, entry, word * PH_WORD_BITS + bit);
        const struct ph_range whole = {block, block + ph_mark_entry_size(table, entry)};
        const struct ph_range part = overlapping(range, whole);
        const bool is_sparse = part.to > part.from + PH_CHUNK_SIZE;
        const bool has_room = dirty_set->scan_ranges.length + sizeof(struct ph_scan_range) <=
                              dirty_set->scan_ranges.area.size;
        if (part.from >= part.to ||
            (has_room &&
             add_region(dirty_set, part, is_sparse ? PH_ACCESS_GUARDED : PH_ACCESS_PLAIN)))
            continue;
        if (entry->size)
            ph_mark_words(&table->grey, entry)[word] |= ph_bit(bit);
        ph_mark_table_enqueue(table, ph_mark_entry_first(entry));
    }
}

/* The range lies within the run. */
static void turn_run_grey(struct ph_dirty_set *dirty_set, struct ph_mark_table *table,
                          const struct ph_mark_entry *entry, struct ph_range range) {
    const uintptr_t base = ph_base(table->space) + entry->lead;
    const size_t low = ph_mark_entry_index(entry, range.from - base);
    const size_t high = ph_mark_entry_index(entry, range.to - 1 - base);
    const uint64_t *known = ph_mark_words(&table->known, entry);
    const uint64_t *unreached = ph_mark_words(&table->unreached, entry);
    for (size_t word = low / PH_WORD_BITS; word <= high / PH_WORD_BITS; word++) {
        const size_t start = word * PH_WORD_BITS;
        const uint64_t marked =
            known[word] & ~unreached[word] &
            ph_bits_between(ph_excess(low, start), ph_min(high + 1 - start, PH_WORD_BITS));
        if (!entry->size || entry->size > PH_MIN_PROTECTED_SIZE) {
            rescan_long_blocks(dirty_set, table, entry, word, marked, range);
        } else if (marked) {
            ph_mark_words(&table->grey, entry)[word] |= marked;
            ph_mark_table_enqueue(table, ph_mark_entry_first(entry));
        }
    }
}

void ph_dirty_set_turn_grey(struct ph_dirty_set *dirty_set, struct ph_mark_table *table,
                            void (*breathe)(void)) {
    const struct ph_space *space = table->space;
    size_t steps = 0;
    for (size_t index = 0; index < ph_ranges_count(&dirty_set->heap); index++) {
        const struct ph_range range = ph_ranges_of(&dirty_set->heap)[index];
        for (uintptr_t from = range.from, to; from < range.to; from = to) {
            size_t slice = ph_slice_of(space, (const void *)from);
            const struct ph_mark_entry *entry = ph_mark_entry(table, slice);
            do
                to = ph_min((uintptr_t)ph_slice_address(space, ++slice), range.to);
            while (to < range.to && ph_mark_entry(table, slice)->word == entry->word);
            if (entry->scanned)
                turn_run_grey(dirty_set, table, entry, (struct ph_range){from, to});
            if (breathe && ++steps % RANGES_PER_BREATH == 0)
                breathe();
        }
    }
    dirty_set->heap.length = 0;
}

/* The roots. */

static bool take_in_root(struct ph_dirty_set *dirty_set, const struct ph_pagemap *pagemap,
                         bool afresh) {
    struct ph_dirty_cursor *taking = &dirty_set->taking;
    const struct ph_range root = ph_ranges_of(&dirty_set->tracked)[taking->root];
    struct ph_range piece = inner_pages(root);
    piece.from = ph_max(piece.from, taking->address);
    /* Stepping through a vast reservation would take for ever. */
    piece.from = ph_pagemap_count_copied(pagemap, piece, 1).first;
    taking->address = piece.from + ph_slice_bytes(MAX_SLICES_TO_TAKE);
    if (taking->address < piece.to)
        piece.to = taking->address;
    else
        *taking = (struct ph_dirty_cursor){taking->slice, taking->root + 1, 0};
    return ph_pagemap_find(pagemap, piece, PH_PAGES_CLEAR_DIRTY_COPIED,
                           afresh ? ignore_pages : add_root_pages,
                           &(struct search){.dirty_set = dirty_set, .within = root}) ||
           afresh || add_region(dirty_set, overlapping(piece, root), PH_ACCESS_FILE);
}

enum ph_clear_result ph_dirty_set_test_and_clear(struct ph_dirty_set *dirty_set,
                                                 const struct ph_mark_table *table,
                                                 const struct ph_pagemap *pagemap, bool afresh) {
    struct stretch stretch = {.slices.to = dirty_set->taking.slice};
    if (next_stretch(table, MAX_SLICES_TO_TAKE, &stretch))
        return take_in_heap(dirty_set, table, stretch, pagemap, afresh) ? PH_CLEARED_SOME
                                                                        : PH_CLEAR_NO_MEMORY;
    dirty_set->taking.slice = table->slices;
    if (dirty_set->taking.root == ph_ranges_count(&dirty_set->tracked))
        return PH_CLEARED_ALL;
    return take_in_root(dirty_set, pagemap, afresh) ? PH_CLEARED_SOME : PH_CLEAR_NO_MEMORY;
}

bool ph_dirty_set_list_roots(struct ph_dirty_set *dirty_set, bool afresh) {
    bool fits = true;
    for (size_t index = 0; afresh && index < ph_ranges_count(&dirty_set->tracked); index++)
        fits &= add_region(dirty_set, ph_ranges_of(&dirty_set->tracked)[index], PH_ACCESS_FILE);
    const struct ph_scan_range *untracked = dirty_set->untracked.area.data;
    for (size_t left = dirty_set->untracked.length / sizeof *untracked; left--; untracked++)
        if (untracked->access == PH_ACCESS_PRIVATE || untracked->access == PH_ACCESS_FILE)
            fits &= add_region(dirty_set, (struct ph_range){untracked->from, untracked->to},
                               PH_ACCESS_FILE);
    return fits;
}

struct sorter {
    struct ph_dirty_set *dirty_set;
    const struct ph_tracker *tracker;
    const struct ph_pagemap *pagemap;
};

/* What was not tracked before may be clean, and has not been read. */
static bool add_gaps(struct ph_dirty_set *dirty_set, struct ph_range part, struct ph_range region) {
    for (struct ph_range gap = {.to = part.from}; gap.to < part.to;) {
        gap = ph_ranges_first_gap(&dirty_set->last_tracked, (struct ph_range){gap.to, part.to});
        if (gap.from < gap.to && !add_region(dirty_set, overlapping(gap, region), PH_ACCESS_FILE))
            return false;
    }
    return true;
}

static bool add_loose(struct ph_dirty_set *dirty_set, struct ph_range part,
                      struct ph_scan_range whole) {
    const struct ph_range edged = overlapping(part, (struct ph_range){whole.from, whole.to});
    const struct ph_scan_range untracked = {edged.from, edged.to, whole.access};
    /* The edge of a neighbour is read with the part beside it. */
    return part.to - part.from < OVERLAP ||
           ph_buffer_append(&dirty_set->untracked, &untracked, sizeof untracked);
}

/* They are what one mapping has of a region. Covering less than the mapping would split it. */
static bool sort_pages(const struct sorter *sorter, const struct ph_mapping *mapping,
                       struct ph_range pages, struct ph_scan_range whole) {
    struct ph_dirty_set *dirty_set = sorter->dirty_set;
    const struct ph_range region = {whole.from, whole.to}, edged = overlapping(pages, region);
    /* A persistent heap's dirty bits are for its commits. */
    if (ph_secondary_space_at((const void *)pages.from))
        return add_loose(dirty_set, pages, whole);
    const struct ph_range gap = ph_ranges_first_gap(&dirty_set->last_tracked, pages);
    if (gap.to - gap.from + 2 * (size_t)OVERLAP < pages.to - pages.from &&
        ph_pagemap_find(sorter->pagemap, pages, PH_PAGES_DIRTY_COPIED, add_root_pages,
                        &(struct search){.dirty_set = dirty_set, .within = region}))
        return add_gaps(dirty_set, edged, region) && ph_ranges_add(&dirty_set->tracked, edged);

    if (pages.to - pages.from >= MIN_BYTES_TO_TRACK && mapping->kind <= PH_MAPPING_FILE) {
        const size_t bytes =
            ph_pagemap_count_copied(sorter->pagemap, pages, MIN_BYTES_TO_TRACK).bytes;
        if (!bytes)
            return true;
        if (bytes >= MIN_BYTES_TO_TRACK && ph_tracker_register(sorter->tracker, mapping->range))
            return add_region(dirty_set, edged, PH_ACCESS_FILE) &&
                   ph_ranges_add(&dirty_set->tracked, edged);
    }
    return add_loose(dirty_set, pages, whole);
}

static bool sort_region(const struct sorter *sorter, const struct ph_roots *roots,
                        struct ph_scan_range region) {
    struct ph_dirty_set *dirty_set = sorter->dirty_set;
    if (region.access == PH_ACCESS_PLAIN && ph_roots_cover(roots, region))
        return true;
    if ((region.access != PH_ACCESS_PRIVATE && region.access != PH_ACCESS_FILE) ||
        region.to - region.from < MIN_BYTES_TO_TRACK)
        return ph_buffer_append(&dirty_set->untracked, &region, sizeof region);
    for (uintptr_t from = region.from, to; from < region.to; from = to) {
        const struct ph_mapping *mapping = ph_roots_mapping_at(roots, from);
        to = ph_min(mapping->range.to, region.to);
        const struct ph_range pages = inner_pages((struct ph_range){from, to});
        if (!add_loose(dirty_set, (struct ph_range){from, pages.from}, region) ||
            !sort_pages(sorter, mapping, pages, region) ||
            !add_loose(dirty_set, (struct ph_range){pages.to, to}, region))
            return false;
    }
    return true;
}

bool ph_dirty_set_partition_roots(struct ph_dirty_set *dirty_set, const struct ph_roots *roots,
                                  const struct ph_tracker *tracker,
                                  const struct ph_pagemap *pagemap) {
    dirty_set->last_tracked.length = 0;
    if (!ph_buffer_append(&dirty_set->last_tracked, dirty_set->tracked.area.data,
                          dirty_set->tracked.length))
        return false;
    dirty_set->tracked.length = dirty_set->untracked.length = 0;
    const struct ph_scan_range *scan_ranges = roots->scan_ranges.area.data;
    for (size_t index = 0; index < roots->scan_ranges.length / sizeof *scan_ranges; index++)
        if (!sort_region(&(struct sorter){dirty_set, tracker, pagemap}, roots, scan_ranges[index]))
            return false;
    ph_ranges_normalize(&dirty_set->tracked);
    return true;
}
