/* Where a stream's pages lie in the file, and all reading, writing and syncing of them. */
#pragma once

#include "lib/persist/store.h"

/* How many pages the stream has room for. */
uint64_t ph_stream_capacity(const struct ph_header *header, unsigned stream);

/* As many of `count` pages, which the stream has room for, as lie together in the file. */
struct ph_piece {
    uint64_t offset, pages;
};
struct ph_piece ph_stream_piece(const struct ph_header *header, ph_page first, uint64_t count);

/* Gives the stream extents, in `header` only, until it has room. False if it cannot have so many.
 */
bool ph_stream_extend(struct ph_header *header, unsigned stream, uint64_t pages);

/* Whether the extents are within the file, and apart. */
bool ph_streams_are_sound(const struct ph_header *header);

bool ph_stream_read(struct ph_store *store, ph_page first, size_t count, void *bytes);
bool ph_stream_write(struct ph_store *store, ph_page first, size_t count, const void *bytes);
void ph_stream_punch(struct ph_store *store, ph_page first, uint64_t count);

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
