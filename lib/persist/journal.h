/* The journal: what the log says, in memory, and the way from a page to its versions there. */
#pragma once

#include "lib/persist/store.h"

static inline size_t ph_journal_count(const struct ph_store *store) {
    return store->journal.length / sizeof(struct ph_logged);
}

/* `link` is one more than an entry's index. NULL for 0. */
static inline struct ph_logged *ph_journal_entry(const struct ph_store *store, size_t link) {
    return link ? (struct ph_logged *)store->journal.area.data + (link - 1) : NULL;
}

/* For a row of links, one to a page, that is only as long as it has needed to be. */
static inline uint32_t ph_link_at(const struct ph_area *links, uint64_t index) {
    return index < links->size / sizeof(uint32_t) ? ((const uint32_t *)links->data)[index] : 0;
}

/* NULL if the log does not have the page. */
static inline const struct ph_logged *ph_journal_latest(const struct ph_store *store,
                                                        ph_page page) {
    return ph_journal_entry(
        store, ph_link_at(&store->notes[ph_stream_of(page)].latest, ph_index_of(page)));
}

static inline struct ph_version ph_logged_version(const struct ph_logged *logged) {
    return (struct ph_version){logged->sum, logged->place ? ph_page_in(PH_STREAM_LOG, logged->place)
                                                          : logged->page};
}

/* An entry counts only once it has been accepted, which cannot fail, or until it is retracted. */
bool ph_journal_add(struct ph_store *store, struct ph_logged logged);
void ph_journal_accept(struct ph_store *store, size_t first);
void ph_journal_retract(struct ph_store *store, size_t first);

void ph_journal_clear(struct ph_store *store);
