#include "lib/persist/collect/read_cache.h"

#include "lib/persist/pager/checksum.h"
#include "lib/persist/pager/stream.h"

enum {
    /* How many neighbours on each side foretell the next read. */
    NEIGHBOURS = 32,
    /* The longest read, which follows when they have all been used. */
    STRETCH = NEIGHBOURS * NEIGHBOURS / 4,
    /* The kernel is asked for this much at a time, so that the disk works while the tour does. */
    ZONE = 16 * STRETCH,
};

bool ph_read_cache_start(struct ph_read_cache *window, struct ph_mark_state *work, size_t sums,
                         size_t bytes) {
    struct ph_view *view = work->view;
    const size_t most = ph_min(bytes / PH_PAGE, 2 * view->slices * PH_UNIT_PAGES);
    const size_t frames = (size_t)1 << ph_log2(ph_max(most, STRETCH));
    ph_read_cache_end(window);
    window->work = work;
    window->sums = sums;
    window->zone = SIZE_MAX;
    window->mask = frames - 1;
    ph_view_lock_commits(view);
    window->header = view->pager->header;
    ph_view_unlock_commits(view);
    return (ph_metadata_reserve(&window->frames, frames * PH_PAGE) &&
            ph_metadata_reserve(&window->tags, frames * sizeof(size_t))) ||
           ph_view_fail_no_memory(view);
}

void ph_read_cache_end(struct ph_read_cache *window) {
    ph_metadata_unmap(&window->frames);
    ph_metadata_unmap(&window->tags);
}

static char *frame_of(const struct ph_read_cache *window, size_t page) {
    return (char *)window->frames.data + (page & window->mask) * PH_PAGE;
}

static bool is_in_state(const struct ph_read_cache *window, size_t page,
                        enum ph_frame_state state) {
    return *ph_read_cache_tag(window, page) == page * PH_FRAME_STATES + state;
}

static void set_state(struct ph_read_cache *window, size_t page, enum ph_frame_state state) {
    *ph_read_cache_tag(window, page) = page * PH_FRAME_STATES + state;
}

static uint64_t sum_of(struct ph_read_cache *window, size_t page) {
    return *(const uint64_t *)ph_mark_state_at(window->work,
                                               window->sums + page * sizeof(uint64_t));
}

static size_t page_count(const struct ph_read_cache *window) {
    return window->work->view->slices * PH_UNIT_PAGES;
}

/* How far to read on, away from the neighbours on the side that `step` leads to. */
static size_t reach(const struct ph_read_cache *window, size_t page, size_t step) {
    size_t used = 0;
    for (size_t distance = 1; distance <= NEIGHBOURS; distance++)
        used += is_in_state(window, page + distance * step, PH_FRAME_USED);
    return used * used / 4;
}

/* Whatever a read that fails leaves in the frames, their checksums will tell. */
static void read_homes(struct ph_read_cache *window, size_t from, size_t to) {
    const struct ph_file *disk = &window->work->view->pager->disk;
    while (from < to) {
        const size_t room = window->mask + 1 - (from & window->mask);
        const struct ph_file_range piece = ph_stream_file_range(
            &window->header, ph_page_in(PH_STREAM_DATA, from), ph_min(to - from, room));
        ph_file_read(disk, piece.offset, frame_of(window, from), piece.pages * PH_PAGE);
        window->read_bytes += piece.pages * PH_PAGE;
        for (const size_t end = from + piece.pages; from < end; from++)
            set_state(window, from, PH_FRAME_UNCHECKED);
    }
}

void ph_read_cache_prefetch(struct ph_read_cache *window, size_t page, bool upwards) {
    const size_t zone = page / ZONE;
    if (zone == window->zone || (!upwards && !zone))
        return;
    window->zone = zone;
    const size_t from = (upwards ? zone + 1 : zone - 1) * ZONE;
    for (size_t next = from, to = ph_min(from + ZONE, page_count(window)); next < to;) {
        const struct ph_file_range piece = ph_stream_file_range(
            &window->header, ph_page_in(PH_STREAM_DATA, next), ph_min(to - next, STRETCH));
        ph_file_read_ahead(&window->work->view->pager->disk, piece.offset, piece.pages * PH_PAGE);
        next += piece.pages;
    }
}

static void read_around(struct ph_read_cache *window, size_t page) {
    const size_t up = reach(window, page, SIZE_MAX), down = reach(window, page, 1);
    size_t from = page, to = page + 1;
    while (to - page < up && to < page_count(window) && !ph_read_cache_has(window, to))
        to++;
    while (down > up && to - from < down && from > PH_UNIT_PAGES &&
           !ph_read_cache_has(window, from - 1))
        from--;
    /* The kernel reads ahead by itself, but only upwards and without gaps. */
    if (page - from > NEIGHBOURS)
        ph_read_cache_prefetch(window, from, false);
    read_homes(window, from, to);
}

static bool passes(struct ph_read_cache *window, size_t page) {
    return ph_page_checksum(frame_of(window, page), ph_page_in(PH_STREAM_DATA, page)) ==
           sum_of(window, page);
}

static bool read_through_store(struct ph_read_cache *window, size_t page) {
    struct ph_view *view = window->work->view;
    window->read_bytes += PH_PAGE;
    return ph_view_read(view, ph_page_in(PH_STREAM_DATA, page), frame_of(window, page)) &&
           (passes(window, page) || PH_FAIL(&view->error, ESTALE, "the snapshot has changed"));
}

/* Pages that are away from home seldom come alone, and each wait for a commit is long. */
static bool seek_elsewhere(struct ph_read_cache *window, size_t page) {
    struct ph_view *view = window->work->view;
    const size_t first = ph_round_down(page, STRETCH);
    ph_view_lock_commits(view);
    const bool is_found = read_through_store(window, page);
    for (size_t other = first; is_found && other < first + STRETCH; other++)
        if (other != page && is_in_state(window, other, PH_FRAME_UNCHECKED) &&
            sum_of(window, other) != PH_ABSENT &&
            (passes(window, other) || read_through_store(window, other)))
            set_state(window, other, PH_FRAME_CHECKED);
    ph_view_unlock_commits(view);
    return is_found;
}

/* It is blank from now on, and so is counted once. */
static void give_up(struct ph_read_cache *window, size_t page) {
    if (window->work->has_failed || !ph_view_met_damage(window->work->view)) {
        window->work->has_failed = true;
        return;
    }
    if (!window->lost_pages++)
        window->first_lost = page * PH_PAGE;
    *(uint64_t *)ph_mark_state_edit(window->work, window->sums + page * sizeof(uint64_t)) =
        PH_ABSENT;
}

const char *ph_read_cache_fetch(struct ph_read_cache *window, size_t page) {
    if (window->work->has_failed || sum_of(window, page) == PH_ABSENT)
        return NULL;
    if (!ph_read_cache_has(window, page))
        read_around(window, page);
    if (is_in_state(window, page, PH_FRAME_UNCHECKED) && !passes(window, page) &&
        !seek_elsewhere(window, page)) {
        give_up(window, page);
        return NULL;
    }
    set_state(window, page, PH_FRAME_USED);
    return frame_of(window, page);
}
