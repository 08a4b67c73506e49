/*
 * Typed vectors in metadata mappings. A vector starts zeroed, and its items may move when it grows.
 * Its user serialises access to it. The macros evaluate their `vector` argument more than once.
 */
#pragma once

#include "lib/os/core/metadata.h"

/* `items` is the buffer's address under the items' type. Use a typedef to pass a vector on. */
#define PH_VECTOR(type)                                       \
    union {                                                   \
        struct ph_buffer bytes;                               \
        type *items; /* NOLINT(bugprone-macro-parentheses) */ \
    }
_Static_assert(offsetof(struct ph_buffer, mapping.data) == 0, "a vector's items alias its data");

typedef PH_VECTOR(struct ph_range) ph_range_vector;

#define ph_vector_count(vector) ((vector)->bytes.length / sizeof *(vector)->items)

/* Sets the count, which must be within the capacity. */
#define ph_vector_set_count(vector, count) \
    ((void)((vector)->bytes.length = (count) * sizeof *(vector)->items))

#define ph_vector_clear(vector) ((void)((vector)->bytes.length = 0))

/* Empties the vector and unmaps its memory. */
#define ph_vector_free(vector) \
    (ph_vector_clear(vector), ph_metadata_unmap(&(vector)->bytes.mapping))

/* The next three return false, and change nothing, if memory has run out. */

/* Makes room for `count` items in all. Items that were never written are zero. */
#define ph_vector_reserve(vector, count) \
    ph_metadata_grow(&(vector)->bytes.mapping, (count) * sizeof *(vector)->items)

/* Appends copies of `count` items. The conditional only makes the compiler check their type. */
#define ph_vector_append(vector, first, count)                           \
    ph_buffer_append(&(vector)->bytes, true ? (first) : (vector)->items, \
                     (count) * sizeof *(vector)->items)

/* Appends one item. */
#define ph_vector_push(vector, ...) \
    ph_vector_append(vector, ((__typeof__(*(vector)->items)[]){__VA_ARGS__}), 1)

/* Points `item` at each item in turn. The loop's body must not grow the vector. */
#define PH_FOR_EACH_ITEM(item, vector)                           \
    for (__typeof__(*(vector)->items) *(item) = (vector)->items; \
         (uintptr_t)(item) - (uintptr_t)(vector)->items < (vector)->bytes.length; (item)++)
