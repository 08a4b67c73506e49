/* All reading, writing and syncing of a store's streams. */
#pragma once

#include "lib/persist/extents.h"
#include "lib/persist/store.h"

bool ph_stream_read(struct ph_store *store, ph_page first, size_t count, void *bytes);
bool ph_stream_write(struct ph_store *store, ph_page first, size_t count, const void *bytes);
void ph_stream_punch(struct ph_store *store, ph_page first, uint64_t count);

/* How many pages from `first` are known to be a hole, up to a `count` that it has room for. */
uint64_t ph_stream_hole_at(const struct ph_store *store, ph_page first, uint64_t count);

/* These three let go of the store's lock meanwhile. A failed sync breaks the store for good. */
bool ph_store_write(struct ph_store *store, uint64_t offset, const void *bytes, size_t size);
bool ph_store_sync(struct ph_store *store, const char *what);
bool ph_store_sync_name(struct ph_store *store);

/* Room for a page in the store's batch, which the caller fills and then adds, or leaves. */
void *ph_batch_room(struct ph_store *store, ph_page page);
static inline void ph_batch_add(struct ph_store *store) {
    store->batch.count++;
}
bool ph_batch_flush(struct ph_store *store);
