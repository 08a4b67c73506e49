/* Makes runs of what the file's tables describe, a group at a time, believing nothing unchecked. */
#include "lib/base/options.h"
#include "lib/heap/thread.h"
#include "lib/persist/sheets.h"
#include "lib/persist/tables.h"

#include <string.h>

bool ph_tables_read_entry(struct ph_persistent *heap, size_t slot, struct ph_slot_entry *entry) {
    const struct ph_slot_entry *stored =
        ph_sheets_view(&heap->store, &heap->tables, ph_entry_offset(slot));
    if (stored)
        *entry = *stored;
    return stored;
}

bool ph_tables_fail(struct ph_persistent *heap) {
    if (!heap->damage.error)
        heap->damage = heap->store.trouble;
    return false;
}

bool ph_tables_are_sound(struct ph_persistent *heap) {
    if (heap->damage.error)
        heap->store.trouble = heap->damage;
    return !heap->damage.error;
}

static bool senseless(struct ph_persistent *heap, size_t slot) {
    return PH_DAMAGED(&heap->store, "its table of the blocks at %p makes no sense",
                      (void *)ph_slot_address(heap->space, slot));
}

static size_t stored_slots(const struct ph_persistent *heap) {
    return heap->stored_groups * PH_GROUP_SLOTS;
}

static bool is_unclaimed(const struct ph_persistent *heap, size_t first, size_t length) {
    if (first + length > stored_slots(heap))
        return false;
    for (size_t slot = first; slot < first + length; slot++)
        if (ph_tag(heap->space, slot) != PH_TAG_FOREIGN)
            return false;
    return true;
}

/* Only the program's own heap is collected. Elsewhere, padding is just more room. */
static enum ph_kind kind_of(const struct ph_persistent *heap, struct ph_slot_entry entry) {
    return !heap->number && ph_options.gc == PH_GC_COLLECT ? entry.kind : PH_KIND_ORDINARY;
}

/* The program's own heap is restored all at once, while there is one thread. */
static struct ph_arena *attic_for(struct ph_persistent *heap, enum ph_kind kind) {
    static struct ph_arena *attics[PH_KINDS];
    if (kind == PH_KIND_ORDINARY)
        return heap->image.attic;
    if (!attics[kind])
        attics[kind] = ph_thread_spare_arena(heap->space, kind);
    return attics[kind];
}

bool ph_entry_is_sound(struct ph_slot_entry entry) {
    if (!entry.reach || entry.kind >= PH_KINDS || entry.offset % PH_MIN_ALIGNMENT)
        return false;
    if (entry.use != PH_SLOT_SPAN)
        return entry.use == PH_SLOT_LARGE;
    const size_t size_class = entry.size <= PH_CLASS_MAX_SIZE ? ph_class_of(entry.size) : 0;
    return size_class && ph_classes[size_class].size == entry.size &&
           ph_classes[size_class].span_slots == entry.reach;
}

bool ph_entry_has_bitmap(struct ph_slot_entry entry, const uint64_t *words) {
    const size_t blocks = ph_entry_blocks(entry);
    size_t live = 0;
    for (size_t word = 0, count = ph_entry_lines(entry) * PH_GROUP_LINE_WORDS; word < count;
         word++) {
        if (words[word] & ~ph_bits_below(ph_excess(blocks, word * PH_WORD_BITS)))
            return false;
        live += ph_count_bits(words[word]);
    }
    return live && live == entry.live;
}

static bool restore_span(struct ph_persistent *heap, ph_slot first, struct ph_slot_entry entry) {
    uint64_t words[PH_SPAN_WORDS] = {0};
    for (size_t line = 0; line < ph_entry_lines(entry); line++) {
        const void *stored =
            ph_sheets_view(&heap->store, &heap->tables, ph_line_offset(first, line));
        if (!stored)
            return false;
        memcpy(words + line * PH_GROUP_LINE_WORDS, stored, PH_GROUP_LINE_SIZE);
    }
    if (!ph_entry_has_bitmap(entry, words))
        return senseless(heap, first);
    struct ph_arena *attic = attic_for(heap, kind_of(heap, entry));
    if (!attic)
        return ph_store_lacks_memory(&heap->store);
    ph_image_restore_span(attic, first, ph_class_of(entry.size), words);
    return true;
}

static bool restore_slot(struct ph_persistent *heap, ph_slot slot) {
    struct ph_slot_entry entry;
    if (!ph_tables_read_entry(heap, slot, &entry))
        return false;
    if (entry.use == PH_SLOT_FREE)
        ph_image_restore_free(heap->space, slot, slot + 1);
    if (entry.use == PH_SLOT_FREE || entry.use == PH_SLOT_BODY)
        return true;
    if (!ph_entry_is_sound(entry) || !is_unclaimed(heap, slot, entry.reach))
        return senseless(heap, slot);
    if (entry.use == PH_SLOT_SPAN)
        return restore_span(heap, slot, entry);
    ph_image_restore_large(heap->space, slot, entry.reach, entry.offset, kind_of(heap, entry));
    return true;
}

/* The runs that start in it. Slots that are no longer foreign belong to runs from further down. */
static bool restore_group(struct ph_persistent *heap, size_t group) {
    if (ph_bits_has(&heap->restored, group))
        return true;
    ph_bits_add(&heap->restored, group, group + 1);
    const size_t first = group * PH_GROUP_SLOTS;
    for (size_t slot = ph_max(first, 1); slot < first + PH_GROUP_SLOTS; slot++)
        if (ph_tag(heap->space, slot) == PH_TAG_FOREIGN && !restore_slot(heap, (ph_slot)slot))
            return false;
    return true;
}

static bool restore_run_of(struct ph_persistent *heap, size_t slot) {
    struct ph_slot_entry entry;
    if (!restore_group(heap, slot / PH_GROUP_SLOTS) || !ph_tables_read_entry(heap, slot, &entry))
        return false;
    if (ph_tag(heap->space, slot) == PH_TAG_FOREIGN && entry.reach < slot &&
        !restore_group(heap, (slot - entry.reach) / PH_GROUP_SLOTS))
        return false;
    return ph_tag(heap->space, slot) != PH_TAG_FOREIGN || senseless(heap, slot);
}

void ph_tables_restore_at(struct ph_image *image, ph_slot slot) {
    struct ph_persistent *heap = ph_persistent_of(image);
    if (!slot || slot >= stored_slots(heap))
        return;
    if (!ph_store_enter(heap) || !restore_run_of(heap, slot))
        ph_tables_fail(heap);
    ph_unlock(heap->store.lock);
}

/* Leaves `next_group` at one that is neither restored nor full, or at the end. */
static bool find_room(struct ph_persistent *heap) {
    for (size_t group; (group = heap->next_group) < heap->stored_groups; heap->next_group++) {
        const uint8_t *full = ph_sheets_view(&heap->store, &heap->tables, ph_full_offset(group));
        if (!full)
            return false;
        if (!(*full >> group % 8 & 1) && !ph_bits_has(&heap->restored, group))
            break;
    }
    return true;
}

bool ph_tables_restore_more(struct ph_image *image) {
    struct ph_persistent *heap = ph_persistent_of(image);
    if (heap->next_group == heap->stored_groups)
        return false;
    bool restored = ph_store_enter(heap) && find_room(heap);
    const bool found = heap->next_group < heap->stored_groups;
    restored = restored && (!found || restore_group(heap, heap->next_group));
    if (!restored)
        ph_tables_fail(heap);
    ph_unlock(heap->store.lock);
    return found && restored;
}

bool ph_tables_restore_all(struct ph_persistent *heap) {
    for (size_t slot = 1; slot < stored_slots(heap); slot++)
        if (ph_tag(heap->space, slot) == PH_TAG_FOREIGN && !restore_run_of(heap, slot))
            return ph_tables_fail(heap);
    heap->next_group = heap->stored_groups;
    return ph_tables_are_sound(heap);
}
