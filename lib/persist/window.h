/*
 * A window: as many of a view's pages of data as a budget allows, each checked on first use.
 *
 * A page is sought at its home first, with no lock, since that is where nearly all are. Its
 * checksum says whether that was right, whatever a checkpoint has done meanwhile. The more of a
 * page's neighbours have been used, upwards or downwards, the further the window reads on.
 */
#pragma once

#include "lib/persist/work.h"

enum ph_window_state {
    PH_WINDOW_UNCHECKED = 1,
    PH_WINDOW_CHECKED,
    PH_WINDOW_USED,
    PH_WINDOW_STATES
};

/* It starts zeroed, is never destroyed, and can be started again. */
struct ph_window {
    struct ph_work *work;
    size_t sums; /* where the work has each page's checksum; a multiple of PH_PAGE */
    size_t mask; /* a page's index with this is its frame */
    struct ph_area frames;
    struct ph_area tags; /* for each frame, its page's index and state; or 0 */
    struct ph_header header;
    size_t zone; /* where it last gave the kernel notice */
    uint64_t read_bytes;
    uint64_t lost_pages,
        first_lost; /* damaged beyond help, and read as blank; the first's offset */
};

bool ph_window_start(struct ph_window *window, struct ph_work *work, size_t sums, size_t bytes);
void ph_window_end(struct ph_window *window);

PH_INLINE size_t *ph_window_tag(const struct ph_window *window, size_t page) {
    return (size_t *)window->tags.data + (page & window->mask);
}

/* Whether using the page would cost no read. */
PH_INLINE bool ph_window_has(const struct ph_window *window, size_t page) {
    return *ph_window_tag(window, page) / PH_WINDOW_STATES == page;
}

/* Has the kernel start to read what lies some megabytes further on. It may be called often. */
void ph_window_expect(struct ph_window *window, size_t page, bool upwards);

const char *ph_window_fetch(struct ph_window *window, size_t page);

/* Until the next call. NULL if it is blank, or if the work has failed. */
PH_INLINE const char *ph_window_page(struct ph_window *window, size_t page) {
    return PH_LIKELY(*ph_window_tag(window, page) == page * PH_WINDOW_STATES + PH_WINDOW_USED)
               ? (const char *)window->frames.data + (page & window->mask) * PH_PAGE
               : ph_window_fetch(window, page);
}
