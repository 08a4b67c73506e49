#include "lib/trace/dirt.h"

#include "lib/heap/guest.h"
#include "lib/os/deputy.h"
#include "lib/os/memory.h"
#include "lib/trace/crew.h"
#include "lib/trace/ranges.h"
#include "lib/trace/slots.h"

enum {
    /* Most dirty ranges lie in one block, or in none that is long. */
    SPARE_REGIONS = 4096,
    /* Cleaning this many takes up to 150 microseconds. */
    MOST_SLOTS_TO_TAKE = 256,
    /* Over a cycle, a gap of this many costs as much as another system call in each round. */
    LONGEST_GAP = 8,
    RANGES_PER_BREATH = 256,
    /* A pointer may lie across the border of a page. */
    OVERLAP = sizeof(void *),
};

/* Reading less than this takes a few dozen microseconds. */
#define LEAST_BYTES_TO_TRACK (256 * PH_KIB)

bool ph_dirt_reserve(struct ph_dirt *dirt) {
    const size_t count = 2 * ph_ranges_count(&dirt->heap) + SPARE_REGIONS;
    return ph_area_reserve(&dirt->regions.area,
                           dirt->regions.length + count * sizeof(struct ph_region));
}

static bool add_region(struct ph_dirt *dirt, struct ph_range range, enum ph_access access) {
    const struct ph_region region = {range.from, range.to, access};
    return ph_buffer_append(&dirt->regions, &region, sizeof region);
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
    struct ph_dirt *dirt;
    struct ph_range within;       /* for a root */
    const struct ph_chart *chart; /* this and the rest are for the heap */
    size_t most_bytes;
    bool cleans;
};

static enum ph_slot_state state_of(const struct ph_chart *chart, size_t slot) {
    return atomic_load_explicit(ph_chart_state(chart, slot), memory_order_relaxed);
}

static bool add_heap_pages(void *context, struct ph_range range, bool resident) {
    (void)resident;
    const struct search *search = context;
    struct ph_dirt *dirt = search->dirt;
    const size_t before = dirt->bytes;
    for (uintptr_t from = range.from, to; from < range.to; from = to) {
        to = ph_min(ph_round_down(from, PH_SLOT_SIZE) + PH_SLOT_SIZE, range.to);
        const size_t slot = ph_slot_of(search->chart->space, (const void *)from);
        dirt->bytes += state_of(search->chart, slot) ? to - from : 0;
        dirt->faulted_bytes += ((const bool *)search->chart->taken.data)[slot] ? to - from : 0;
    }
    /* A marked block may have grown into a gap since the chart was drawn. */
    return (dirt->bytes == before && !search->cleans) ||
           (dirt->bytes <= search->most_bytes && ph_ranges_add(&dirt->heap, range));
}

static bool add_root_pages(void *context, struct ph_range range, bool resident) {
    (void)resident;
    const struct search *search = context;
    struct ph_dirt *dirt = search->dirt;
    dirt->bytes += range.to - range.from;
    dirt->faulted_bytes += range.to - range.from;
    return add_region(dirt, overlapping(range, search->within), PH_ACCESS_PLAIN);
}

static bool ignore_pages(void *context, struct ph_range range, bool resident) {
    (void)context, (void)range, (void)resident;
    return true;
}

/* The heap. */

struct stretch {
    struct ph_slots slots;
    bool is_sparse;
};

/* By the chunk, or the blank end of each large block would cost two more system calls. */
static bool is_in_sparse_chunk(const struct ph_chart *chart, size_t slot) {
    const size_t first = ph_round_down(slot, PH_CHUNK_SLOTS);
    const uint8_t *states = chart->states.data;
    unsigned count = 0;
    for (size_t index = 0; index < PH_CHUNK_SLOTS; index++)
        count += states[first + index] == PH_SLOT_SPARSE;
    return count > PH_CHUNK_SLOTS / 4;
}

/* Moves on to the next slots that have been scanned. Gaps are only of spans, which are mostly full.
 */
static bool next_stretch(const struct ph_chart *chart, size_t longest, struct stretch *stretch) {
    size_t from = stretch->slots.to;
    while (from < chart->slots && !state_of(chart, from))
        from++;
    if (from == chart->slots)
        return false;
    *stretch = (struct stretch){{from, from + 1}, is_in_sparse_chunk(chart, from)};
    const size_t end = ph_min(chart->slots, ph_round_down(from, PH_CHUNK_SLOTS) + longest);
    for (size_t slot = from + 1; slot < end && slot <= stretch->slots.to + LONGEST_GAP; slot++) {
        if (slot % PH_CHUNK_SLOTS == 0 && is_in_sparse_chunk(chart, slot) != stretch->is_sparse)
            break;
        if (state_of(chart, slot))
            stretch->slots.to = slot + 1;
        else if (!ph_chart_entry(chart, slot)->size)
            break;
    }
    return true;
}

/* After a failure all of the range counts. */
static bool take_in_heap(struct ph_dirt *dirt, const struct ph_chart *chart, struct stretch stretch,
                         const struct ph_pagemap *pagemap, bool afresh) {
    const struct ph_slots slots = stretch.slots;
    const struct ph_range range = ph_addresses_of(chart->space, slots);
    dirt->taking.slot = slots.to;
    struct search search = {.dirt = dirt, .chart = chart, .most_bytes = SIZE_MAX, .cleans = true};
    const bool is_listed = ph_pagemap_find(
        pagemap, range, stretch.is_sparse ? PH_PAGES_TAKE_DIRTY_COPIED : PH_PAGES_TAKE_DIRTY,
        afresh ? ignore_pages : add_heap_pages, &search);
    memset((bool *)chart->taken.data + slots.from, true, slots.to - slots.from);
    return is_listed || afresh || ph_ranges_add(&dirt->heap, range);
}

bool ph_dirt_find(struct ph_dirt *dirt, const struct ph_chart *chart,
                  const struct ph_tracker *tracker, const struct ph_pagemap *pagemap, size_t most) {
    struct search search = {.dirt = dirt,
                            .chart = chart,
                            .most_bytes = dirt->bytes + ph_min(most, SIZE_MAX - dirt->bytes)};
    for (struct stretch stretch = {0}; next_stretch(chart, chart->slots, &stretch);) {
        const struct ph_range range = ph_addresses_of(chart->space, stretch.slots);
        if (ph_pagemap_find(pagemap, range,
                            stretch.is_sparse ? PH_PAGES_DIRTY_COPIED : PH_PAGES_DIRTY,
                            add_heap_pages, &search))
            continue;
        /* The program may have mapped something over one of its blocks. */
        if (dirt->bytes <= search.most_bytes)
            ph_tracker_cover(tracker, range);
        if (!add_heap_pages(&search, range, true)) {
            dirt->heap.length = 0;
            return false;
        }
    }
    return true;
}

/* Only their dirty parts, if there is room to list those. */
static void rescan_long_blocks(struct ph_dirt *dirt, struct ph_chart *chart,
                               const struct ph_chart_entry *entry, size_t word, uint64_t bits,
                               struct ph_range range) {
    PH_FOR_EACH_BIT (bit, bits) {
        const uintptr_t block = (uintptr_t)ph_chart_block(chart, entry, word * PH_WORD_BITS + bit);
        const struct ph_range whole = {block, block + ph_chart_size(chart, entry)};
        const struct ph_range part = overlapping(range, whole);
        const bool is_sparse = part.to > part.from + PH_CHUNK_SIZE;
        const bool has_room =
            dirt->regions.length + sizeof(struct ph_region) <= dirt->regions.area.size;
        if (part.from >= part.to ||
            (has_room && add_region(dirt, part, is_sparse ? PH_ACCESS_GUARDED : PH_ACCESS_PLAIN)))
            continue;
        if (entry->size)
            ph_chart_words(&chart->grey, entry)[word] |= ph_bit(bit);
        ph_chart_enqueue(chart, ph_chart_first(entry));
    }
}

/* The range lies within the run. */
static void turn_run_grey(struct ph_dirt *dirt, struct ph_chart *chart,
                          const struct ph_chart_entry *entry, struct ph_range range) {
    const uintptr_t base = ph_base(chart->space) + entry->lead;
    const size_t low = ph_chart_index(entry, range.from - base);
    const size_t high = ph_chart_index(entry, range.to - 1 - base);
    const uint64_t *known = ph_chart_words(&chart->known, entry);
    const uint64_t *unreached = ph_chart_words(&chart->unreached, entry);
    for (size_t word = low / PH_WORD_BITS; word <= high / PH_WORD_BITS; word++) {
        const size_t start = word * PH_WORD_BITS;
        const uint64_t marked =
            known[word] & ~unreached[word] &
            ph_bits_between(ph_excess(low, start), ph_min(high + 1 - start, PH_WORD_BITS));
        if (!entry->size || entry->size > PH_LEAST_PROTECTED_SIZE) {
            rescan_long_blocks(dirt, chart, entry, word, marked, range);
        } else if (marked) {
            ph_chart_words(&chart->grey, entry)[word] |= marked;
            ph_chart_enqueue(chart, ph_chart_first(entry));
        }
    }
}

void ph_dirt_turn_grey(struct ph_dirt *dirt, struct ph_chart *chart, void (*breathe)(void)) {
    const struct ph_space *space = chart->space;
    size_t steps = 0;
    for (size_t index = 0; index < ph_ranges_count(&dirt->heap); index++) {
        const struct ph_range range = ph_ranges_of(&dirt->heap)[index];
        for (uintptr_t from = range.from, to; from < range.to; from = to) {
            size_t slot = ph_slot_of(space, (const void *)from);
            const struct ph_chart_entry *entry = ph_chart_entry(chart, slot);
            do
                to = ph_min((uintptr_t)ph_slot_address(space, ++slot), range.to);
            while (to < range.to && ph_chart_entry(chart, slot)->word == entry->word);
            if (entry->scanned)
                turn_run_grey(dirt, chart, entry, (struct ph_range){from, to});
            if (breathe && ++steps % RANGES_PER_BREATH == 0)
                breathe();
        }
    }
    dirt->heap.length = 0;
}

/* The roots. */

static bool take_in_root(struct ph_dirt *dirt, const struct ph_pagemap *pagemap, bool afresh) {
    struct ph_taking *taking = &dirt->taking;
    const struct ph_range root = ph_ranges_of(&dirt->tracked)[taking->root];
    struct ph_range piece = inner_pages(root);
    piece.from = ph_max(piece.from, taking->address);
    /* Stepping through a vast reservation would take for ever. */
    piece.from = ph_pagemap_tally(pagemap, piece, 1).first;
    taking->address = piece.from + ph_slot_bytes(MOST_SLOTS_TO_TAKE);
    if (taking->address < piece.to)
        piece.to = taking->address;
    else
        *taking = (struct ph_taking){taking->slot, taking->root + 1, 0};
    return ph_pagemap_find(pagemap, piece, PH_PAGES_TAKE_DIRTY_COPIED,
                           afresh ? ignore_pages : add_root_pages,
                           &(struct search){.dirt = dirt, .within = root}) ||
           afresh || add_region(dirt, overlapping(piece, root), PH_ACCESS_FILE);
}

enum ph_taken ph_dirt_take(struct ph_dirt *dirt, const struct ph_chart *chart,
                           const struct ph_pagemap *pagemap, bool afresh) {
    struct stretch stretch = {.slots.to = dirt->taking.slot};
    if (next_stretch(chart, MOST_SLOTS_TO_TAKE, &stretch))
        return take_in_heap(dirt, chart, stretch, pagemap, afresh) ? PH_TAKEN_SOME
                                                                   : PH_TAKEN_NO_MEMORY;
    dirt->taking.slot = chart->slots;
    if (dirt->taking.root == ph_ranges_count(&dirt->tracked))
        return PH_TAKEN_ALL;
    return take_in_root(dirt, pagemap, afresh) ? PH_TAKEN_SOME : PH_TAKEN_NO_MEMORY;
}

bool ph_dirt_list_roots(struct ph_dirt *dirt, bool afresh) {
    bool fits = true;
    for (size_t index = 0; afresh && index < ph_ranges_count(&dirt->tracked); index++)
        fits &= add_region(dirt, ph_ranges_of(&dirt->tracked)[index], PH_ACCESS_FILE);
    const struct ph_region *loose = dirt->loose.area.data;
    for (size_t left = dirt->loose.length / sizeof *loose; left--; loose++)
        if (loose->access == PH_ACCESS_PRIVATE || loose->access == PH_ACCESS_FILE)
            fits &= add_region(dirt, (struct ph_range){loose->from, loose->to}, PH_ACCESS_FILE);
    return fits;
}

struct sorter {
    struct ph_dirt *dirt;
    const struct ph_tracker *tracker;
    const struct ph_pagemap *pagemap;
};

/* What was not tracked before may be clean, and has not been read. */
static bool add_gaps(struct ph_dirt *dirt, struct ph_range part, struct ph_range region) {
    for (struct ph_range gap = {.to = part.from}; gap.to < part.to;) {
        gap = ph_ranges_first_gap(&dirt->last_tracked, (struct ph_range){gap.to, part.to});
        if (gap.from < gap.to && !add_region(dirt, overlapping(gap, region), PH_ACCESS_FILE))
            return false;
    }
    return true;
}

static bool add_loose(struct ph_dirt *dirt, struct ph_range part, struct ph_region whole) {
    const struct ph_range edged = overlapping(part, (struct ph_range){whole.from, whole.to});
    const struct ph_region loose = {edged.from, edged.to, whole.access};
    /* The edge of a neighbour is read with the part beside it. */
    return part.to - part.from < OVERLAP || ph_buffer_append(&dirt->loose, &loose, sizeof loose);
}

/* They are what one mapping has of a region. Covering less than the mapping would split it. */
static bool sort_pages(const struct sorter *sorter, const struct ph_mapping *mapping,
                       struct ph_range pages, struct ph_region whole) {
    struct ph_dirt *dirt = sorter->dirt;
    const struct ph_range region = {whole.from, whole.to}, edged = overlapping(pages, region);
    /* A persistent heap's dirty bits are for its commits. */
    if (ph_guest_at((const void *)pages.from))
        return add_loose(dirt, pages, whole);
    const struct ph_range gap = ph_ranges_first_gap(&dirt->last_tracked, pages);
    if (gap.to - gap.from + 2 * (size_t)OVERLAP < pages.to - pages.from &&
        ph_pagemap_find(sorter->pagemap, pages, PH_PAGES_DIRTY_COPIED, add_root_pages,
                        &(struct search){.dirt = dirt, .within = region}))
        return add_gaps(dirt, edged, region) && ph_ranges_add(&dirt->tracked, edged);

    if (pages.to - pages.from >= LEAST_BYTES_TO_TRACK && mapping->kind <= PH_MAPPING_FILE) {
        const size_t bytes = ph_pagemap_tally(sorter->pagemap, pages, LEAST_BYTES_TO_TRACK).bytes;
        if (!bytes)
            return true;
        if (bytes >= LEAST_BYTES_TO_TRACK && ph_tracker_cover(sorter->tracker, mapping->range))
            return add_region(dirt, edged, PH_ACCESS_FILE) && ph_ranges_add(&dirt->tracked, edged);
    }
    return add_loose(dirt, pages, whole);
}

static bool sort_region(const struct sorter *sorter, const struct ph_roots *roots,
                        struct ph_region region) {
    struct ph_dirt *dirt = sorter->dirt;
    if (region.access == PH_ACCESS_PLAIN && ph_roots_cover(roots, region))
        return true;
    if ((region.access != PH_ACCESS_PRIVATE && region.access != PH_ACCESS_FILE) ||
        region.to - region.from < LEAST_BYTES_TO_TRACK)
        return ph_buffer_append(&dirt->loose, &region, sizeof region);
    for (uintptr_t from = region.from, to; from < region.to; from = to) {
        const struct ph_mapping *mapping = ph_roots_mapping_at(roots, from);
        to = ph_min(mapping->range.to, region.to);
        const struct ph_range pages = inner_pages((struct ph_range){from, to});
        if (!add_loose(dirt, (struct ph_range){from, pages.from}, region) ||
            !sort_pages(sorter, mapping, pages, region) ||
            !add_loose(dirt, (struct ph_range){pages.to, to}, region))
            return false;
    }
    return true;
}

bool ph_dirt_sort_roots(struct ph_dirt *dirt, const struct ph_roots *roots,
                        const struct ph_tracker *tracker, const struct ph_pagemap *pagemap) {
    dirt->last_tracked.length = 0;
    if (!ph_buffer_append(&dirt->last_tracked, dirt->tracked.area.data, dirt->tracked.length))
        return false;
    dirt->tracked.length = dirt->loose.length = 0;
    const struct ph_region *regions = roots->regions.area.data;
    for (size_t index = 0; index < roots->regions.length / sizeof *regions; index++)
        if (!sort_region(&(struct sorter){dirt, tracker, pagemap}, roots, regions[index]))
            return false;
    ph_ranges_tidy(&dirt->tracked);
    return true;
}
