/* A hash table from addresses to a few words. Its memory is no root, so it keeps no block alive. */
#pragma once

#include "lib/os/core/metadata.h"

struct ph_row {
    void *key; /* never NULL */
    union {
        void *value;
        uint64_t words[3];
    };
};

/* A table starts zeroed and is never destroyed. Its user serialises access to it. */
struct ph_table {
    struct ph_metadata_mapping mappings[2]; /* the rows move to the other when they are rehashed */
    struct ph_row *rows;
    size_t count, capacity;
};

/* Returns the key's row, or NULL. A row stays where it is until the table next changes. */
struct ph_row *ph_table_find(const struct ph_table *table, const void *key);

/* Returns the key's row, after adding a zeroed one if need be. NULL if memory has run out. */
struct ph_row *ph_table_add(struct ph_table *table, void *key);

void ph_table_remove(struct ph_table *table, struct ph_row *row);
