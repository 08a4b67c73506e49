#include "lib/unwind/permanent.h"

#include "lib/os/core/metadata.h"
#include "policies/arithmetic.h"

enum {
    /* Each chunk is twice the one before, so the last is beyond any machine's memory. */
    FIRST_CHUNK_SIZE = 256 * 1024,
    MAX_CHUNKS = 28,
    FIRST_TABLE_LENGTH = 1024,
};

static struct ph_metadata_mapping chunks[MAX_CHUNKS];
static size_t chunk_count;
static struct ph_range unused;

void *ph_permanent_allocate(size_t size) {
    size = ph_round_up(size, sizeof(uint64_t));
    if (size > unused.to - unused.from) {
        struct ph_metadata_mapping *chunk = &chunks[chunk_count];
        if (chunk_count == MAX_CHUNKS ||
            !ph_metadata_reserve(chunk, ph_max(size, (size_t)FIRST_CHUNK_SIZE << chunk_count)))
            return NULL;
        chunk_count++;
        unused = (struct ph_range){(uintptr_t)chunk->data, (uintptr_t)chunk->data + chunk->size};
    }
    unused.from += size;
    return (void *)(unused.from - size);
}

/* Whether the key is new. */
static bool put(struct ph_intern_buckets *table, struct ph_intern_key *record) {
    size_t position;
    const bool is_new = !ph_intern_probe(table, record->key, &position);
    atomic_store_explicit(&table->entries[position], record, memory_order_release);
    return is_new;
}

static bool grow(struct ph_intern_table *index, size_t old_length) {
    const size_t length = ph_max(2 * old_length, FIRST_TABLE_LENGTH);
    struct ph_intern_buckets *table =
        ph_permanent_allocate(sizeof *table + length * sizeof *table->entries);
    if (!table)
        return false;
    table->mask = length - 1;
    for (size_t position = 0; position < old_length; position++) {
        struct ph_intern_key *record = index->table->entries[position];
        if (record)
            put(table, record);
    }
    index->table = table;
    return true;
}

bool ph_intern_put(struct ph_intern_table *index, struct ph_intern_key *record) {
    const size_t length = index->table ? index->table->mask + 1 : 0;
    if (index->count >= length / 2 && !grow(index, length))
        return false;
    index->count += put(index->table, record);
    return true;
}
