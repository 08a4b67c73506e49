/*
 * Memory for records that never move and are never freed, and a hash table that interns them.
 *
 * Writers hold ph_stacks_lock, which fork and every pause also take. Readers need no lock.
 */
#pragma once

#include "lib/os/core/compiler.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Returns zeroed metadata memory, aligned to 8 bytes; or NULL if memory has run out. */
void *ph_permanent_allocate(size_t size);

/* The first member of a record that is to be interned. */
struct ph_intern_key {
    uint64_t key;
};

/* Uses open addressing, and is at most half full. Outgrown buckets stay, for late readers. */
struct ph_intern_buckets {
    size_t mask;
    struct ph_intern_key *_Atomic entries[]; /* stored with release order */
};

/* A table starts zeroed. */
struct ph_intern_table {
    struct ph_intern_buckets *_Atomic buckets;
    size_t count;
};

/* Returns the record with the key, or NULL, and stores where it is or belongs. */
PH_INLINE struct ph_intern_key *ph_intern_probe(struct ph_intern_buckets *buckets, uint64_t key,
                                                size_t *position) {
    /* Fibonacci hashing. */
    for (*position = key * UINT64_C(0x9e3779b97f4a7c15) >> 32;; ++*position) {
        *position &= buckets->mask;
        struct ph_intern_key *record =
            atomic_load_explicit(&buckets->entries[*position], memory_order_acquire);
        if (!record || PH_LIKELY(record->key == key))
            return record;
    }
}

/* Returns the record with the key, or NULL. A record that is just being added may be missed. */
PH_INLINE void *ph_intern_find(const struct ph_intern_table *table, uint64_t key) {
    struct ph_intern_buckets *buckets = atomic_load_explicit(&table->buckets, memory_order_acquire);
    size_t position;
    return PH_LIKELY(buckets) ? ph_intern_probe(buckets, key, &position) : NULL;
}

/* Adds a record, in place of any with the same key. Returns false if memory has run out. */
bool ph_intern_put(struct ph_intern_table *table, struct ph_intern_key *record);
