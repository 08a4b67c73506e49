/*
 * Exact scanning, of the blocks that have a type (lib/heap/type.h).
 *
 * An item for such a block has PH_ITEM_IS_TYPED among the bits of its size. To the conservative
 * loops it is then one more block that is too long for them, so they need no test of their own.
 *
 * Typed blocks are loaded from directly, so the program must not protect them.
 */
#pragma once

#include "lib/heap/type.h"
#include "lib/mark/workers.h"

/* A call of a type's trace function, which may be in any worker, and so may use no lock or TLS. */
struct ph_trace {
    struct ph_worker *worker;
    const struct ph_type *type;
    const char *block;
    size_t size;
    size_t from, to; /* the bytes to scan, since long blocks come in parts; it may scan more */
};

/* A trace function marks with these two, conservatively. */
void ph_trace_pointer(struct ph_worker *worker, const void *pointer);
void ph_trace_bytes(struct ph_worker *worker, const void *bytes, size_t size);

/*
 * A trace function asks this before it calls code of the program's, and returns if it is false.
 * It is true only in the first worker of a pause or a snapshot, and the block is traced again
 * there. Such code may read any memory, so every pause that may end a marking traces it anew.
 */
bool ph_trace_calls_program(const struct ph_trace *trace);

/* The rest is for the marker. */

/* A large block's item does not count: it is cut into ranges like any other. */
PH_INLINE bool ph_mark_item_is_typed(ph_mark_item item) {
    return item & PH_ITEM_IS_TYPED && ph_mark_item_size(item);
}

/* Scans an item that has been taken from the stack. */
void ph_scan_typed_item(struct ph_worker *worker, ph_mark_item item);

/* Scans the typed items at the top of the stack, and what they push, until effort `until`. */
void ph_scan_typed_items(struct ph_worker *worker, size_t until);

/* Makes all calls of the program due again, if the marker has been prepared for a pause. */
void ph_renew_calls(const struct ph_marker *marker);

/* Makes the calls of the program that are due, if the worker may. */
void ph_make_calls(struct ph_worker *worker);

/* Whether a pass has left calls that another can make. */
bool ph_has_calls_due(const struct ph_marker *marker);

/* A part of a block of a typed kind. */
struct ph_typed_part {
    const struct ph_type *type; /* NULL if the block is free */
    const char *block;
    size_t size, from, to;
};

typedef void ph_part_visitor(struct ph_worker *worker, const struct ph_typed_part *part);

/* Clears one set of cards, and visits what lies on them. The visitor may set cards again. */
void ph_visit_cards(struct ph_worker *worker, enum ph_card_set set, ph_part_visitor *visit);

/* Returns false unless a range lies wholly in one such block. */
bool ph_find_typed_part(const struct ph_marker *marker, struct ph_scan_range range,
                        struct ph_typed_part *part);

void ph_scan_typed_part(struct ph_worker *worker, const struct ph_typed_part *part);

/* Returns the offset that a field refers to, or else the filter's extent or more. */
PH_INLINE size_t ph_field_target(const struct ph_pointer_filter *filter, const struct ph_type *type,
                                 const uintptr_t *field) {
    const uintptr_t value = __atomic_load_n(field, __ATOMIC_RELAXED);
    return ph_is_reference(type, value) ? (value & filter->address_mask) - filter->base : SIZE_MAX;
}
