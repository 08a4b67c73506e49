#include "lib/heap/block_table.h"

#include "lib/base/locks.h"
#include "lib/os/core/memory.h"

static PH_COLD void map_part(struct ph_block_table *table, size_t unit, const void *block) {
    const size_t power =
        ph_log2((uintptr_t)block - ph_base(&ph_primary_space) + PH_BLOCK_TABLE_BIAS);
    struct ph_metadata_mapping *mapping = &table->mappings[power];
    ph_lock(&ph_stacks_lock);
    if (!mapping->data && ph_metadata_grow(mapping, ((size_t)2 << power) / PH_MIN_ALIGNMENT * unit))
        atomic_store_explicit(&table->parts[power], mapping->data, memory_order_release);
    ph_unlock(&ph_stacks_lock);
}

void *ph_block_table_reach(struct ph_block_table *table, size_t unit, const void *block,
                           size_t shift) {
    void *entry = ph_block_table_find(table, unit, block, shift);
    if (PH_LIKELY(entry))
        return entry;
    map_part(table, unit, block);
    return ph_block_table_find(table, unit, block, shift);
}

void ph_block_table_release(const struct ph_block_table *table, size_t unit, const void *slices,
                            size_t size) {
    const size_t start = (uintptr_t)slices - ph_base(&ph_primary_space) + PH_BLOCK_TABLE_BIAS;
    for (size_t from = start, to; from < start + size; from = to) {
        to = ph_min((size_t)2 << ph_log2(from), start + size);
        char *part = atomic_load_explicit(&table->parts[ph_log2(from)], memory_order_acquire);
        for (size_t shift = ph_log2(PH_MIN_ALIGNMENT); part && shift <= PH_SLICE_SHIFT; shift++) {
            const size_t first = ph_round_up((from >> shift) * unit, ph_page_size());
            const size_t end = ph_round_down((to >> shift) * unit, ph_page_size());
            if (first < end)
                ph_release_pages(part + first, end - first);
        }
    }
}
