/*
 * Memory for records that last as long as the process and never move, and an index on them.
 *
 * Writers hold ph_stacks_lock, which fork and every pause also take. Readers need no lock.
 */
#pragma once

#include "lib/os/core/compiler.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Zeroed, aligned to 8 bytes, and in an area. NULL if memory has run out. */
void *ph_permanent_allocate(size_t size);

/* The first member of a record that is to be indexed. */
struct ph_intern_key {
    uint64_t key;
};

/* Open addressing, at most half full. A table that has been outgrown stays, for late readers. */
struct ph_intern_buckets {
    size_t mask;
    struct ph_intern_key
        *_Atomic entries[]; /* stored with release, so that the record is seen whole */
};

/* It starts zeroed. */
struct ph_intern_table {
    struct ph_intern_buckets *_Atomic table;
    size_t count;
};

/* Finds the entry that has the key, or else the empty one where it belongs, and returns its value.
 */
PH_INLINE struct ph_intern_key *ph_intern_probe(struct ph_intern_buckets *table, uint64_t key,
                                                size_t *position) {
    /* Fibonacci hashing. */
    for (*position = key * UINT64_C(0x9e3779b97f4a7c15) >> 32;; ++*position) {
        *position &= table->mask;
        struct ph_intern_key *record =
            atomic_load_explicit(&table->entries[*position], memory_order_acquire);
        if (!record || PH_LIKELY(record->key == key))
            return record;
    }
}

/* NULL if there is none, or perhaps if it is being added. */
PH_INLINE void *ph_intern_find(const struct ph_intern_table *index, uint64_t key) {
    struct ph_intern_buckets *table = atomic_load_explicit(&index->table, memory_order_acquire);
    size_t position;
    return PH_LIKELY(table) ? ph_intern_probe(table, key, &position) : NULL;
}

/* The record displaces any with the same key. False if memory has run out. */
bool ph_intern_put(struct ph_intern_table *index, struct ph_intern_key *record);
