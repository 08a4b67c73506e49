#include "lib/mark/dirty_set.h"

#include "lib/heap/thread/route.h"
#include "lib/mark/workers.h"
#include "lib/os/core/memory.h"

enum {
    /* Most dirty ranges touch at most two long blocks. This is room for those that touch more. */
    EXTRA_SCAN_RANGES = 4096,
    /* Clearing this many slices takes up to 150 microseconds. */
    MAX_SLICES_TO_CLEAR = 256,
    /* Querying this many needless slices costs as much as another system call in each round. */
    MAX_GAP = 8,
    /* Turning this many ranges grey takes a few dozen microseconds. */
    RANGES_PER_YIELD = 256,
    /* A fault costs about six times as much as protecting and unprotecting a page in bulk. */
    MIN_FAULTED_BYTES_TO_BE_BUSY = PH_SLICE_SIZE / 6,
    /* Finding out that a slice is still busy then adds a fifth at most to what it costs. */
    BUSY_CYCLES = 32,
    /* A pointer may lie across the border of a page. */
    OVERLAP = sizeof(void *),
};

/* A root with less than this in it is read in a few dozen microseconds. */
#define MIN_BYTES_TO_TRACK (256 * PH_KIB)

void ph_dirty_set_reset(struct ph_dirty_set *set, struct ph_mark_table *table,
                        const struct ph_write_tracker *tracker, const struct ph_pagemap *pagemap) {
    set->table = table;
    set->tracker = tracker;
    set->pagemap = pagemap;
    ph_vector_clear(&set->heap);
    ph_vector_clear(&set->scan_ranges);
    set->bytes = set->faulted_bytes = 0;
    set->cursor = (struct ph_dirty_cursor){0};
}

bool ph_dirty_set_reserve(struct ph_dirty_set *set) {
    const size_t more = 2 * ph_vector_count(&set->heap) + EXTRA_SCAN_RANGES;
    return ph_vector_reserve(&set->scan_ranges, ph_vector_count(&set->scan_ranges) + more);
}

static bool add_scan_range(struct ph_dirty_set *set, struct ph_range range, enum ph_access access) {
    return ph_vector_push(&set->scan_ranges, {range.from, range.to, access});
}

/* Widens a range by the pointers that may straddle its ends, but not beyond `within`. */
static struct ph_range widen(struct ph_range range, struct ph_range within) {
    return (struct ph_range){ph_max(range.from - OVERLAP, within.from),
                             ph_min(range.to + OVERLAP, within.to)};
}

/* Returns the whole pages of a range. A page that two roots share can be tracked for neither. */
static struct ph_range inner_pages(struct ph_range range) {
    const size_t page = ph_page_size();
    const uintptr_t from = ph_min(ph_round_up(range.from, page), range.to);
    return (struct ph_range){from, ph_max(ph_round_down(range.to, page), from)};
}

struct search {
    struct ph_dirty_set *set;
    struct ph_range within;      /* the root that is being searched */
    size_t max_bytes;            /* a search of the heap stops when the set has more */
    bool clears;                 /* a search of the heap clears the dirty bits */
    size_t slice, faulted_bytes; /* the last slice that it has come to, and the faults there */
};

static enum ph_track_mode track_mode_of(const struct ph_mark_table *table, size_t slice) {
    return atomic_load_explicit(ph_track_mode(table, slice), memory_order_relaxed);
}

static void count_faults(struct search *search, size_t slice, size_t bytes) {
    struct ph_protection *protection = ph_protection_of(search->set->table, slice);
    if (!protection->is_on)
        return;
    search->set->faulted_bytes += bytes;
    search->faulted_bytes = bytes + (slice == search->slice ? search->faulted_bytes : 0);
    search->slice = slice;
    if (search->faulted_bytes >= MIN_FAULTED_BYTES_TO_BE_BUSY)
        protection->busy_cycles = BUSY_CYCLES;
}

/* Counts the faults on some dirty pages, and returns how many of their bytes are tracked. */
static size_t count_heap_pages(struct search *search, struct ph_range range) {
    const struct ph_mark_table *table = search->set->table;
    size_t tracked = 0;
    for (uintptr_t from = range.from, to; from < range.to; from = to) {
        to = ph_min(ph_round_down(from, PH_SLICE_SIZE) + PH_SLICE_SIZE, range.to);
        const size_t slice = ph_slice_of(table->space, (const void *)from);
        tracked += track_mode_of(table, slice) ? to - from : 0;
        count_faults(search, slice, to - from);
    }
    return tracked;
}

static bool skip_heap_pages(void *search, struct ph_range range, bool resident) {
    (void)resident;
    count_heap_pages(search, range);
    return true;
}

static bool add_heap_pages(void *context, struct ph_range range, bool resident) {
    (void)resident;
    struct search *search = context;
    struct ph_dirty_set *set = search->set;
    const size_t before = set->bytes;
    set->bytes += count_heap_pages(search, range);
    /* A cleared page is listed even if untracked: a marked block may have grown into it. */
    return (set->bytes == before && !search->clears) ||
           (set->bytes <= search->max_bytes && ph_ranges_add(&set->heap, range));
}

static bool add_root_pages(void *context, struct ph_range range, bool resident) {
    (void)resident;
    const struct search *search = context;
    struct ph_dirty_set *set = search->set;
    set->bytes += range.to - range.from;
    set->faulted_bytes += range.to - range.from;
    return add_scan_range(set, widen(range, search->within), PH_ACCESS_PLAIN);
}

/* The heap. */

/* The slices that one system call asks about. Sparse ones need a slower kind of query. */
struct query {
    struct ph_slice_range slices;
    bool is_sparse;
};

/* Judges by whole chunks, or the blank end of each large block would cost two system calls. */
static bool is_in_sparse_chunk(const struct ph_mark_table *table, size_t slice) {
    const size_t first = ph_round_down(slice, PH_CHUNK_SLICES);
    const uint8_t *modes = table->track_modes.data;
    unsigned count = 0;
    for (size_t index = 0; index < PH_CHUNK_SLICES; index++)
        count += modes[first + index] == PH_TRACK_SPARSE;
    if (count <= PH_CHUNK_SLICES / 4)
        return false;
    /* A dirty page that has since been merged is no copy, so the query for copies would miss it. */
    for (size_t index = first; index < first + PH_CHUNK_SLICES; index++)
        if (ph_merged_quarters(table->space, index))
            return false;
    return true;
}

/* Advances to the next tracked slices. It bridges gaps only in spans, which are mostly resident. */
static bool next_query(const struct ph_mark_table *table, size_t max_slices, struct query *query) {
    size_t from = query->slices.to;
    while (from < table->slices && !track_mode_of(table, from))
        from++;
    if (from == table->slices)
        return false;
    *query = (struct query){{from, from + 1}, is_in_sparse_chunk(table, from)};
    const size_t end = ph_min(table->slices, ph_round_down(from, PH_CHUNK_SLICES) + max_slices);
    for (size_t slice = from + 1; slice < end && slice <= query->slices.to + MAX_GAP; slice++) {
        if (slice % PH_CHUNK_SLICES == 0 && is_in_sparse_chunk(table, slice) != query->is_sparse)
            break;
        if (track_mode_of(table, slice))
            query->slices.to = slice + 1;
        else if (!ph_mark_entry(table, slice)->size)
            break;
    }
    return true;
}

/* If the query fails, all of its pages count as dirty. */
static bool clear_in_heap(struct ph_dirty_set *set, struct query query, bool is_initial) {
    const struct ph_slice_range slices = query.slices;
    const struct ph_range range = ph_addresses_of(set->table->space, slices);
    set->cursor.slice = slices.to;
    struct search search = {.set = set, .max_bytes = SIZE_MAX, .clears = true};
    const bool is_listed = ph_pagemap_write_protect(
        set->pagemap, range, query.is_sparse ? PH_PAGES_DIRTY_COPIED : PH_PAGES_DIRTY,
        is_initial ? skip_heap_pages : add_heap_pages, &search);
    for (size_t slice = slices.from; slice < slices.to; slice++)
        ph_protection_of(set->table, slice)->is_on = true;
    return is_listed || is_initial || ph_ranges_add(&set->heap, range);
}

bool ph_dirty_set_find(struct ph_dirty_set *set, size_t max_bytes) {
    struct search search = {.set = set,
                            .max_bytes = set->bytes + ph_min(max_bytes, SIZE_MAX - set->bytes)};
    for (struct query query = {0}; next_query(set->table, set->table->slices, &query);) {
        const struct ph_range range = ph_addresses_of(set->table->space, query.slices);
        if (ph_pagemap_find(set->pagemap, range,
                            query.is_sparse ? PH_PAGES_DIRTY_COPIED : PH_PAGES_DIRTY,
                            add_heap_pages, &search))
            continue;
        /* The program may have mapped something over one of its blocks. */
        if (set->bytes <= search.max_bytes)
            ph_write_tracker_register(set->tracker, range);
        if (!add_heap_pages(&search, range, true)) {
            ph_vector_clear(&set->heap);
            return false;
        }
    }
    return true;
}

/* Lists only the dirty parts of long blocks, or turns the blocks grey if the list is full. */
static void rescan_long_blocks(struct ph_dirty_set *set, struct ph_mark_table *table,
                               const struct ph_mark_entry *entry, size_t word, uint64_t bits,
                               struct ph_range range) {
    PH_FOR_EACH_BIT (bit, bits) {
        const uintptr_t block =
            (uintptr_t)ph_mark_entry_block(table, entry, word * PH_WORD_BITS + bit);
        const struct ph_range whole = {block, block + ph_mark_entry_size(table, entry)};
        const struct ph_range part = widen(range, whole);
        const bool is_sparse = part.to > part.from + PH_CHUNK_SIZE;
        const struct ph_buffer *list = &set->scan_ranges.bytes;
        const bool has_room = list->length + sizeof(struct ph_scan_range) <= list->mapping.size;
        if (part.from >= part.to ||
            (has_room &&
             add_scan_range(set, part, is_sparse ? PH_ACCESS_GUARDED : PH_ACCESS_PLAIN)))
            continue;
        if (entry->size)
            ph_mark_words(&table->grey, entry)[word] |= ph_bit(bit);
        ph_mark_table_enqueue(table, ph_mark_entry_first(entry));
    }
}

/* Turns grey the marked blocks that overlap a range within one run. */
static void turn_run_grey(struct ph_dirty_set *set, struct ph_mark_table *table,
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
        if (!entry->size || entry->size > PH_MIN_MPROTECT_SIZE) {
            rescan_long_blocks(set, table, entry, word, marked, range);
        } else if (marked) {
            ph_mark_words(&table->grey, entry)[word] |= marked;
            ph_mark_table_enqueue(table, ph_mark_entry_first(entry));
        }
    }
}

void ph_dirty_set_turn_grey(struct ph_dirty_set *set, void (*yield)(void)) {
    struct ph_mark_table *table = set->table;
    const struct ph_space *space = table->space;
    size_t steps = 0;
    PH_FOR_EACH_ITEM (range, &set->heap) {
        for (uintptr_t from = range->from, to; from < range->to; from = to) {
            size_t slice = ph_slice_of(space, (const void *)from);
            const struct ph_mark_entry *entry = ph_mark_entry(table, slice);
            do
                to = ph_min((uintptr_t)ph_slice_address(space, ++slice), range->to);
            while (to < range->to && ph_mark_entry(table, slice)->word == entry->word);
            if (entry->has_pointers)
                turn_run_grey(set, table, entry, (struct ph_range){from, to});
            if (yield && ++steps % RANGES_PER_YIELD == 0)
                yield();
        }
    }
    ph_vector_clear(&set->heap);
}

/* The roots. */

static bool clear_in_root(struct ph_dirty_set *set, bool is_initial) {
    struct ph_dirty_cursor *cursor = &set->cursor;
    const struct ph_range root = set->tracked.items[cursor->root];
    struct ph_range piece = inner_pages(root);
    piece.from = ph_max(piece.from, cursor->address);
    /* Skips to the first written page, since stepping through a vast reservation takes too long. */
    piece.from = ph_pagemap_count_copied(set->pagemap, piece, 1).first;
    cursor->address = piece.from + ph_slice_bytes(MAX_SLICES_TO_CLEAR);
    if (cursor->address < piece.to)
        piece.to = cursor->address;
    else
        *cursor = (struct ph_dirty_cursor){cursor->slice, cursor->root + 1, 0};
    return ph_pagemap_write_protect(set->pagemap, piece, PH_PAGES_DIRTY_COPIED,
                                    is_initial ? NULL : add_root_pages,
                                    &(struct search){.set = set, .within = root}) ||
           is_initial || add_scan_range(set, widen(piece, root), PH_ACCESS_FILE);
}

enum ph_clear_result ph_dirty_set_test_and_clear(struct ph_dirty_set *set, bool is_initial) {
    struct query query = {.slices.to = set->cursor.slice};
    if (next_query(set->table, MAX_SLICES_TO_CLEAR, &query))
        return clear_in_heap(set, query, is_initial) ? PH_CLEARED_SOME : PH_CLEAR_NO_MEMORY;
    set->cursor.slice = set->table->slices;
    if (set->cursor.root < ph_vector_count(&set->tracked))
        return clear_in_root(set, is_initial) ? PH_CLEARED_SOME : PH_CLEAR_NO_MEMORY;
    set->cursor = (struct ph_dirty_cursor){0};
    return PH_CLEARED_ALL;
}

bool ph_dirty_set_list_roots(struct ph_dirty_set *set, bool is_initial) {
    bool fits = true;
    for (size_t index = 0; is_initial && index < ph_vector_count(&set->tracked); index++)
        fits &= add_scan_range(set, set->tracked.items[index], PH_ACCESS_FILE);
    /* These are the last pause's. One within the heap may have been freed and reused since. */
    PH_FOR_EACH_ITEM (root, &set->untracked)
        if (root->access <= PH_ACCESS_FILE &&
            !ph_is_mapped(ph_tag_at(set->table->space, (const void *)root->from)))
            fits &= add_scan_range(set, (struct ph_range){root->from, root->to}, PH_ACCESS_FILE);
    return fits;
}

/* Lists the parts that were not tracked before: they may be clean, but have never been read. */
static bool add_gaps(struct ph_dirty_set *set, struct ph_range part, struct ph_range root) {
    for (struct ph_range gap = {.to = part.from}; gap.to < part.to;) {
        gap = ph_ranges_first_gap(&set->last_tracked, (struct ph_range){gap.to, part.to});
        if (gap.from < gap.to && !add_scan_range(set, widen(gap, root), PH_ACCESS_FILE))
            return false;
    }
    return true;
}

static bool add_untracked(struct ph_dirty_set *set, struct ph_range part,
                          struct ph_scan_range whole) {
    const struct ph_range widened = widen(part, (struct ph_range){whole.from, whole.to});
    /* A shorter part is read with its widened neighbour. */
    return part.to - part.from < OVERLAP ||
           ph_vector_push(&set->untracked, {widened.from, widened.to, whole.access});
}

/*
 * Decides whether to track a root's pages in one mapping. It registers all of the mapping, since
 * the kernel would otherwise split it.
 */
static bool partition_pages(struct ph_dirty_set *set, const struct ph_mapping *mapping,
                            struct ph_range pages, struct ph_scan_range whole) {
    const struct ph_range root = {whole.from, whole.to}, widened = widen(pages, root);
    /* A dirty bit can be cleared only once, and a persistent heap needs its own for commits. */
    if (ph_secondary_space_at((const void *)pages.from))
        return add_untracked(set, pages, whole);
    const struct ph_range gap = ph_ranges_first_gap(&set->last_tracked, pages);
    if (gap.to - gap.from + 2 * (size_t)OVERLAP < pages.to - pages.from &&
        ph_pagemap_find(set->pagemap, pages, PH_PAGES_DIRTY_COPIED, add_root_pages,
                        &(struct search){.set = set, .within = root}))
        return add_gaps(set, widened, root) && ph_ranges_add(&set->tracked, widened);

    if (pages.to - pages.from >= MIN_BYTES_TO_TRACK && mapping->kind <= PH_MAPPING_REGULAR_FILE) {
        const size_t bytes = ph_pagemap_count_copied(set->pagemap, pages, MIN_BYTES_TO_TRACK).bytes;
        if (!bytes)
            return true;
        if (bytes >= MIN_BYTES_TO_TRACK && ph_write_tracker_register(set->tracker, mapping->range))
            return add_scan_range(set, widened, PH_ACCESS_FILE) &&
                   ph_ranges_add(&set->tracked, widened);
    }
    return add_untracked(set, pages, whole);
}

static bool partition_root(struct ph_dirty_set *set, const struct ph_roots *roots,
                           struct ph_scan_range root) {
    if ((root.access != PH_ACCESS_PRIVATE && root.access != PH_ACCESS_FILE) ||
        root.to - root.from < MIN_BYTES_TO_TRACK)
        return ph_vector_push(&set->untracked, root);
    for (uintptr_t from = root.from, to; from < root.to; from = to) {
        const struct ph_mapping *mapping = ph_roots_mapping_from(roots, from);
        to = ph_min(mapping->range.to, root.to);
        const struct ph_range pages = inner_pages((struct ph_range){from, to});
        if (!add_untracked(set, (struct ph_range){from, pages.from}, root) ||
            !partition_pages(set, mapping, pages, root) ||
            !add_untracked(set, (struct ph_range){pages.to, to}, root))
            return false;
    }
    return true;
}

bool ph_dirty_set_partition_roots(struct ph_dirty_set *set, const struct ph_roots *roots) {
    ph_vector_clear(&set->last_tracked);
    if (!ph_vector_append(&set->last_tracked, set->tracked.items, ph_vector_count(&set->tracked)))
        return false;
    ph_vector_clear(&set->tracked);
    ph_vector_clear(&set->untracked);
    PH_FOR_EACH_ITEM (root, &roots->scan_ranges)
        if (!partition_root(set, roots, *root))
            return false;
    ph_ranges_normalize(&set->tracked);
    return true;
}
