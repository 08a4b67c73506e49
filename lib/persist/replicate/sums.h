/* Sums: the checksum of each page of a commit. A replica's tell a sender which pages it lacks. */
#pragma once

#include "lib/persist/heap/view.h"
#include "lib/persist/replicate/format.h"

/* Starts zeroed, as the sums of an empty heap. They take 0.2% of the heap's size. */
struct ph_sums {
    uint64_t origin, slices, digest;
    PH_VECTOR(uint64_t) checksums[PH_REPLICATED_STREAMS];
};

/* Makes room for a heap of this length, if that is longer. */
bool ph_sums_grow(struct ph_sums *sums, uint64_t slices, struct ph_error *error);

/* Sets a checksum for which there is room, and returns whether that has changed it. */
static inline bool ph_sums_set(struct ph_sums *sums, ph_page_id page, uint64_t checksum) {
    uint64_t *stored = &sums->checksums[ph_stream_of(page)].items[ph_index_of(page)];
    if (*stored == checksum)
        return false;
    sums->digest += checksum - *stored;
    *stored = checksum;
    return true;
}

static inline uint64_t ph_sums_get(const struct ph_sums *sums, ph_page_id page) {
    return sums->checksums[ph_stream_of(page)].items[ph_index_of(page)];
}

/*
 * Takes the sums of a view, which reads no data. `suspects` has a set for each stream of the only
 * pages that may differ. Any page whose sum changes joins `changed`. Both may be NULL.
 */
typedef PH_VECTOR(ph_page_id) ph_page_vector;
bool ph_sums_update(struct ph_sums *sums, struct ph_view *view, const struct ph_bitset *suspects,
                    ph_page_vector *changed);

/* Reading needs empty sums. */
bool ph_sums_write(const struct ph_sums *sums, struct ph_channel *channel, struct ph_error *error);
bool ph_sums_read(struct ph_sums *sums, struct ph_channel *channel, struct ph_error *error);

void ph_sums_free(struct ph_sums *sums);
