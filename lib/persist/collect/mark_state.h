/*
 * A collector's work: an array of pages in the file, of which only some are in memory.
 *
 * Each page has two places. One holds it as it was last SAVED, and is left alone until the next
 * save is durable; the other takes it when it leaves memory. A save writes a directory of places
 * and checksums, and then a head. So a crash at any moment leaves the last save whole.
 *
 * Work that is not on disk stays in memory, all of it.
 */
#pragma once

#include "lib/persist/heap/view.h"

struct ph_mark_state_page {
    uint64_t entry; /* as in the directory; 0 if the page has only ever been zero */
    uint32_t frame; /* one more than where it is in memory, or 0 */
    bool is_dirty;
    bool has_moved; /* since the last save */
};

/* It starts zeroed, is never destroyed, and can be started again. */
struct ph_mark_state {
    struct ph_view *view; /* for its store, its locks and its trouble */
    struct ph_mark_state_header head;
    bool is_on_disk;
    bool has_failed; /* nothing read since then is to be believed, and nothing more is saved */
    size_t most_frames, used_frames, hand;
    struct ph_metadata_mapping notes, frames, owners; /* the last has each frame's page */
    uint64_t spare[PH_PAGE / sizeof(uint64_t)];
};

/* All zero, and with a token on disk, where all its space is reserved now. */
bool ph_mark_state_start(struct ph_mark_state *work, struct ph_view *view, size_t pages,
                         uint64_t token);

/* The head of the last save with this token. Its `pages` is 0 if there is none. */
bool ph_mark_state_find(struct ph_view *view, uint64_t token, struct ph_mark_state_header *head);

/* From that save. */
bool ph_mark_state_resume(struct ph_mark_state *work, struct ph_view *view,
                          struct ph_mark_state_header head);

/* Empties the memory, none of which may be dirty, and from now on uses about this much. */
bool ph_mark_state_set_budget(struct ph_mark_state *work, size_t bytes);

bool ph_mark_state_save(struct ph_mark_state *work);

/* Gives its memory back, and leaves the file alone. */
void ph_mark_state_end(struct ph_mark_state *work);

void *ph_mark_state_fetch(struct ph_mark_state *work, size_t page);

/* What lies at an offset, up to the end of that page and until the next call. */
PH_INLINE const void *ph_mark_state_at(struct ph_mark_state *work, size_t offset) {
    const size_t frame = ((struct ph_mark_state_page *)work->notes.data)[offset / PH_PAGE].frame;
    return (PH_LIKELY(frame) ? (char *)work->frames.data + (frame - 1) * PH_PAGE
                             : (char *)ph_mark_state_fetch(work, offset / PH_PAGE)) +
           offset % PH_PAGE;
}

PH_INLINE void *ph_mark_state_edit(struct ph_mark_state *work, size_t offset) {
    void *bytes = (void *)ph_mark_state_at(work, offset);
    ((struct ph_mark_state_page *)work->notes.data)[offset / PH_PAGE].is_dirty = true;
    return bytes;
}

/* These may cross pages. Storing what is there already costs no write. */
void ph_mark_state_load(struct ph_mark_state *work, size_t offset, void *bytes, size_t size);
void ph_mark_state_store(struct ph_mark_state *work, size_t offset, const void *bytes, size_t size);
