#include "lib/trace/chart.h"

#include "lib/heap/arena.h"
#include "lib/heap/large.h"
#include "lib/heap/thread.h"
#include "lib/heap/walk.h"
#include "policies/padding.h"

#include <string.h>

enum {
    /* An address in a span's tail, or in the lead after that, names a block that does not exist. */
    PHANTOM_BLOCKS = 2,
    MOST_WORDS_PER_SLOT = PH_SLOT_SIZE / PH_MIN_ALIGNMENT / PH_WORD_BITS + 1,
};

void ph_chart_enqueue(struct ph_chart *chart, ph_slot first) {
    struct ph_chart_entry *entry = ph_chart_entry(chart, first);
    if (entry->queued)
        return;
    entry->queued = true;
    entry->next = chart->queue;
    chart->queue = first;
}

const struct ph_chart_entry *ph_chart_dequeue(struct ph_chart *chart) {
    if (!chart->queue)
        return NULL;
    struct ph_chart_entry *entry = ph_chart_entry(chart, chart->queue);
    entry->queued = false;
    chart->queue = entry->next;
    return entry;
}

const struct ph_chart_entry *ph_chart_next_run(const struct ph_chart *chart, size_t *slot) {
    while (*slot < chart->slots) {
        const struct ph_chart_entry *entry = ph_chart_entry(chart, (*slot)++);
        if (entry->words && ph_chart_first(entry) == *slot - 1)
            return entry;
    }
    return NULL;
}

static struct ph_chart_entry describe(const struct ph_space *space, struct ph_run run) {
    const struct ph_record *record = ph_record(space, run.first);
    struct ph_chart_entry entry = {
        .origin = ph_slot_bytes(run.first),
        .words = 1,
        .scanned = record->kind != PH_KIND_POINTER_FREE,
    };
    if (run.tag == PH_TAG_LARGE) {
        entry.origin += record->offset;
    } else {
        const struct ph_class *size_class = ph_span_class(record);
        entry.reciprocal = size_class->reciprocal;
        entry.size = size_class->size;
        entry.words += (uint8_t)((size_class->span_blocks + PHANTOM_BLOCKS - 1) / PH_WORD_BITS);
    }
    if (record->kind == PH_KIND_WATCHED)
        entry.lead = (uint8_t)ph_lead(entry.size ? entry.size : SIZE_MAX);
    entry.origin -= entry.lead;
    return entry;
}

static void draw_run(struct ph_chart *chart, struct ph_run run, unsigned traced_kinds) {
    const struct ph_record *record = ph_record(chart->space, run.first);
    struct ph_chart_entry entry = describe(chart->space, run);
    entry.word = (uint32_t)chart->words;
    chart->words += entry.words;
    for (size_t slot = run.first; slot < run.first + run.length; slot++)
        *ph_chart_entry(chart, slot) = entry;

    if (!entry.scanned)
        chart->pointer_free_bytes +=
            ph_chart_size(chart, &entry) * (entry.size ? record->used : 1U);
    const bool traced = traced_kinds >> record->kind & 1;
    uint64_t *unreached = (uint64_t *)chart->unreached.data + entry.word;
    memset(unreached, 0, entry.words * sizeof *unreached);
    if (run.tag == PH_TAG_LARGE)
        *unreached = traced;
    else if (traced || entry.scanned)
        ph_walk_bitmap(chart->space, record,
                       traced ? unreached : (uint64_t *)chart->grey.data + entry.word);
    if (!traced)
        ph_chart_enqueue(chart, run.first);
}

/* NULL if the address is outside the chart. */
static const struct ph_chart_entry *locate(const struct ph_chart *chart, const void *address,
                                           size_t *index) {
    const size_t offset = (uintptr_t)address - ph_base(chart->space);
    if (offset >> PH_SLOT_SHIFT >= chart->slots)
        return NULL;
    const struct ph_chart_entry *entry = ph_chart_entry(chart, offset >> PH_SLOT_SHIFT);
    *index = ph_chart_index(entry, offset);
    return entry;
}

/* A clear bit is not written: most of the grey bitmap then never gets pages. */
static void set_bit(const struct ph_area *bitmap, const struct ph_chart_entry *entry, size_t index,
                    bool value) {
    _Atomic uint64_t *word = ph_chart_word(bitmap, entry, index);
    const uint64_t bits = atomic_load_explicit(word, memory_order_relaxed);
    if (!(bits & ph_bit(index)) == value)
        atomic_store_explicit(word, bits ^ ph_bit(index), memory_order_relaxed);
}

static void erase(struct ph_chart *chart, const struct ph_chart_entry *entry, size_t index) {
    set_bit(&chart->unreached, entry, index, false);
    if (ph_chart_entry(chart, ph_chart_first(entry))->queued)
        set_bit(&chart->grey, entry, index, false);
}

static void erase_block(struct ph_chart *chart, const void *block) {
    size_t index;
    const struct ph_chart_entry *entry = locate(chart, block, &index);
    if (entry)
        erase(chart, entry, index);
}

static void erase_cached(struct ph_chart *chart, const struct ph_cache *cache) {
    for (size_t size_class = PH_CLASS_FIRST; size_class < PH_CLASS_END; size_class++) {
        if (!cache->bins[size_class].floor)
            continue;
        const struct ph_bin_contents contents = ph_cache_contents(cache, size_class);
        erase_block(chart, contents.newest);
        for (size_t index = 0; index < contents.older_count; index++)
            erase_block(chart, contents.older[index]);
    }
}

/* After a spike the old pages would stay for good. */
static bool reserve(struct ph_area *area, size_t size) {
    if (area->size > 4 * size + PH_MIB)
        ph_area_drop(area);
    return ph_area_reserve(area, size);
}

/* The marker looks one slot ahead. */
static size_t bytes_of_entries(const struct ph_space *space) {
    return (ph_slot_count(space) + 1) * sizeof(struct ph_chart_entry);
}

static size_t most_words_of(const struct ph_space *space) {
    const size_t large = ph_load(&space->large_slots);
    return 1 + large + ph_excess(ph_load(&space->taken_slots), large) * MOST_WORDS_PER_SLOT;
}

/* An area grows by half at least. */
size_t ph_chart_shortfall(const struct ph_chart *chart, const struct ph_space *space) {
    const size_t needed = bytes_of_entries(space) + 2 * most_words_of(space) * sizeof(uint64_t);
    return ph_excess(needed + needed / 2,
                     chart->entries.size + chart->unreached.size + chart->grey.size);
}

bool ph_chart_draw(struct ph_chart *chart, struct ph_space *space, unsigned traced_kinds) {
    const size_t entry_bytes = bytes_of_entries(space);
    const size_t most_words = most_words_of(space);
    chart->slots = 0;
    if (most_words > UINT32_MAX || !reserve(&chart->entries, entry_bytes) ||
        !reserve(&chart->unreached, most_words * sizeof(uint64_t)) ||
        !reserve(&chart->grey, most_words * sizeof(uint64_t)))
        return false;

    memset(chart->entries.data, 0, entry_bytes);
    chart->space = space;
    chart->slots = ph_slot_count(space);
    chart->words = 1;
    chart->pointer_free_bytes = 0;
    for (struct ph_run run = {0}; ph_walk_next_run(space, &run);)
        if (run.tag == PH_TAG_LARGE || (ph_is_span(run.tag) && ph_record(space, run.first)->used))
            draw_run(chart, run, traced_kinds);
    for (struct ph_arena *arena = ph_first_arena(space); arena; arena = arena->next)
        erase_cached(chart, ph_cache_of(arena));
    return true;
}

size_t ph_chart_unreached_bytes(const struct ph_chart *chart) {
    size_t bytes = 0;
    size_t slot = 0;
    for (const struct ph_chart_entry *entry; (entry = ph_chart_next_run(chart, &slot));) {
        const uint64_t *unreached = (const uint64_t *)chart->unreached.data + entry->word;
        size_t count = 0;
        for (size_t word = 0; word < entry->words; word++)
            count += ph_count_bits(unreached[word]);
        bytes += count * ph_chart_size(chart, entry);
    }
    return bytes;
}

void ph_chart_abandon(struct ph_chart *chart) {
    ph_area_drop(&chart->grey);
    chart->queue = 0;
}

struct ph_range ph_chart_pin(struct ph_chart *chart, struct ph_range range) {
    struct ph_range pinned = range;
    for (uintptr_t address = range.from; address < range.to;) {
        size_t index;
        const struct ph_chart_entry *entry = locate(chart, (const void *)address, &index);
        if (!entry || !entry->words) {
            address = ph_round_down(address, PH_SLOT_SIZE) + PH_SLOT_SIZE;
            continue;
        }
        erase(chart, entry, index);
        const ph_slot first = ph_chart_first(entry);
        if (!entry->size)
            ph_chart_entry(chart, first)->scanned = false;
        const uintptr_t block = (uintptr_t)ph_chart_block(chart, entry, index);
        const char *run_end =
            ph_slot_address(chart->space, first + ph_run_length(chart->space, first));
        address = ph_min(block + ph_chart_size(chart, entry), (uintptr_t)run_end);
        pinned = (struct ph_range){ph_min(pinned.from, block), ph_max(pinned.to, address)};
    }
    return pinned;
}

bool ph_chart_is_unreached(const struct ph_chart *chart, const void *address) {
    size_t index;
    const struct ph_chart_entry *entry = locate(chart, address, &index);
    return entry && *ph_chart_word(&chart->unreached, entry, index) & ph_bit(index);
}

void ph_chart_set_unreached(struct ph_chart *chart, const void *address, bool unreached) {
    size_t index;
    const struct ph_chart_entry *entry = locate(chart, address, &index);
    if (entry)
        set_bit(&chart->unreached, entry, index, unreached);
}
