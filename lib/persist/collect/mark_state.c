#include "lib/persist/collect/mark_state.h"

#include "lib/persist/pager/checksum.h"
#include "lib/persist/pager/header.h"
#include "lib/persist/pager/stream.h"
#include "lib/persist/pager/wal.h"

#include <string.h>

enum {
    /* The lowest bit of a directory's entry says which of its two places the page is in. */
    SIDE = 1,
    /* Enough that one step of a tour does not evict what the next needs. */
    MIN_FRAMES = 4,
};

struct head_page {
    struct ph_mark_state_header head;
    char rest[PH_PAGE - sizeof(struct ph_mark_state_header)];
};

static struct ph_mark_state_page *note_of(const struct ph_mark_state *work, size_t page) {
    return (struct ph_mark_state_page *)work->notes.data + page;
}

static char *frame_at(const struct ph_mark_state *work, size_t frame) {
    return (char *)work->frames.data + frame * PH_PAGE;
}

static size_t directory_pages(struct ph_mark_state_header head) {
    return (head.pages + PH_CHECKSUMS_PER_PAGE - 1) / PH_CHECKSUMS_PER_PAGE;
}

static ph_page_id directory_place(struct ph_mark_state_header head, size_t index) {
    return ph_page_in(PH_STREAM_MARK_STATE,
                      PH_MARK_STATE_HEADERS + head.saves % 2 * directory_pages(head) + index);
}

static uint64_t directory_seed(struct ph_mark_state_header head, size_t index) {
    return head.token ^ head.saves << 32 ^ index;
}

static ph_page_id page_place(struct ph_mark_state_header head, size_t page, uint64_t side) {
    return ph_page_in(PH_STREAM_MARK_STATE,
                      PH_MARK_STATE_HEADERS + 2 * directory_pages(head) + side * head.pages + page);
}

static uint64_t stream_pages(struct ph_mark_state_header head) {
    return ph_index_of(page_place(head, head.pages, SIDE));
}

/* Never 0. */
static uint64_t entry_for(const void *bytes, size_t page, uint64_t side) {
    return ph_page_checksum(bytes, ph_page_in(PH_STREAM_MARK_STATE, page)) << 2 | 2 | side;
}

static bool set_up(struct ph_mark_state *work, struct ph_view *view,
                   struct ph_mark_state_header head) {
    ph_mark_state_end(work);
    work->view = view;
    work->head = head;
    work->is_on_disk = head.token;
    work->has_failed = false;
    return (head.pages < UINT32_MAX &&
            ph_metadata_reserve(&work->notes, head.pages * sizeof(struct ph_mark_state_page))) ||
           ph_view_fail_no_memory(view);
}

bool ph_mark_state_start(struct ph_mark_state *work, struct ph_view *view, size_t pages,
                         uint64_t token) {
    if (!set_up(work, view, (struct ph_mark_state_header){.token = token, .pages = pages}))
        return false;
    return !token || ph_view_leave(view, ph_view_enter(view) &&
                                             ph_pager_preallocate(view->pager, PH_STREAM_MARK_STATE,
                                                                  stream_pages(work->head)));
}

static bool find_head(struct ph_pager *pager, uint64_t token, struct ph_mark_state_header *head) {
    const uint64_t capacity = ph_stream_capacity(&pager->header, PH_STREAM_MARK_STATE);
    for (size_t copy = 0; token && capacity && copy < PH_MARK_STATE_HEADERS; copy++) {
        struct head_page page;
        if (!ph_stream_read(pager, ph_page_in(PH_STREAM_MARK_STATE, copy), 1, &page))
            return false;
        if (ph_embedded_checksum_matches(&page, token) && page.head.token == token &&
            page.head.saves > head->saves && page.head.pages < capacity &&
            stream_pages(page.head) <= capacity)
            *head = page.head;
    }
    return true;
}

bool ph_mark_state_find(struct ph_view *view, uint64_t token, struct ph_mark_state_header *head) {
    *head = (struct ph_mark_state_header){0};
    return ph_view_leave(view, ph_view_enter(view) && find_head(view->pager, token, head));
}

static bool is_damaged(struct ph_pager *pager) {
    return PH_DAMAGED(pager, "a page of its collector's work fails its checksum");
}

static bool read_directory(struct ph_mark_state *work) {
    struct ph_pager *pager = work->view->pager;
    struct ph_checksum_page entries;
    for (size_t page = 0; page < work->head.pages; page++) {
        const size_t index = page / PH_CHECKSUMS_PER_PAGE;
        if (page % PH_CHECKSUMS_PER_PAGE == 0 &&
            (!ph_stream_read(pager, directory_place(work->head, index), 1, &entries) ||
             (!ph_embedded_checksum_matches(&entries, directory_seed(work->head, index)) &&
              !is_damaged(pager))))
            return false;
        note_of(work, page)->entry = entries.checksums[page % PH_CHECKSUMS_PER_PAGE];
    }
    return true;
}

/* The head of a process that was killed may be in the kernel's cache only. */
bool ph_mark_state_resume(struct ph_mark_state *work, struct ph_view *view,
                          struct ph_mark_state_header head) {
    return set_up(work, view, head) &&
           ph_view_leave(view, ph_view_enter(view) && ph_wal_may_write(view->pager) &&
                                   ph_pager_sync(view->pager, "the work that is resumed") &&
                                   read_directory(work));
}

bool ph_mark_state_set_budget(struct ph_mark_state *work, size_t bytes) {
    for (size_t frame = 0; frame < work->used_frames; frame++)
        note_of(work, ((uint32_t *)work->owners.data)[frame])->frame = 0;
    ph_metadata_unmap(&work->frames);
    work->used_frames = work->hand = 0;
    work->most_frames =
        ph_min(work->head.pages, work->is_on_disk ? ph_max(bytes / PH_PAGE, MIN_FRAMES) : SIZE_MAX);
    return (ph_metadata_reserve(&work->frames, work->most_frames * PH_PAGE) &&
            ph_metadata_reserve(&work->owners, work->most_frames * sizeof(uint32_t))) ||
           ph_view_fail_no_memory(work->view);
}

/* Adds it to the store's batch. */
static bool put_page(struct ph_mark_state *work, size_t page) {
    struct ph_pager *pager = work->view->pager;
    struct ph_mark_state_page *note = note_of(work, page);
    const uint64_t side = (note->entry & SIDE) ^ (note->entry && !note->has_moved);
    void *room = ph_batch_reserve(pager, page_place(work->head, page, side));
    if (!room)
        return false;
    note->entry = entry_for(memcpy(room, frame_at(work, note->frame - 1), PH_PAGE), page, side);
    note->is_dirty = false;
    note->has_moved = true;
    ph_batch_add(pager);
    return true;
}

static bool evict(struct ph_mark_state *work, size_t page) {
    struct ph_view *view = work->view;
    const bool is_out =
        !note_of(work, page)->is_dirty ||
        ph_view_leave(view, ph_view_enter(view) && ph_wal_may_write(view->pager) &&
                                put_page(work, page) && ph_batch_flush(view->pager));
    note_of(work, page)->frame = 0;
    return is_out;
}

static bool read_page(struct ph_mark_state *work, size_t page, void *bytes) {
    struct ph_view *view = work->view;
    const uint64_t entry = note_of(work, page)->entry;
    if (!entry)
        return memset(bytes, 0, PH_PAGE);
    return ph_view_leave(
        view,
        ph_view_enter(view) &&
            ph_stream_read(view->pager, page_place(work->head, page, entry & SIDE), 1, bytes) &&
            (entry_for(bytes, page, entry & SIDE) == entry || is_damaged(view->pager)));
}

/* Frames are used in turn, which suits a tour that goes round and round. */
void *ph_mark_state_fetch(struct ph_mark_state *work, size_t page) {
    const size_t frame = work->hand;
    uint32_t *owner = (uint32_t *)work->owners.data + frame;
    work->has_failed = work->has_failed || (frame < work->used_frames && !evict(work, *owner)) ||
                       !read_page(work, page, frame_at(work, frame));
    if (work->has_failed)
        return memset(work->spare, 0, sizeof work->spare);
    *owner = (uint32_t)page;
    note_of(work, page)->frame = (uint32_t)frame + 1;
    work->used_frames = ph_max(work->used_frames, frame + 1);
    work->hand = (frame + 1) % work->most_frames;
    return frame_at(work, frame);
}

void ph_mark_state_load(struct ph_mark_state *work, size_t offset, void *bytes, size_t size) {
    for (size_t done = 0, part; done < size; done += part) {
        part = ph_min(size - done, PH_PAGE - (offset + done) % PH_PAGE);
        memcpy((char *)bytes + done, ph_mark_state_at(work, offset + done), part);
    }
}

void ph_mark_state_store(struct ph_mark_state *work, size_t offset, const void *bytes,
                         size_t size) {
    for (size_t done = 0, part; done < size; done += part) {
        part = ph_min(size - done, PH_PAGE - (offset + done) % PH_PAGE);
        if (memcmp(ph_mark_state_at(work, offset + done), (const char *)bytes + done, part) != 0)
            memcpy(ph_mark_state_edit(work, offset + done), (const char *)bytes + done, part);
    }
}

static bool put_directory(struct ph_mark_state *work) {
    struct ph_pager *pager = work->view->pager;
    for (size_t index = 0; index < directory_pages(work->head); index++) {
        struct ph_checksum_page *entries =
            ph_batch_reserve(pager, directory_place(work->head, index));
        if (!entries)
            return false;
        for (size_t place = 0, page = index * PH_CHECKSUMS_PER_PAGE; place < PH_CHECKSUMS_PER_PAGE;
             place++, page++)
            entries->checksums[place] = page < work->head.pages ? note_of(work, page)->entry : 0;
        ph_embed_checksum(entries, directory_seed(work->head, index));
        ph_batch_add(pager);
    }
    return true;
}

static bool save(struct ph_mark_state *work) {
    struct ph_pager *pager = work->view->pager;
    work->head.saves++;
    for (size_t page = 0; page < work->head.pages; page++) {
        if (note_of(work, page)->is_dirty && !put_page(work, page))
            return false;
        note_of(work, page)->has_moved = false;
    }
    struct head_page head = {.head = work->head};
    ph_embed_checksum(&head, work->head.token);
    return put_directory(work) && ph_batch_flush(pager) &&
           ph_pager_sync(pager, "a collector's work") &&
           ph_stream_write(
               pager, ph_page_in(PH_STREAM_MARK_STATE, work->head.saves % PH_MARK_STATE_HEADERS), 1,
               &head) &&
           ph_pager_sync(pager, "the head of that work");
}

bool ph_mark_state_save(struct ph_mark_state *work) {
    struct ph_view *view = work->view;
    work->has_failed =
        work->has_failed ||
        !ph_view_leave(view, ph_view_enter(view) && ph_wal_may_write(view->pager) && save(work));
    return !work->has_failed;
}

void ph_mark_state_end(struct ph_mark_state *work) {
    ph_metadata_unmap(&work->notes);
    ph_metadata_unmap(&work->frames);
    ph_metadata_unmap(&work->owners);
    work->used_frames = 0;
}
