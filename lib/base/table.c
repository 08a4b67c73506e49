/* Open addressing with linear probing, at most three quarters full. */
#include "lib/base/table.h"

#include "policies/arithmetic.h"

enum { MIN_CAPACITY = 128 };

static size_t hashed_index(const struct ph_table *table, const void *key) {
    /* 2^64 / phi spreads any stride. The low bits of the upper half keep no order across sizes. */
    const uint64_t hash = (uintptr_t)key * UINT64_C(0x9e3779b97f4a7c15);
    return (hash ^ hash >> 32) & (table->capacity - 1);
}

/* Returns the key's row, or the empty one where it belongs. */
static struct ph_row *probe(const struct ph_table *table, const void *key) {
    size_t index = hashed_index(table, key);
    while (table->rows[index].key && table->rows[index].key != key)
        index = (index + 1) & (table->capacity - 1);
    return &table->rows[index];
}

struct ph_row *ph_table_find(const struct ph_table *table, const void *key) {
    struct ph_row *row = table->count ? probe(table, key) : NULL;
    return row && row->key ? row : NULL;
}

static bool rehash(struct ph_table *table, size_t capacity) {
    const bool in_first = table->rows == table->mappings[0].data;
    if (!ph_metadata_grow(&table->mappings[in_first], capacity * sizeof(struct ph_row)))
        return false;
    const struct ph_row *old = table->rows;
    const size_t old_capacity = table->capacity;
    table->rows = table->mappings[in_first].data;
    table->capacity = capacity;
    for (size_t index = 0; index < old_capacity; index++)
        if (old[index].key)
            *probe(table, old[index].key) = old[index];
    ph_metadata_unmap(&table->mappings[!in_first]);
    return true;
}

struct ph_row *ph_table_add(struct ph_table *table, void *key) {
    if (4 * table->count >= 3 * table->capacity &&
        !rehash(table, ph_max(2 * table->capacity, MIN_CAPACITY)))
        return ph_table_find(table, key);
    struct ph_row *row = probe(table, key);
    table->count += !row->key;
    row->key = key;
    return row;
}

/* Later rows move back over the gap, unless that would put them before their hashed index. */
void ph_table_remove(struct ph_table *table, struct ph_row *row) {
    const size_t mask = table->capacity - 1;
    size_t gap = (size_t)(row - table->rows);
    for (size_t index = (gap + 1) & mask; table->rows[index].key; index = (index + 1) & mask) {
        if (((index - hashed_index(table, table->rows[index].key)) & mask) >=
            ((index - gap) & mask)) {
            table->rows[gap] = table->rows[index];
            gap = index;
        }
    }
    table->rows[gap] = (struct ph_row){0};
    table->count--;
}
