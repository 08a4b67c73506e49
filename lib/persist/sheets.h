/*
 * Sheets: the pages of a stream of tables, in memory. Each is read and checked on first use.
 * A pointer into them lasts until the next call on the same sheets.
 */
#pragma once

#include "lib/persist/store.h"

/* What lies at a byte offset in the stream, up to the end of that page. */
const void *ph_sheets_view(struct ph_store *store, struct ph_sheets *sheets, uint64_t offset);

/* Stores bytes within one page, and notes the page as changed if they differ. */
bool ph_sheets_set(struct ph_store *store, struct ph_sheets *sheets, uint64_t offset,
                   const void *bytes, size_t size);

/* Notes a page as changed, and returns it. */
void *ph_sheets_edit(struct ph_store *store, struct ph_sheets *sheets, uint64_t index);

/* Of a page that is loaded. */
static inline void *ph_sheet(const struct ph_sheets *sheets, uint64_t index) {
    return (char *)sheets->pages.data + index * PH_PAGE;
}

/* Forgets every page, changed or not. */
void ph_sheets_forget(struct ph_sheets *sheets);
