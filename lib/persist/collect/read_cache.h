/*
 * A window: as many of a view's pages of data as a budget allows, each checked on first use.
 *
 * A page is sought at its home first, with no lock, since that is where nearly all are. Its
 * checksum says whether that was right, whatever a checkpoint has done meanwhile. The more of a
 * page's neighbours have been used, upwards or downwards, the further the window reads on.
 */
#pragma once

#include "lib/persist/collect/mark_state.h"

enum ph_frame_state { PH_FRAME_UNCHECKED = 1, PH_FRAME_CHECKED, PH_FRAME_USED, PH_FRAME_STATES };

/* It starts zeroed, is never destroyed, and can be started again. */
struct ph_read_cache {
    struct ph_mark_state *work;
    size_t sums; /* where the work has each page's checksum; a multiple of PH_PAGE */
    size_t mask; /* a page's index with this is its frame */
    struct ph_metadata_mapping frames;
    struct ph_metadata_mapping tags; /* for each frame, its page's index and state; or 0 */
    struct ph_file_header header;
    size_t zone; /* where it last gave the kernel notice */
    uint64_t read_bytes;
    uint64_t lost_pages,
        first_lost; /* damaged beyond help, and read as blank; the first's offset */
};

bool ph_read_cache_start(struct ph_read_cache *window, struct ph_mark_state *work, size_t sums,
                         size_t bytes);
void ph_read_cache_end(struct ph_read_cache *window);

PH_INLINE size_t *ph_read_cache_tag(const struct ph_read_cache *window, size_t page) {
    return (size_t *)window->tags.data + (page & window->mask);
}

/* Whether using the page would cost no read. */
PH_INLINE bool ph_read_cache_has(const struct ph_read_cache *window, size_t page) {
    return *ph_read_cache_tag(window, page) / PH_FRAME_STATES == page;
}

/* Has the kernel start to read what lies some megabytes further on. It may be called often. */
void ph_read_cache_prefetch(struct ph_read_cache *window, size_t page, bool upwards);

const char *ph_read_cache_fetch(struct ph_read_cache *window, size_t page);

/* Until the next call. NULL if it is blank, or if the work has failed. */
PH_INLINE const char *ph_read_cache_page(struct ph_read_cache *window, size_t page) {
    return PH_LIKELY(*ph_read_cache_tag(window, page) == page * PH_FRAME_STATES + PH_FRAME_USED)
               ? (const char *)window->frames.data + (page & window->mask) * PH_PAGE
               : ph_read_cache_fetch(window, page);
}
