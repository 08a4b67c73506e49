#include "lib/heap/type.h"

#include "lib/heap/heap.h"

#include <errno.h>

struct ph_types ph_types;

static size_t count_fields(const struct ph_layout *layout) {
    return layout->fields[PH_STRONG].count + layout->fields[PH_WEAK].count;
}

/* Moves a layout's offsets to `to`, and returns their end. */
static uint32_t *move_offsets(struct ph_layout *layout, uint32_t *to) {
    for (struct ph_fields *fields = layout->fields; fields < layout->fields + PH_STRENGTHS;
         fields++) {
        if (fields->count)
            memcpy(to, fields->offsets, fields->count * sizeof *to);
        fields->offsets = to;
        to += fields->count;
    }
    return to;
}

static void add_to_bitmap(void *bitmap, uintptr_t *field) {
    *(uint64_t *)bitmap |= ph_bit((uintptr_t)field / sizeof *field);
}

static void make_bitmap(struct ph_type *type) {
    enum { SIZE = PH_WORD_BITS * sizeof(uintptr_t) };
    /* In a block that is aligned to its size, a field's address gives its bit. */
    alignas(SIZE) const char block[SIZE] = {0};
    type->bitmap = 0;
    type->bitmap_size = type->trace || ph_type_has_fields(type, PH_WEAK) ? 0 : SIZE;
    ph_visit_fields(type, PH_STRONG, block, 0, SIZE, add_to_bitmap, &type->bitmap);
}

static void release_entries(const void *slices, size_t size) {
    ph_block_table_release(&ph_types.entries, sizeof(ph_type_entry), slices, size);
    ph_block_table_release(&ph_types.hashes, sizeof(uint32_t), slices, size);
}

const struct ph_type *ph_type_register(const struct ph_type *type) {
    PH_ASSERT(!(type->trace && type->is_movable));
    const size_t fields = count_fields(&type->head) + count_fields(&type->tail);
    if (fields > PH_MAX_FIELDS)
        return NULL;
    ph_fallback_arena(&ph_primary_space, PH_KIND_MANUAL); /* starts the registry */
    ph_lock(&ph_registry_lock);
    struct ph_type *copy = ph_types.count + 1 < PH_TYPE_NUMBERS
                               ? ph_registry_allocate(sizeof *copy + fields * sizeof(uint32_t))
                               : NULL;
    if (copy) {
        *copy = *type;
        move_offsets(&copy->tail, move_offsets(&copy->head, (uint32_t *)(copy + 1)));
        copy->number = (uint16_t)++ph_types.count;
        copy->kind = type->is_movable ? PH_KIND_MOVABLE : PH_KIND_TYPED;
        make_bitmap(copy);
        ph_hooks.released = release_entries;
        ph_types.by_number[copy->number] = copy;
        ph_types.any_is_movable = ph_types.any_is_movable || type->is_movable;
        ph_types.any_has_weak_fields =
            ph_types.any_has_weak_fields || ph_type_has_fields(type, PH_WEAK);
        ph_types.any_has_trace = ph_types.any_has_trace || type->trace;
    }
    ph_unlock(&ph_registry_lock);
    return copy;
}

const struct ph_type *ph_type_of(const void *address) {
    size_t usable;
    enum ph_kind kind;
    const void *block = ph_heap_find(address, &usable, &kind);
    return block && ph_kinds[kind].is_typed ? ph_type_at(block, ph_block_shift_at(block)) : NULL;
}

void *ph_type_assign(void *block, const struct ph_type *type) {
    ph_type_entry *entry = ph_type_entry_reach(block, ph_block_shift_at(block));
    if (!entry) {
        ph_heap_free(block);
        errno = ENOMEM;
        return NULL;
    }
    atomic_store_explicit(entry, type->number, memory_order_release);
    return block;
}
