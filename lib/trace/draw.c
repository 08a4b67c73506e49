#include "lib/trace/draw.h"

#include "lib/heap/arena.h"
#include "lib/heap/thread.h"
#include "lib/heap/walk.h"
#include "lib/trace/slots.h"

#include <string.h>

enum { TABLES = 4, BITMAPS = 3 };

struct part {
    struct ph_area *area;
    size_t unit;
};

/* The tables, which have a unit for each slot, and then the bitmaps. */
static struct part part_of(struct ph_chart *chart, size_t index) {
    const struct part parts[TABLES + BITMAPS] = {
        {&chart->entries, sizeof(struct ph_chart_entry)},
        {&chart->heads, sizeof(struct ph_chart_head)},
        {&chart->states, sizeof(uint8_t)},
        {&chart->taken, sizeof(bool)},
        {&chart->known, sizeof(uint64_t)},
        {&chart->unreached, sizeof(uint64_t)},
        {&chart->grey, sizeof(uint64_t)},
    };
    return parts[index];
}

size_t ph_chart_most_words(const struct ph_space *space) {
    const size_t large = ph_load(&space->large_slots);
    return 1 + large + ph_excess(ph_load(&space->taken_slots), large) * PH_MOST_RUN_WORDS;
}

/* The marker looks one slot ahead. */
static size_t most_units(const struct ph_space *space, size_t index) {
    return index < TABLES ? ph_slot_count(space) + 1 : ph_chart_most_words(space);
}

static bool reserve(struct ph_chart *chart, size_t from, size_t to, size_t units) {
    for (size_t index = from; index < to; index++)
        if (!ph_area_reserve(part_of(chart, index).area, units * part_of(chart, index).unit))
            return false;
    return true;
}

/* An area grows by half at least. */
size_t ph_chart_shortfall(const struct ph_chart *chart, const struct ph_space *space) {
    size_t shortfall = 0;
    for (size_t index = 0; index < TABLES + BITMAPS; index++) {
        const struct part part = part_of((struct ph_chart *)chart, index);
        const size_t needed = most_units(space, index) * part.unit;
        shortfall += ph_excess(needed + needed / 2, part.area->size);
    }
    return shortfall;
}

void ph_chart_clear(struct ph_chart *chart, struct ph_space *space, unsigned traced_kinds,
                    bool is_kept) {
    /* A marking that is given up leaves grey bits, and one on a kept chart may be, at any point. */
    if (chart->queue || chart->is_kept)
        ph_area_drop(&chart->grey);
    for (size_t index = 0; index < TABLES + BITMAPS; index++) {
        const struct part part = part_of(chart, index);
        /* After a spike the old pages would stay for good. */
        if (part.area->size > 4 * most_units(space, index) * part.unit + PH_MIB)
            ph_area_drop(part.area);
        else if (index < TABLES && chart->slots)
            memset(part.area->data, 0, chart->slots * part.unit);
    }
    memset(chart->spare_words, 0, sizeof chart->spare_words);
    chart->space = space;
    chart->traced_kinds = traced_kinds;
    chart->is_kept = is_kept;
    chart->slots = chart->drawn_slots = chart->pointer_free_bytes = chart->queue = 0;
    chart->words = 1;
}

/* 0 if memory has run out. */
static uint32_t take_words(struct ph_chart *chart, size_t count) {
    size_t word = chart->spare_words[count];
    if (word) {
        chart->spare_words[count] = (uint32_t)((uint64_t *)chart->known.data)[word];
        return (uint32_t)word;
    }
    word = chart->words;
    const size_t end = word + count;
    if (end > UINT32_MAX || !reserve(chart, TABLES, TABLES + BITMAPS, end))
        return 0;
    chart->words = end;
    return (uint32_t)word;
}

static size_t pointer_free_bytes_in(const struct ph_chart *chart,
                                    const struct ph_chart_entry *entry) {
    const size_t unit = entry->size ? entry->size : PH_SLOT_SIZE;
    return entry->kind == PH_KIND_POINTER_FREE
               ? unit * ph_chart_head(chart, ph_chart_first(entry))->count
               : 0;
}

/* Erases the run that has a slot, but a large block only from there on, since it may have shrunk.
 */
static void erase_from(struct ph_chart *chart, size_t slot) {
    const struct ph_chart_entry entry = *ph_chart_entry(chart, slot);
    if (!entry.words)
        return;
    const ph_slot first = ph_chart_first(&entry);
    slot = entry.size ? first : slot;
    chart->pointer_free_bytes -= pointer_free_bytes_in(chart, &entry);
    if (slot > first) {
        ph_chart_head(chart, first)->count = (uint32_t)(slot - first);
        chart->pointer_free_bytes += pointer_free_bytes_in(chart, &entry);
    } else {
        if (ph_chart_head(chart, slot)->next)
            memset(ph_chart_words(&chart->grey, &entry), 0, entry.words * sizeof(uint64_t));
        *ph_chart_words(&chart->known, &entry) = chart->spare_words[entry.words];
        chart->spare_words[entry.words] = entry.word;
    }
    for (; ph_chart_entry(chart, slot)->word == entry.word; slot++) {
        *ph_chart_entry(chart, slot) = (struct ph_chart_entry){0};
        ph_chart_note(chart, ph_slot_bytes(slot), 1, PH_SLOT_UNSCANNED);
    }
}

static struct ph_chart_entry describe(const struct ph_space *space, struct ph_run run) {
    const struct ph_record *record = ph_record(space, run.first);
    return run.tag == PH_TAG_LARGE
               ? ph_chart_describe(run.first, record->kind, 0, record->offset)
               : ph_chart_describe(run.first, record->kind, record->size_class, 0);
}

static bool is_traced(const struct ph_chart *chart, const struct ph_chart_entry *entry) {
    return chart->traced_kinds >> entry->kind & 1;
}

/* `known` is NULL for a run that is new to the chart. */
static void colour(struct ph_chart *chart, const struct ph_chart_entry *entry,
                   const uint64_t *known, const uint64_t *in_use) {
    const bool traced = is_traced(chart, entry);
    uint64_t *unreached = ph_chart_words(&chart->unreached, entry);
    uint64_t *new = traced ? unreached : ph_chart_words(&chart->grey, entry);
    uint64_t any_new = 0;
    if (!known)
        memset(unreached, 0, entry->words * sizeof *unreached);
    for (size_t word = 0; word < entry->words; word++) {
        const uint64_t fresh = known ? in_use[word] & ~known[word] : in_use[word];
        any_new |= fresh;
        if (traced || (entry->size && entry->scanned))
            new[word] = (new[word] & in_use[word]) | fresh;
    }
    if (!traced && any_new)
        ph_chart_enqueue(chart, ph_chart_first(entry));
}

void ph_chart_unmark(struct ph_chart *chart, const struct ph_chart_entry *entry) {
    colour(chart, entry, NULL, ph_chart_words(&chart->known, entry));
}

void ph_chart_forget_garbage(struct ph_chart *chart, const struct ph_chart_entry *entry) {
    uint64_t *known = ph_chart_words(&chart->known, entry);
    uint64_t *unreached = ph_chart_words(&chart->unreached, entry);
    uint64_t any = 0;
    for (size_t word = 0; word < entry->words; word++) {
        any |= known[word] &= ~unreached[word];
        unreached[word] = 0;
    }
    if (!any)
        erase_from(chart, ph_chart_first(entry));
}

static void take_slots(struct ph_chart *chart, struct ph_run run,
                       const struct ph_chart_entry *entry, bool is_new) {
    const size_t end = run.first + run.length;
    for (size_t slot = run.first; slot < end; slot++) {
        if (ph_chart_entry(chart, slot)->word == entry->word)
            continue;
        erase_from(chart, slot);
        *ph_chart_entry(chart, slot) = *entry;
        /* A block that has been scanned has grown. */
        if (!is_new && entry->scanned)
            ph_chart_note(chart, ph_slot_bytes(slot), 1, PH_SLOT_SPARSE);
    }
    if (ph_chart_entry(chart, end)->word == entry->word)
        erase_from(chart, end);
}

static bool draw_run(struct ph_chart *chart, struct ph_run run) {
    const struct ph_record *record = ph_record(chart->space, run.first);
    const struct ph_chart_entry *old = ph_chart_entry(chart, run.first);
    struct ph_chart_entry entry = describe(chart->space, run);
    const bool is_new = !old->words || old->origin != entry.origin || old->size != entry.size ||
                        old->kind != entry.kind;
    if (is_new)
        erase_from(chart, run.first);
    entry.word = is_new ? take_words(chart, entry.words) : old->word;
    if (!entry.word)
        return false;
    take_slots(chart, run, &entry, is_new);
    chart->pointer_free_bytes -= is_new ? 0 : pointer_free_bytes_in(chart, &entry);
    ph_chart_head(chart, run.first)->count = entry.size ? record->used : run.length;
    chart->pointer_free_bytes += pointer_free_bytes_in(chart, &entry);

    uint64_t in_use[PH_MOST_RUN_WORDS];
    in_use[entry.words - 1] = !entry.size;
    if (entry.size)
        ph_walk_bitmap(chart->space, record, in_use);
    uint64_t *known = ph_chart_words(&chart->known, &entry);
    colour(chart, &entry, is_new ? NULL : known, in_use);
    if (chart->is_kept)
        memcpy(known, in_use, entry.words * sizeof *known);
    return true;
}

/* For the run that starts at a slot, or started there. */
static bool draw_slot(struct ph_chart *chart, ph_slot slot) {
    const struct ph_space *space = chart->space;
    const size_t tag = ph_tag(space, slot);
    if (ph_is_taken(tag) && ph_run_first(space, slot) == slot &&
        (tag == PH_TAG_LARGE ? ph_holds_large_block(space, slot) : ph_record(space, slot)->used))
        return draw_run(chart, (struct ph_run){slot, ph_run_length(space, slot), tag});
    if (ph_chart_first(ph_chart_entry(chart, slot)) == slot)
        erase_from(chart, slot);
    return true;
}

/* Only a kept chart clears a flag, since a forked child would copy its page. */
static bool has_changed(const struct ph_chart *chart, atomic_bool *flag) {
    const bool changed = chart->is_kept && atomic_load_explicit(flag, memory_order_relaxed);
    if (changed)
        atomic_store_explicit(flag, false, memory_order_relaxed);
    return changed;
}

/* The slots of one ledger. Where all are foreign, it may not exist. */
static bool has_ledger(const struct ph_space *space, size_t slot) {
    static const uint8_t foreign[PH_LEDGER_SLOTS];
    return memcmp(ph_tags(space) + slot, foreign, sizeof foreign) != 0;
}

bool ph_chart_update(struct ph_chart *chart, size_t *slot, size_t runs) {
    const struct ph_space *space = chart->space;
    if (!reserve(chart, 0, TABLES, most_units(space, 0)) ||
        !reserve(chart, TABLES, TABLES + BITMAPS, most_units(space, TABLES)))
        return false;
    chart->slots = ph_slot_count(space);
    for (size_t drawn = 0; *slot < chart->slots && drawn < runs; *slot += PH_LEDGER_SLOTS) {
        if (!has_ledger(space, *slot)) {
            for (size_t index = 0; index < PH_LEDGER_SLOTS; index++)
                erase_from(chart, *slot + index);
            continue;
        }
        const bool is_drawn = *slot < chart->drawn_slots;
        struct ph_record *records = ph_ledger(space, *slot)->records;
        if (!has_changed(chart, &records->ledger_changed) && is_drawn)
            continue;
        for (size_t index = 0; index < PH_LEDGER_SLOTS; index++) {
            if (!has_changed(chart, &records[index].changed) && is_drawn)
                continue;
            if (!draw_slot(chart, (ph_slot)(*slot + index)))
                return false;
            drawn++;
        }
    }
    chart->drawn_slots = ph_max(chart->drawn_slots, *slot);
    return true;
}

static void erase_cached(struct ph_chart *chart, const struct ph_cache *cache) {
    for (size_t size_class = PH_CLASS_FIRST; size_class < PH_CLASS_END; size_class++) {
        if (!ph_cache_floor(cache, size_class))
            continue;
        const struct ph_bin_contents contents = ph_cache_contents(cache, size_class);
        ph_chart_erase_block(chart, contents.newest);
        for (size_t index = 0; index < contents.older_count; index++)
            ph_chart_erase_block(chart, contents.older[index]);
    }
}

bool ph_chart_complete(struct ph_chart *chart) {
    if (!ph_chart_update(chart, &(size_t){0}, SIZE_MAX))
        return false;
    for (struct ph_arena *arena = ph_first_arena(chart->space); arena; arena = arena->next)
        erase_cached(chart, ph_cache_of(arena));
    return true;
}
