#include "lib/trace/chart.h"

void ph_chart_enqueue(struct ph_chart *chart, ph_slot first) {
    struct ph_chart_head *head = ph_chart_head(chart, first);
    if (head->next)
        return;
    head->next = chart->queue ? chart->queue : first;
    chart->queue = first;
}

const struct ph_chart_entry *ph_chart_dequeue(struct ph_chart *chart) {
    const ph_slot first = chart->queue;
    struct ph_chart_head *head = ph_chart_head(chart, first);
    chart->queue = head->next == first ? 0 : head->next;
    head->next = 0;
    return ph_chart_entry(chart, ph_chart_first(ph_chart_entry(chart, first)) == first ? first : 0);
}

void ph_chart_note(const struct ph_chart *chart, size_t offset, size_t size,
                   enum ph_slot_state state) {
    for (size_t slot = offset >> PH_SLOT_SHIFT; ph_slot_bytes(slot) < offset + size; slot++)
        if (atomic_load_explicit(ph_chart_state(chart, slot), memory_order_relaxed) != state)
            atomic_store_explicit(ph_chart_state(chart, slot), (uint8_t)state,
                                  memory_order_relaxed);
}

const struct ph_chart_entry *ph_chart_next_run(const struct ph_chart *chart, size_t *slot) {
    while (*slot < chart->slots) {
        const struct ph_chart_entry *entry = ph_chart_entry(chart, (*slot)++);
        if (entry->words && ph_chart_first(entry) == *slot - 1)
            return entry;
    }
    return NULL;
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
    const ph_slot first = ph_chart_first(entry);
    set_bit(&chart->unreached, entry, index, false);
    if (ph_chart_head(chart, first)->next)
        set_bit(&chart->grey, entry, index, false);
    if (chart->is_kept) {
        set_bit(&chart->known, entry, index, false);
        ph_note_change(chart->space, ph_record(chart->space, first), first);
    }
}

void ph_chart_erase_block(struct ph_chart *chart, const void *block) {
    size_t index;
    const struct ph_chart_entry *entry = locate(chart, block, &index);
    if (entry && entry->words)
        erase(chart, entry, index);
}

size_t ph_chart_unreached_bytes(const struct ph_chart *chart) {
    size_t bytes = 0;
    size_t slot = 0;
    for (const struct ph_chart_entry *entry; (entry = ph_chart_next_run(chart, &slot));) {
        const uint64_t *unreached = ph_chart_words(&chart->unreached, entry);
        size_t count = 0;
        for (size_t word = 0; word < entry->words; word++)
            count += ph_count_bits(unreached[word]);
        bytes += count * ph_chart_size(chart, entry);
    }
    return bytes;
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
