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
            !ph_metadata_grow(chunk, ph_max(size, (size_t)FIRST_CHUNK_SIZE << chunk_count)))
            return NULL;
        chunk_count++;
        unused = (struct ph_range){(uintptr_t)chunk->data, (uintptr_t)chunk->data + chunk->size};
    }
    unused.from += size;
    return (void *)(unused.from - size);
}

/* Stores a record, and returns whether its key is new. */
static bool put(struct ph_intern_buckets *buckets, struct ph_intern_key *record) {
    size_t position;
    const bool is_new = !ph_intern_probe(buckets, record->key, &position);
    atomic_store_explicit(&buckets->entries[position], record, memory_order_release);
    return is_new;
}

static bool grow(struct ph_intern_table *table, size_t old_length) {
    const size_t length = ph_max(2 * old_length, FIRST_TABLE_LENGTH);
    struct ph_intern_buckets *buckets =
        ph_permanent_allocate(sizeof *buckets + length * sizeof *buckets->entries);
    if (!buckets)
        return false;
    buckets->mask = length - 1;
    for (size_t position = 0; position < old_length; position++) {
        struct ph_intern_key *record = table->buckets->entries[position];
        if (record)
            put(buckets, record);
    }
    table->buckets = buckets;
    return true;
}

bool ph_intern_put(struct ph_intern_table *table, struct ph_intern_key *record) {
    const size_t length = table->buckets ? table->buckets->mask + 1 : 0;
    if (table->count >= length / 2 && !grow(table, length))
        return false;
    table->count += put(table->buckets, record);
    return true;
}
