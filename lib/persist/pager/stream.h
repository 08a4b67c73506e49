/* All reading, writing and syncing of a store's streams. */
#pragma once

#include "lib/persist/pager/extents.h"
#include "lib/persist/pager/pager.h"

bool ph_stream_read(struct ph_pager *pager, ph_page_id first, size_t count, void *bytes);
bool ph_stream_write(struct ph_pager *pager, ph_page_id first, size_t count, const void *bytes);
void ph_stream_punch(struct ph_pager *pager, ph_page_id first, uint64_t count);

/* How many pages from `first` are known to be a hole, up to a `count` that it has room for. */
uint64_t ph_stream_hole_at(const struct ph_pager *pager, ph_page_id first, uint64_t count);

/* These three let go of the store's lock meanwhile. A failed sync breaks the store for good. */
bool ph_pager_write(struct ph_pager *pager, uint64_t offset, const void *bytes, size_t size);
bool ph_pager_sync(struct ph_pager *pager, const char *what);
bool ph_pager_sync_directory(struct ph_pager *pager);

/* Room for a page in the store's batch, which the caller fills and then adds, or leaves. */
void *ph_batch_reserve(struct ph_pager *pager, ph_page_id page);
static inline void ph_batch_add(struct ph_pager *pager) {
    pager->batch.count++;
}
bool ph_batch_flush(struct ph_pager *pager);
