/*
 * Types, which tell the marker where a block's references are (lib/mark/exact.h).
 *
 * Blocks of all types share their spans, so a type that is seldom used costs no memory. A block's
 * type is a number in a side table. That is 0 while the block is free, and is set only once the
 * block has been zeroed, so a type is never applied to what another has left behind.
 */
#pragma once

#include "lib/heap/block_table.h"
#include "lib/heap/managed.h"

enum ph_strength { PH_STRONG, PH_WEAK, PH_STRENGTHS };

/* The byte offsets of some references, each aligned to a word. */
struct ph_fields {
    const uint32_t *offsets;
    size_t count;
};

struct ph_layout {
    size_t size;
    struct ph_fields fields[PH_STRENGTHS];
};

/* A type has at most this many offsets in all. */
enum { PH_MAX_FIELDS = 65536 };

struct ph_trace;
typedef void ph_trace_function(const struct ph_trace *trace);

/* A registered type is constant, and is never destroyed. */
struct ph_type {
    /* The tail, unless its size is 0, repeats to the block's end. A block may end anywhere. */
    struct ph_layout head, tail;
    /* A field holds a reference if its bits under the mask equal the tag. */
    uintptr_t tag_mask, reference_tag;
    bool is_movable;
    /* If set, it finds the references in place of the layouts, and the type is not movable. */
    ph_trace_function *trace;
    uintptr_t trace_data;

    /* Set by ph_type_register. */
    uint16_t number;
    enum ph_kind kind;
    /* A bit for each strong field among the first words, which is all that a short block needs. */
    uint64_t bitmap;
    size_t bitmap_size; /* the bytes that it covers; 0 if the type has weak fields or a function */
};

/* An entry has a type's number, and the state of the block's identity hash (lib/gc/move/). */
typedef _Atomic uint16_t ph_type_entry;
enum { PH_TYPE_NUMBERS = 1 << 14, PH_ENTRY_HASHED = 1 << 14, PH_ENTRY_HASH_STORED = 1 << 15 };

struct ph_types {
    struct ph_block_table entries;
    struct ph_block_table hashes; /* a uint32_t for each block whose hash is stored */
    /* Written under the registry's lock, before any block has the type. */
    size_t count;
    atomic_bool any_is_movable, any_has_weak_fields, any_has_trace;
    const struct ph_type *by_number[PH_TYPE_NUMBERS];
};

extern PH_HIDDEN struct ph_types ph_types;

/* Copies a type. NULL if memory or numbers have run out, or it has too many fields. */
const struct ph_type *ph_type_register(const struct ph_type *type);

/* Returns a block's entry, or NULL if no block near it has had a type. */
PH_INLINE ph_type_entry *ph_type_entry_of(const void *block, size_t shift) {
    return ph_block_table_find(&ph_types.entries, sizeof(ph_type_entry), block, shift);
}

/* The same, but makes the entry if need be, and fails only if memory has run out. */
static inline ph_type_entry *ph_type_entry_reach(const void *block, size_t shift) {
    return ph_block_table_reach(&ph_types.entries, sizeof(ph_type_entry), block, shift);
}

PH_INLINE const struct ph_type *ph_type_in(const ph_type_entry *entry) {
    return ph_types.by_number[atomic_load_explicit(entry, memory_order_acquire) % PH_TYPE_NUMBERS];
}

/* Returns the type of a block of a typed kind, or NULL if the block is free. */
PH_INLINE const struct ph_type *ph_type_at(const void *block, size_t shift) {
    const ph_type_entry *entry = ph_type_entry_of(block, shift);
    return entry
               ? ph_types
                     .by_number[atomic_load_explicit(entry, memory_order_acquire) % PH_TYPE_NUMBERS]
               : NULL;
}

/* Returns the type of the block that any address lies in, or NULL. */
const struct ph_type *ph_type_of(const void *address);

/* Gives a zeroed block of the type's kind its type. If memory has run out, frees it: NULL. */
void *ph_type_assign(void *block, const struct ph_type *type);

PH_INLINE void *ph_typed_allocate_as(enum ph_kind kind, const struct ph_type *type, size_t size) {
    void *block = ph_managed_pop(ph_fast_cache(kind), kind, size);
    if (PH_UNLIKELY(!block))
        return NULL;
    ph_type_entry *entry = ph_type_entry_of(block, ph_log2(ph_classes[ph_class_of(size)].size));
    if (PH_UNLIKELY(!entry))
        return ph_type_assign(block, type);
    atomic_store_explicit(entry, type->number, memory_order_release);
    return block;
}

/* Returns a zeroed block from this thread's cache, or NULL: then use ph_type_assign. */
PH_INLINE void *ph_typed_allocate_cached(const struct ph_type *type, size_t size) {
    return type->is_movable ? ph_typed_allocate_as(PH_KIND_MOVABLE, type, size)
                            : ph_typed_allocate_as(PH_KIND_TYPED, type, size);
}

/* Takes the type from a block that is about to be freed. */
PH_INLINE void ph_type_erase(const void *block, size_t shift) {
    ph_type_entry *entry = ph_type_entry_of(block, shift);
    if (entry)
        atomic_store_explicit(entry, 0, memory_order_relaxed);
}

/* Fields. */

typedef void ph_field_visitor(void *context, uintptr_t *field);

/* Visits the fields of one head or tail at `at` that lie wholly within bytes `from` up to `to`. */
PH_INLINE void ph_visit_fields_at(struct ph_fields fields, const char *block, size_t at,
                                  size_t from, size_t to, ph_field_visitor *visit, void *context) {
    for (const uint32_t *offset = fields.offsets, *end = offset + fields.count; offset != end;
         offset++)
        if (at + *offset >= from && at + *offset + sizeof(uintptr_t) <= to)
            visit(context, (uintptr_t *)(uintptr_t)(block + at + *offset));
}

/* Visits a block's fields of one strength that lie wholly within its bytes `from` up to `to`. */
PH_INLINE void ph_visit_fields(const struct ph_type *type, enum ph_strength strength,
                               const char *block, size_t from, size_t to, ph_field_visitor *visit,
                               void *context) {
    size_t at = type->head.size;
    if (from < at)
        ph_visit_fields_at(type->head.fields[strength], block, 0, from, to, visit, context);
    const struct ph_fields fields = type->tail.fields[strength];
    if (!fields.count)
        return;
    const size_t step = type->tail.size;
    if (from > at)
        at += (from - at) / step * step;
    /* Most tails have one reference, and lie wholly within the bytes. */
    for (; fields.count == 1 && at >= from && at + step <= to; at += step)
        visit(context, (uintptr_t *)(uintptr_t)(block + at + fields.offsets[0]));
    for (; at < to; at += step)
        ph_visit_fields_at(fields, block, at, from, to, visit, context);
}

static inline bool ph_type_has_fields(const struct ph_type *type, enum ph_strength strength) {
    return type->head.fields[strength].count || type->tail.fields[strength].count;
}

PH_INLINE bool ph_is_reference(const struct ph_type *type, uintptr_t value) {
    return (value & type->tag_mask) == type->reference_tag;
}
