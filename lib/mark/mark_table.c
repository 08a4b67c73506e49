#include "lib/mark/mark_table.h"

#include "lib/heap/type.h"

void ph_mark_table_enqueue(struct ph_mark_table *table, ph_slice first) {
    struct ph_mark_head *head = ph_mark_head(table, first);
    if (head->next)
        return;
    head->next = table->queue ? table->queue : first;
    table->queue = first;
}

const struct ph_mark_entry *ph_mark_table_dequeue(struct ph_mark_table *table) {
    const ph_slice first = table->queue;
    PH_ASSERT(first);
    struct ph_mark_head *head = ph_mark_head(table, first);
    table->queue = head->next == first ? 0 : head->next;
    head->next = 0;
    return ph_mark_entry(table,
                         ph_mark_entry_first(ph_mark_entry(table, first)) == first ? first : 0);
}

void ph_set_track_mode(const struct ph_mark_table *table, size_t offset, size_t size,
                       enum ph_track_mode mode) {
    for (size_t slice = offset >> PH_SLICE_SHIFT; ph_slice_bytes(slice) < offset + size; slice++)
        if (atomic_load_explicit(ph_track_mode(table, slice), memory_order_relaxed) != mode)
            atomic_store_explicit(ph_track_mode(table, slice), (uint8_t)mode, memory_order_relaxed);
}

const struct ph_mark_entry *ph_mark_table_next_run(const struct ph_mark_table *table,
                                                   size_t *slice) {
    while (*slice < table->slices) {
        const struct ph_mark_entry *entry = ph_mark_entry(table, (*slice)++);
        if (entry->words && ph_mark_entry_first(entry) == *slice - 1)
            return entry;
    }
    return NULL;
}

/* Returns an address's entry and sets its block's index. NULL if it is outside the table. */
static const struct ph_mark_entry *locate(const struct ph_mark_table *table, const void *address,
                                          size_t *index) {
    const size_t offset = (uintptr_t)address - ph_base(table->space);
    if (offset >> PH_SLICE_SHIFT >= table->slices)
        return NULL;
    const struct ph_mark_entry *entry = ph_mark_entry(table, offset >> PH_SLICE_SHIFT);
    *index = ph_mark_entry_index(entry, offset);
    return entry;
}

/* Writes a bit only if it changes, so that most of the grey bitmap never gets pages. */
static void set_bit(const struct ph_metadata_mapping *bitmap, const struct ph_mark_entry *entry,
                    size_t index, bool value) {
    _Atomic uint64_t *word = ph_mark_word(bitmap, entry, index);
    const uint64_t bits = atomic_load_explicit(word, memory_order_relaxed);
    if (!(bits & ph_bit(index)) == value)
        atomic_store_explicit(word, bits ^ ph_bit(index), memory_order_relaxed);
}

static void erase(struct ph_mark_table *table, const struct ph_mark_entry *entry, size_t index) {
    const ph_slice first = ph_mark_entry_first(entry);
    set_bit(&table->unreached, entry, index, false);
    if (ph_mark_head(table, first)->next)
        set_bit(&table->grey, entry, index, false);
    if (table->is_incremental) {
        set_bit(&table->known, entry, index, false);
        ph_note_change(table->space, ph_run_info(table->space, first), first);
    }
}

void ph_mark_table_erase_block(struct ph_mark_table *table, const void *block) {
    size_t index;
    const struct ph_mark_entry *entry = locate(table, block, &index);
    if (entry && entry->words)
        erase(table, entry, index);
}

void ph_mark_table_erase_types(const struct ph_mark_table *table,
                               const struct ph_mark_entry *entry) {
    if (!ph_kinds[entry->kind].is_typed)
        return;
    const uint64_t *garbage = ph_mark_words(&table->unreached, entry);
    const size_t shift = ph_mark_entry_shift(entry);
    for (size_t word = 0; word < entry->words; word++) {
        const char *first = ph_mark_entry_block(table, entry, word * PH_WORD_BITS);
        /* A word of short blocks lies in one slice, so their entries are side by side. */
        if (garbage[word] == UINT64_MAX && entry->size <= PH_CARD_SIZE) {
            ph_type_entry *from = ph_type_entry_of(first, shift);
            ph_type_entry *to =
                ph_type_entry_of(first + (PH_WORD_BITS - 1) * (size_t)entry->size, shift);
            if (from)
                memset((void *)from, 0, (size_t)(to + 1 - from) * sizeof *to);
            continue;
        }
        PH_FOR_EACH_BIT (bit, garbage[word])
            ph_type_erase(first + bit * entry->size, shift);
    }
}

size_t ph_unreached_bytes(const struct ph_mark_table *table) {
    size_t bytes = 0, slice = 0;
    for (const struct ph_mark_entry *entry; (entry = ph_mark_table_next_run(table, &slice));) {
        const uint64_t *unreached = ph_mark_words(&table->unreached, entry);
        size_t count = 0;
        for (size_t word = 0; word < entry->words; word++)
            count += ph_count_bits(unreached[word]);
        bytes += count * ph_mark_entry_size(table, entry);
    }
    return bytes;
}

struct ph_range ph_mark_table_pin(struct ph_mark_table *table, struct ph_range range) {
    struct ph_range pinned = range;
    for (uintptr_t address = range.from; address < range.to;) {
        size_t index;
        const struct ph_mark_entry *entry = locate(table, (const void *)address, &index);
        if (!entry || !entry->words) {
            address = ph_round_down(address, PH_SLICE_SIZE) + PH_SLICE_SIZE;
            continue;
        }
        erase(table, entry, index);
        const ph_slice first = ph_mark_entry_first(entry);
        if (!entry->size)
            ph_mark_entry(table, first)->has_pointers = false;
        const uintptr_t block = (uintptr_t)ph_mark_entry_block(table, entry, index);
        const char *run_end =
            ph_slice_address(table->space, first + ph_run_length(table->space, first));
        address = ph_min(block + ph_mark_entry_size(table, entry), (uintptr_t)run_end);
        pinned = (struct ph_range){ph_min(pinned.from, block), ph_max(pinned.to, address)};
    }
    return pinned;
}

bool ph_is_unreached(const struct ph_mark_table *table, const void *address) {
    size_t index;
    const struct ph_mark_entry *entry = locate(table, address, &index);
    return entry && *ph_mark_word(&table->unreached, entry, index) & ph_bit(index);
}

void ph_set_unreached(struct ph_mark_table *table, const void *address, bool unreached) {
    size_t index;
    const struct ph_mark_entry *entry = locate(table, address, &index);
    if (entry)
        set_bit(&table->unreached, entry, index, unreached);
}
