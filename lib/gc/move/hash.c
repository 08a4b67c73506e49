#include "lib/gc/move/hash.h"

#include "lib/heap/heap.h"

static uint32_t hash_of_address(const void *address) {
    return (uint32_t)((uintptr_t)address / PH_MIN_ALIGNMENT * UINT64_C(0x9e3779b97f4a7c15) >> 32);
}

static uint32_t hash_of_block(const void *block, size_t shift, uint16_t entry) {
    const uint32_t *stored =
        entry & PH_ENTRY_HASH_STORED
            ? ph_block_table_find(&ph_types.hashes, sizeof *stored, block, shift)
            : NULL;
    return stored ? *stored : hash_of_address(block);
}

uint32_t ph_identity_hash(const void *address) {
    size_t usable;
    enum ph_kind kind;
    const void *block = ph_heap_find(address, &usable, &kind);
    if (!block || kind != PH_KIND_MOVABLE)
        return hash_of_address(block ? block : address);
    const size_t shift = ph_block_shift_at(block);
    ph_type_entry *entry = ph_type_entry_of(block, shift);
    const uint16_t state = entry ? atomic_load_explicit(entry, memory_order_relaxed) : 0;
    if (state && !(state & PH_ENTRY_HASHED))
        atomic_fetch_or_explicit(entry, PH_ENTRY_HASHED, memory_order_relaxed);
    const uint32_t hash = hash_of_block(block, shift, state);
    /* The block is pinned only for as long as this thread holds its address. */
    __asm__ volatile("" : : "r"(address), "r"(hash) : "memory");
    return hash;
}

bool ph_pass_on_identity(const void *block, const void *copy, size_t shift) {
    uint16_t state = *ph_type_entry_of(block, shift);
    ph_type_entry *entry = ph_type_entry_reach(copy, shift);
    if (!entry)
        return false;
    if (state & PH_ENTRY_HASHED) {
        uint32_t *stored = ph_block_table_reach(&ph_types.hashes, sizeof *stored, copy, shift);
        if (!stored)
            return false;
        *stored = hash_of_block(block, shift, state);
        state |= PH_ENTRY_HASH_STORED;
    }
    atomic_store_explicit(entry, state, memory_order_relaxed);
    return true;
}
