#include "lib/persist/work.h"

#include "lib/persist/checksum.h"
#include "lib/persist/header.h"
#include "lib/persist/log.h"
#include "lib/persist/stream.h"

#include <string.h>

enum {
    /* The lowest bit of a directory's entry says which of its two places the page is in. */
    SIDE = 1,
    /* Enough that one step of a tour does not evict what the next needs. */
    LEAST_FRAMES = 4,
};

struct head_page {
    struct ph_work_head head;
    char rest[PH_PAGE - sizeof(struct ph_work_head)];
};

static struct ph_work_note *note_of(const struct ph_work *work, size_t page) {
    return (struct ph_work_note *)work->notes.data + page;
}

static char *frame_at(const struct ph_work *work, size_t frame) {
    return (char *)work->frames.data + frame * PH_PAGE;
}

static size_t directory_pages(struct ph_work_head head) {
    return (head.pages + PH_PAGE_SUMS - 1) / PH_PAGE_SUMS;
}

static ph_page directory_place(struct ph_work_head head, size_t index) {
    return ph_page_in(PH_STREAM_WORK,
                      PH_WORK_HEADS + head.saves % 2 * directory_pages(head) + index);
}

static uint64_t directory_seed(struct ph_work_head head, size_t index) {
    return head.token ^ head.saves << 32 ^ index;
}

static ph_page page_place(struct ph_work_head head, size_t page, uint64_t side) {
    return ph_page_in(PH_STREAM_WORK,
                      PH_WORK_HEADS + 2 * directory_pages(head) + side * head.pages + page);
}

static uint64_t stream_pages(struct ph_work_head head) {
    return ph_index_of(page_place(head, head.pages, SIDE));
}

/* Never 0. */
static uint64_t entry_for(const void *bytes, size_t page, uint64_t side) {
    return ph_page_sum(bytes, ph_page_in(PH_STREAM_WORK, page)) << 2 | 2 | side;
}

static bool set_up(struct ph_work *work, struct ph_view *view, struct ph_work_head head) {
    ph_work_end(work);
    work->view = view;
    work->head = head;
    work->is_on_disk = head.token;
    work->has_failed = false;
    return (head.pages < UINT32_MAX &&
            ph_area_reserve(&work->notes, head.pages * sizeof(struct ph_work_note))) ||
           ph_view_lacks_memory(view);
}

bool ph_work_start(struct ph_work *work, struct ph_view *view, size_t pages, uint64_t token) {
    if (!set_up(work, view, (struct ph_work_head){.token = token, .pages = pages}))
        return false;
    return !token || ph_view_leave(view, ph_view_enter(view) &&
                                             ph_header_set_aside(view->store, PH_STREAM_WORK,
                                                                 stream_pages(work->head)));
}

static bool find_head(struct ph_store *store, uint64_t token, struct ph_work_head *head) {
    const uint64_t capacity = ph_stream_capacity(&store->header, PH_STREAM_WORK);
    for (size_t copy = 0; token && capacity && copy < PH_WORK_HEADS; copy++) {
        struct head_page page;
        if (!ph_stream_read(store, ph_page_in(PH_STREAM_WORK, copy), 1, &page))
            return false;
        if (ph_is_sealed(&page, token) && page.head.token == token &&
            page.head.saves > head->saves && page.head.pages < capacity &&
            stream_pages(page.head) <= capacity)
            *head = page.head;
    }
    return true;
}

bool ph_work_find(struct ph_view *view, uint64_t token, struct ph_work_head *head) {
    *head = (struct ph_work_head){0};
    return ph_view_leave(view, ph_view_enter(view) && find_head(view->store, token, head));
}

static bool is_damaged(struct ph_store *store) {
    return PH_DAMAGED(store, "a page of its collector's work fails its checksum");
}

static bool read_directory(struct ph_work *work) {
    struct ph_store *store = work->view->store;
    struct ph_sum_page entries;
    for (size_t page = 0; page < work->head.pages; page++) {
        const size_t index = page / PH_PAGE_SUMS;
        if (page % PH_PAGE_SUMS == 0 &&
            (!ph_stream_read(store, directory_place(work->head, index), 1, &entries) ||
             (!ph_is_sealed(&entries, directory_seed(work->head, index)) && !is_damaged(store))))
            return false;
        note_of(work, page)->entry = entries.sums[page % PH_PAGE_SUMS];
    }
    return true;
}

/* The head of a process that was killed may be in the kernel's cache only. */
bool ph_work_resume(struct ph_work *work, struct ph_view *view, struct ph_work_head head) {
    return set_up(work, view, head) &&
           ph_view_leave(view, ph_view_enter(view) && ph_log_may_write(view->store) &&
                                   ph_store_sync(view->store, "the work that is resumed") &&
                                   read_directory(work));
}

bool ph_work_budget(struct ph_work *work, size_t bytes) {
    for (size_t frame = 0; frame < work->used_frames; frame++)
        note_of(work, ((uint32_t *)work->owners.data)[frame])->frame = 0;
    ph_area_drop(&work->frames);
    work->used_frames = work->hand = 0;
    work->most_frames = ph_min(work->head.pages,
                               work->is_on_disk ? ph_max(bytes / PH_PAGE, LEAST_FRAMES) : SIZE_MAX);
    return (ph_area_reserve(&work->frames, work->most_frames * PH_PAGE) &&
            ph_area_reserve(&work->owners, work->most_frames * sizeof(uint32_t))) ||
           ph_view_lacks_memory(work->view);
}

/* Adds it to the store's batch. */
static bool put_page(struct ph_work *work, size_t page) {
    struct ph_store *store = work->view->store;
    struct ph_work_note *note = note_of(work, page);
    const uint64_t side = (note->entry & SIDE) ^ (note->entry && !note->has_moved);
    void *room = ph_batch_room(store, page_place(work->head, page, side));
    if (!room)
        return false;
    note->entry = entry_for(memcpy(room, frame_at(work, note->frame - 1), PH_PAGE), page, side);
    note->is_dirty = false;
    note->has_moved = true;
    ph_batch_add(store);
    return true;
}

static bool evict(struct ph_work *work, size_t page) {
    struct ph_view *view = work->view;
    const bool is_out =
        !note_of(work, page)->is_dirty ||
        ph_view_leave(view, ph_view_enter(view) && ph_log_may_write(view->store) &&
                                put_page(work, page) && ph_batch_flush(view->store));
    note_of(work, page)->frame = 0;
    return is_out;
}

static bool read_page(struct ph_work *work, size_t page, void *bytes) {
    struct ph_view *view = work->view;
    const uint64_t entry = note_of(work, page)->entry;
    if (!entry)
        return memset(bytes, 0, PH_PAGE);
    return ph_view_leave(
        view,
        ph_view_enter(view) &&
            ph_stream_read(view->store, page_place(work->head, page, entry & SIDE), 1, bytes) &&
            (entry_for(bytes, page, entry & SIDE) == entry || is_damaged(view->store)));
}

/* Frames are used in turn, which suits a tour that goes round and round. */
void *ph_work_fetch(struct ph_work *work, size_t page) {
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

void ph_work_load(struct ph_work *work, size_t offset, void *bytes, size_t size) {
    for (size_t done = 0, part; done < size; done += part) {
        part = ph_min(size - done, PH_PAGE - (offset + done) % PH_PAGE);
        memcpy((char *)bytes + done, ph_work_at(work, offset + done), part);
    }
}

void ph_work_store(struct ph_work *work, size_t offset, const void *bytes, size_t size) {
    for (size_t done = 0, part; done < size; done += part) {
        part = ph_min(size - done, PH_PAGE - (offset + done) % PH_PAGE);
        if (memcmp(ph_work_at(work, offset + done), (const char *)bytes + done, part) != 0)
            memcpy(ph_work_edit(work, offset + done), (const char *)bytes + done, part);
    }
}

static bool put_directory(struct ph_work *work) {
    struct ph_store *store = work->view->store;
    for (size_t index = 0; index < directory_pages(work->head); index++) {
        struct ph_sum_page *entries = ph_batch_room(store, directory_place(work->head, index));
        if (!entries)
            return false;
        for (size_t place = 0, page = index * PH_PAGE_SUMS; place < PH_PAGE_SUMS; place++, page++)
            entries->sums[place] = page < work->head.pages ? note_of(work, page)->entry : 0;
        ph_seal(entries, directory_seed(work->head, index));
        ph_batch_add(store);
    }
    return true;
}

static bool save(struct ph_work *work) {
    struct ph_store *store = work->view->store;
    work->head.saves++;
    for (size_t page = 0; page < work->head.pages; page++) {
        if (note_of(work, page)->is_dirty && !put_page(work, page))
            return false;
        note_of(work, page)->has_moved = false;
    }
    struct head_page head = {.head = work->head};
    ph_seal(&head, work->head.token);
    return put_directory(work) && ph_batch_flush(store) &&
           ph_store_sync(store, "a collector's work") &&
           ph_stream_write(store, ph_page_in(PH_STREAM_WORK, work->head.saves % PH_WORK_HEADS), 1,
                           &head) &&
           ph_store_sync(store, "the head of that work");
}

bool ph_work_save(struct ph_work *work) {
    struct ph_view *view = work->view;
    work->has_failed =
        work->has_failed ||
        !ph_view_leave(view, ph_view_enter(view) && ph_log_may_write(view->store) && save(work));
    return !work->has_failed;
}

void ph_work_end(struct ph_work *work) {
    ph_area_drop(&work->notes);
    ph_area_drop(&work->frames);
    ph_area_drop(&work->owners);
    work->used_frames = 0;
}
