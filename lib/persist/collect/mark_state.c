#include "lib/persist/collect/mark_state.h"

#include "lib/persist/pager/checksum.h"
#include "lib/persist/pager/header.h"
#include "lib/persist/pager/stream.h"
#include "lib/persist/pager/wal.h"

#include <string.h>

enum {
    /* The lowest bit of a directory entry says which array has the page. */
    ARRAY = 1,
    /* Enough that one step of the marker does not evict what the next needs. */
    MIN_FRAMES = 4,
};

struct header_page {
    struct ph_mark_state_header header;
    char rest[PH_PAGE - sizeof(struct ph_mark_state_header)];
};

static char *frame_at(const struct ph_mark_state *state, size_t frame) {
    return state->frames.items + frame * PH_PAGE;
}

static size_t directory_pages(struct ph_mark_state_header header) {
    return (header.pages + PH_CHECKSUMS_PER_PAGE - 1) / PH_CHECKSUMS_PER_PAGE;
}

static ph_page_id directory_location(struct ph_mark_state_header header, size_t index) {
    return ph_page_in(PH_STREAM_MARK_STATE,
                      PH_MARK_STATE_HEADERS + header.saves % 2 * directory_pages(header) + index);
}

static uint64_t directory_seed(struct ph_mark_state_header header, size_t index) {
    return header.token ^ header.saves << 32 ^ index;
}

static ph_page_id page_location(struct ph_mark_state_header header, size_t page, uint64_t array) {
    return ph_page_in(PH_STREAM_MARK_STATE, PH_MARK_STATE_HEADERS + 2 * directory_pages(header) +
                                                array * header.pages + page);
}

static uint64_t stream_pages(struct ph_mark_state_header header) {
    return ph_index_of(page_location(header, header.pages, ARRAY));
}

/* Returns a page's directory entry, which is never 0. */
static uint64_t entry_for(const void *bytes, size_t page, uint64_t array) {
    return ph_page_checksum(bytes, ph_page_in(PH_STREAM_MARK_STATE, page)) << 2 | 2 | array;
}

static bool set_up(struct ph_mark_state *state, struct ph_view *view,
                   struct ph_mark_state_header header) {
    ph_mark_state_end(state);
    state->view = view;
    state->header = header;
    state->has_failed = false;
    return (header.pages < UINT32_MAX && ph_vector_reserve(&state->pages, header.pages)) ||
           ph_error_no_memory(view->error);
}

bool ph_mark_state_start(struct ph_mark_state *state, struct ph_view *view, size_t pages,
                         uint64_t token) {
    const struct ph_mark_state_header header = {.token = token, .pages = pages};
    return set_up(state, view, header) &&
           (!token || PH_WITH_PAGER(view, ph_pager_preallocate(view->pager, PH_STREAM_MARK_STATE,
                                                               stream_pages(header))));
}

bool ph_mark_state_find(struct ph_pager *pager, uint64_t token,
                        struct ph_mark_state_header *header) {
    *header = (struct ph_mark_state_header){0};
    const uint64_t capacity = ph_stream_capacity(&pager->header, PH_STREAM_MARK_STATE);
    for (size_t copy = 0; token && capacity && copy < PH_MARK_STATE_HEADERS; copy++) {
        struct header_page page;
        if (!ph_stream_read(pager, ph_page_in(PH_STREAM_MARK_STATE, copy), 1, &page))
            return false;
        if (ph_embedded_checksum_matches(&page, token) && page.header.token == token &&
            page.header.saves > header->saves && page.header.pages < capacity &&
            stream_pages(page.header) <= capacity)
            *header = page.header;
    }
    return true;
}

static bool fail_damaged(struct ph_pager *pager) {
    return PH_DAMAGED(&pager->error, "a page of its collector's work fails its checksum");
}

static bool read_directory(struct ph_mark_state *state) {
    struct ph_pager *pager = state->view->pager;
    struct ph_checksum_page entries;
    for (size_t page = 0; page < state->header.pages; page++) {
        const size_t index = page / PH_CHECKSUMS_PER_PAGE;
        if (page % PH_CHECKSUMS_PER_PAGE == 0) {
            if (!ph_stream_read(pager, directory_location(state->header, index), 1, &entries))
                return false;
            if (!ph_embedded_checksum_matches(&entries, directory_seed(state->header, index)))
                return fail_damaged(pager);
        }
        state->pages.items[page].entry = entries.checksums[page % PH_CHECKSUMS_PER_PAGE];
    }
    return true;
}

/* Syncs first, since the header that a killed process wrote may be only in the kernel's cache. */
bool ph_mark_state_resume(struct ph_mark_state *state, struct ph_view *view,
                          struct ph_mark_state_header header) {
    return set_up(state, view, header) &&
           PH_WITH_PAGER(view, ph_wal_may_write(view->pager) &&
                                   ph_pager_sync(view->pager, "the work that is resumed") &&
                                   read_directory(state));
}

bool ph_mark_state_set_budget(struct ph_mark_state *state, size_t bytes) {
    for (size_t frame = 0; frame < state->used_frames; frame++)
        state->pages.items[state->owners.items[frame]].frame = 0;
    ph_vector_free(&state->frames);
    state->used_frames = state->next_frame = 0;
    state->max_frames = ph_min(
        state->header.pages, state->header.token ? ph_max(bytes / PH_PAGE, MIN_FRAMES) : SIZE_MAX);
    return (ph_vector_reserve(&state->frames, state->max_frames * PH_PAGE) &&
            ph_vector_reserve(&state->owners, state->max_frames)) ||
           ph_error_no_memory(state->view->error);
}

/* Adds a page to the pager's write batch, in the array that the last save does not use. */
static bool write_page(struct ph_mark_state *state, size_t page) {
    struct ph_pager *pager = state->view->pager;
    struct ph_mark_state_page *info = &state->pages.items[page];
    const uint64_t array = (info->entry & ARRAY) ^ (info->entry && !info->has_moved);
    void *room = ph_batch_reserve(pager, page_location(state->header, page, array));
    if (!room)
        return false;
    info->entry = entry_for(memcpy(room, frame_at(state, info->frame - 1), PH_PAGE), page, array);
    info->is_dirty = false;
    info->has_moved = true;
    ph_batch_add(pager);
    return true;
}

static bool evict(struct ph_mark_state *state, size_t page) {
    struct ph_view *view = state->view;
    const bool is_out =
        !state->pages.items[page].is_dirty ||
        PH_WITH_PAGER(view, ph_wal_may_write(view->pager) && write_page(state, page) &&
                                ph_batch_flush(view->pager));
    state->pages.items[page].frame = 0;
    return is_out;
}

static bool read_page(struct ph_mark_state *state, size_t page, void *bytes) {
    struct ph_view *view = state->view;
    const uint64_t entry = state->pages.items[page].entry;
    if (!entry)
        return memset(bytes, 0, PH_PAGE);
    return PH_WITH_PAGER(
        view,
        ph_stream_read(view->pager, page_location(state->header, page, entry & ARRAY), 1, bytes) &&
            (entry_for(bytes, page, entry & ARRAY) == entry || fail_damaged(view->pager)));
}

/* Reuses the frames in rotation, which suits a marker that passes over the heap again and again. */
void *ph_mark_state_fetch(struct ph_mark_state *state, size_t page) {
    const size_t frame = state->next_frame;
    uint32_t *owner = &state->owners.items[frame];
    state->has_failed = state->has_failed ||
                        (frame < state->used_frames && !evict(state, *owner)) ||
                        !read_page(state, page, frame_at(state, frame));
    if (state->has_failed)
        return memset(state->blank, 0, sizeof state->blank);
    *owner = (uint32_t)page;
    state->pages.items[page].frame = (uint32_t)frame + 1;
    state->used_frames = ph_max(state->used_frames, frame + 1);
    state->next_frame = (frame + 1) % state->max_frames;
    return frame_at(state, frame);
}

void ph_mark_state_load(struct ph_mark_state *state, size_t offset, void *bytes, size_t size) {
    for (size_t done = 0, part; done < size; done += part) {
        part = ph_min(size - done, PH_PAGE - (offset + done) % PH_PAGE);
        memcpy((char *)bytes + done, ph_mark_state_at(state, offset + done), part);
    }
}

void ph_mark_state_store(struct ph_mark_state *state, size_t offset, const void *bytes,
                         size_t size) {
    for (size_t done = 0, part; done < size; done += part) {
        part = ph_min(size - done, PH_PAGE - (offset + done) % PH_PAGE);
        if (memcmp(ph_mark_state_at(state, offset + done), (const char *)bytes + done, part) != 0)
            memcpy(ph_mark_state_edit(state, offset + done), (const char *)bytes + done, part);
    }
}

static bool write_directory(struct ph_mark_state *state) {
    struct ph_pager *pager = state->view->pager;
    for (size_t index = 0; index < directory_pages(state->header); index++) {
        struct ph_checksum_page *entries =
            ph_batch_reserve(pager, directory_location(state->header, index));
        if (!entries)
            return false;
        for (size_t at = 0; at < PH_CHECKSUMS_PER_PAGE; at++) {
            const size_t page = index * PH_CHECKSUMS_PER_PAGE + at;
            entries->checksums[at] =
                page < state->header.pages ? state->pages.items[page].entry : 0;
        }
        ph_embed_checksum(entries, directory_seed(state->header, index));
        ph_batch_add(pager);
    }
    return true;
}

static bool save(struct ph_mark_state *state) {
    struct ph_pager *pager = state->view->pager;
    state->header.saves++;
    for (size_t page = 0; page < state->header.pages; page++) {
        if (state->pages.items[page].is_dirty && !write_page(state, page))
            return false;
        state->pages.items[page].has_moved = false;
    }
    struct header_page page = {.header = state->header};
    const uint64_t copy = state->header.saves % PH_MARK_STATE_HEADERS;
    ph_embed_checksum(&page, state->header.token);
    return write_directory(state) && ph_batch_flush(pager) &&
           ph_pager_sync(pager, "a collector's work") &&
           ph_stream_write(pager, ph_page_in(PH_STREAM_MARK_STATE, copy), 1, &page) &&
           ph_pager_sync(pager, "the head of that work");
}

bool ph_mark_state_save(struct ph_mark_state *state) {
    struct ph_view *view = state->view;
    state->has_failed =
        state->has_failed || !PH_WITH_PAGER(view, ph_wal_may_write(view->pager) && save(state));
    return !state->has_failed;
}

void ph_mark_state_end(struct ph_mark_state *state) {
    ph_vector_free(&state->pages);
    ph_vector_free(&state->frames);
    ph_vector_free(&state->owners);
    state->used_frames = 0;
}
