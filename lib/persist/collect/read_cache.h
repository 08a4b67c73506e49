/*
 * A direct-mapped cache of a view's data pages, each checked against its checksum on first use.
 *
 * A miss reads the base page with no lock, since nearly all pages are there. The checksum tells
 * whether that was the right version, whatever a checkpoint has done meanwhile. The more pages just
 * below a missed one have been used, the further the cache reads above it, and the other way round.
 */
#pragma once

#include "lib/persist/collect/mark_state.h"
#include "lib/persist/collect/progress.h"

enum ph_frame_state { PH_FRAME_UNCHECKED = 1, PH_FRAME_CHECKED, PH_FRAME_USED, PH_FRAME_STATES };

/* A cache starts zeroed, is never destroyed, and can be started again. */
struct ph_read_cache {
    struct ph_mark_state *state;
    struct ph_disk_progress *progress; /* counts the bytes read and the pages lost */
    size_t checksums;                  /* the offset of the pages' checksums in the mark state */
    size_t mask;                       /* turns a page's index into its frame's */
    PH_VECTOR(char) frames;
    PH_VECTOR(size_t) tags; /* for each frame, its page's index and its ph_frame_state; or 0 */
    struct ph_file_header header; /* a copy, so that reads need no lock */
    size_t zone;                  /* of the last prefetch, in units of its length */
};

bool ph_read_cache_start(struct ph_read_cache *cache, struct ph_mark_state *state,
                         struct ph_disk_progress *progress, size_t checksums, size_t bytes);
void ph_read_cache_end(struct ph_read_cache *cache);

PH_INLINE bool ph_read_cache_has(const struct ph_read_cache *cache, size_t page) {
    return cache->tags.items[page & cache->mask] / PH_FRAME_STATES == page;
}

/* Asks the kernel to start reading the next few megabytes. Repeated calls cost nothing. */
void ph_read_cache_prefetch(struct ph_read_cache *cache, size_t page, bool upwards);

const char *ph_read_cache_fetch(struct ph_read_cache *cache, size_t page);

/* Returns a page, valid until the next call. NULL if it is absent or lost, or after a failure. */
PH_INLINE const char *ph_read_cache_page(struct ph_read_cache *cache, size_t page) {
    return PH_LIKELY(cache->tags.items[page & cache->mask] ==
                     page * PH_FRAME_STATES + PH_FRAME_USED)
               ? cache->frames.items + (page & cache->mask) * PH_PAGE
               : ph_read_cache_fetch(cache, page);
}
