/*
 * The disk marker's saved state: a series of pages in the file, of which only some are in memory.
 *
 * The file has two arrays of these pages. For each page, one array holds the last saved version,
 * which stays untouched until the next save is durable. The other takes the page on eviction. A
 * save writes a directory of locations and checksums, and then a header. So a crash at any moment
 * leaves the last save whole. A state whose token is 0 stays in memory, and is never saved.
 */
#pragma once

#include "lib/persist/heap/view.h"

struct ph_mark_state_page {
    uint64_t entry; /* as in the directory; 0 if the page has only ever been zero */
    uint32_t frame; /* the index of its frame in memory plus one, or 0 */
    bool is_dirty;
    bool has_moved; /* to the other array, since the last save */
};

/* A state starts zeroed, is never destroyed, and can be started again. */
struct ph_mark_state {
    struct ph_view *view; /* gives the pager, and takes errors */
    struct ph_mark_state_header header;
    bool has_failed; /* once set, reads mean nothing and saves fail */
    size_t max_frames, used_frames, next_frame;
    PH_VECTOR(struct ph_mark_state_page) pages;
    PH_VECTOR(char) frames;
    PH_VECTOR(uint32_t) owners;                 /* each frame's page */
    uint64_t blank[PH_PAGE / sizeof(uint64_t)]; /* stands in for a page that cannot be fetched */
};

/* Starts a state of zeroed pages. Unless `token` is 0, preallocates all of its space on disk. */
bool ph_mark_state_start(struct ph_mark_state *state, struct ph_view *view, size_t pages,
                         uint64_t token);

/* Reads the header of a token's last save; its `pages` is 0 if none. Needs the pager's lock. */
bool ph_mark_state_find(struct ph_pager *pager, uint64_t token,
                        struct ph_mark_state_header *header);
bool ph_mark_state_resume(struct ph_mark_state *state, struct ph_view *view,
                          struct ph_mark_state_header header);

/* Drops all frames, none of which may be dirty, and limits future frames to about `bytes`. */
bool ph_mark_state_set_budget(struct ph_mark_state *state, size_t bytes);

bool ph_mark_state_save(struct ph_mark_state *state);

/* Frees the state's memory, and leaves the file alone. */
void ph_mark_state_end(struct ph_mark_state *state);

void *ph_mark_state_fetch(struct ph_mark_state *state, size_t page);

/* Returns the bytes from an offset to the end of its page. They are valid until the next call. */
PH_INLINE const void *ph_mark_state_at(struct ph_mark_state *state, size_t offset) {
    const size_t frame = state->pages.items[offset / PH_PAGE].frame;
    return (PH_LIKELY(frame) ? state->frames.items + (frame - 1) * PH_PAGE
                             : (char *)ph_mark_state_fetch(state, offset / PH_PAGE)) +
           offset % PH_PAGE;
}

PH_INLINE void *ph_mark_state_edit(struct ph_mark_state *state, size_t offset) {
    void *bytes = (void *)ph_mark_state_at(state, offset);
    state->pages.items[offset / PH_PAGE].is_dirty = true;
    return bytes;
}

/* These copy ranges that may cross pages. Storing unchanged bytes leaves a page clean. */
void ph_mark_state_load(struct ph_mark_state *state, size_t offset, void *bytes, size_t size);
void ph_mark_state_store(struct ph_mark_state *state, size_t offset, const void *bytes,
                         size_t size);
