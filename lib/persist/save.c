/* Describes the runs that have changed in the file's tables. A span with no live block is free. */
#include "lib/heap/span.h"
#include "lib/heap/walk.h"
#include "lib/persist/sheets.h"
#include "lib/persist/tables.h"

static struct ph_slot_entry describe(const struct ph_space *space, ph_slot slot) {
    const size_t tag = ph_tag(space, slot);
    if (tag != PH_TAG_LARGE && !ph_is_span(tag))
        return (struct ph_slot_entry){0};
    const ph_slot first = ph_run_first(space, slot);
    const struct ph_record *run = ph_record(space, first);
    const ph_slot length = ph_run_length(space, first);
    if (tag != PH_TAG_LARGE && !run->used)
        return (struct ph_slot_entry){0};
    if (slot != first)
        return (struct ph_slot_entry){.use = PH_SLOT_BODY, .reach = slot - first};
    if (tag == PH_TAG_LARGE)
        return (struct ph_slot_entry){PH_SLOT_LARGE, run->kind, run->offset, length, 0, 0};
    return (struct ph_slot_entry){PH_SLOT_SPAN, run->kind, 0, length, ph_span_class(run)->size,
                                  run->used};
}

static size_t length_of(struct ph_slot_entry entry) {
    return entry.use == PH_SLOT_SPAN || entry.use == PH_SLOT_LARGE ? entry.reach : 1;
}

static bool save_bitmap(struct ph_persistent *heap, ph_slot slot, struct ph_slot_entry entry,
                        size_t lines) {
    uint64_t words[PH_SPAN_WORDS] = {0};
    if (entry.use == PH_SLOT_SPAN)
        ph_walk_bitmap(heap->space, ph_record(heap->space, slot), words);
    for (size_t line = 0; line < lines; line++)
        if (!ph_sheets_set(&heap->store, &heap->tables, ph_line_offset(slot, line),
                           words + line * PH_GROUP_LINE_WORDS, PH_GROUP_LINE_SIZE))
            return false;
    return true;
}

/* A commit discards the pending pages that are not in use, and the file then has holes there. */
static void note_freed_pages(struct ph_persistent *heap, size_t slot, struct ph_slot_entry old,
                             struct ph_slot_entry entry) {
    const bool is_freed = entry.use == PH_SLOT_FREE && old.use != PH_SLOT_FREE;
    const bool is_thinned =
        entry.use == PH_SLOT_SPAN && (entry.live < old.live || entry.size != old.size);
    const size_t end = is_freed || is_thinned ? (slot + length_of(entry)) * PH_UNIT_PAGES : 0;
    for (size_t index = slot * PH_UNIT_PAGES; index < end; index++)
        if (!ph_page_is_in_use(heap, index))
            ph_bits_add(&heap->pending, index, index + 1);
}

/* Moves `end` to where the run that started here ended, or the one that starts here ends. */
static bool save_slot(struct ph_persistent *heap, ph_slot slot, size_t *end) {
    struct ph_slot_entry old;
    if (!ph_tables_read_entry(heap, slot, &old))
        return false;
    const struct ph_slot_entry entry = describe(heap->space, slot);
    *end = ph_max(*end, slot + ph_max(length_of(old), length_of(entry)));
    note_freed_pages(heap, slot, old, entry);
    const size_t lines = ph_max(ph_entry_lines(old), ph_entry_lines(entry));
    return (!lines || save_bitmap(heap, slot, entry, lines)) &&
           ph_sheets_set(&heap->store, &heap->tables, ph_entry_offset(slot), &entry, sizeof entry);
}

/* As in memory, a span counts as having room once a quarter of it is free. */
static bool save_fullness(struct ph_persistent *heap, size_t group) {
    const struct ph_slot_entry *entries =
        ph_sheets_view(&heap->store, &heap->tables, ph_group_offset(group * PH_GROUP_SLOTS));
    unsigned full = 1;
    for (size_t index = !group; entries && index < PH_GROUP_SLOTS; index++)
        if (entries[index].use == PH_SLOT_FREE ||
            (entries[index].use == PH_SLOT_SPAN &&
             entries[index].live <= ph_entry_blocks(entries[index]) * 3 / 4))
            full = 0;
    const uint8_t *old =
        entries ? ph_sheets_view(&heap->store, &heap->tables, ph_full_offset(group)) : NULL;
    if (!old)
        return false;
    const uint8_t byte = (uint8_t)((*old & ~(1U << group % 8)) | full << group % 8);
    return ph_sheets_set(&heap->store, &heap->tables, ph_full_offset(group), &byte, 1);
}

static bool take_flag(atomic_bool *flag) {
    if (!atomic_load_explicit(flag, memory_order_relaxed))
        return false;
    atomic_store_explicit(flag, false, memory_order_relaxed);
    return true;
}

bool ph_tables_save(struct ph_persistent *heap) {
    const struct ph_space *space = heap->space;
    size_t end = 0; /* the slots up to here need saving */
    for (size_t first = 0; first < ph_slot_count(space); first += PH_GROUP_SLOTS) {
        if (!take_flag(&ph_ledger(space, first)->records->ledger_changed) && first >= end)
            continue;
        for (size_t slot = first; slot < first + PH_GROUP_SLOTS; slot++)
            if ((take_flag(&ph_record(space, slot)->changed) || slot < end) &&
                ph_tag(space, slot) != PH_TAG_FOREIGN && !save_slot(heap, (ph_slot)slot, &end))
                return ph_tables_fail(heap);
        if (!save_fullness(heap, first / PH_GROUP_SLOTS))
            return ph_tables_fail(heap);
    }
    return true;
}

void ph_tables_doubt(struct ph_persistent *heap) {
    for (ph_slot slot = 1; slot < ph_slot_count(heap->space); slot++)
        ph_note_change(heap->space, ph_record(heap->space, slot), slot);
}

bool ph_page_is_in_use(const struct ph_persistent *heap, size_t index) {
    const struct ph_space *space = heap->space;
    const ph_slot slot = (ph_slot)(index / PH_UNIT_PAGES);
    const size_t tag = ph_tag(space, slot);
    if (!ph_is_span(tag))
        return tag == PH_TAG_LARGE || tag == PH_TAG_FOREIGN;
    const ph_slot first = ph_run_first(space, slot);
    const size_t offset = index * PH_PAGE - ph_slot_bytes(first);
    return ph_span_is_used_within(space, ph_record(space, first), offset, offset + PH_PAGE);
}
