#include "lib/persist/collect/read_cache.h"

#include "lib/persist/pager/checksum.h"
#include "lib/persist/pager/stream.h"

enum {
    /* How many neighbours on each side decide the length of a read. */
    NEIGHBOURS = 32,
    /* The longest read, which follows when all of those neighbours have been used. */
    MAX_READ_PAGES = NEIGHBOURS * NEIGHBOURS / 4,
    /* A prefetch is this long, so that the disk stays busy while the marker scans. */
    PREFETCH_PAGES = 16 * MAX_READ_PAGES,
};

bool ph_read_cache_start(struct ph_read_cache *cache, struct ph_mark_state *state,
                         struct ph_disk_progress *progress, size_t checksums, size_t bytes) {
    struct ph_view *view = state->view;
    const size_t wanted = ph_min(bytes / PH_PAGE, 2 * view->slices * PH_UNIT_PAGES);
    const size_t frames = (size_t)1 << ph_log2(ph_max(wanted, MAX_READ_PAGES));
    ph_read_cache_end(cache);
    cache->state = state;
    cache->progress = progress;
    cache->checksums = checksums;
    cache->zone = SIZE_MAX;
    cache->mask = frames - 1;
    ph_view_lock_commits(view);
    cache->header = view->pager->header;
    ph_view_unlock_commits(view);
    return (ph_vector_reserve(&cache->frames, frames * PH_PAGE) &&
            ph_vector_reserve(&cache->tags, frames)) ||
           ph_error_no_memory(view->error);
}

void ph_read_cache_end(struct ph_read_cache *cache) {
    ph_vector_free(&cache->frames);
    ph_vector_free(&cache->tags);
}

static char *frame_of(const struct ph_read_cache *cache, size_t page) {
    return cache->frames.items + (page & cache->mask) * PH_PAGE;
}

static bool is_in_state(const struct ph_read_cache *cache, size_t page,
                        enum ph_frame_state frame_state) {
    return cache->tags.items[page & cache->mask] == page * PH_FRAME_STATES + frame_state;
}

static void set_state(struct ph_read_cache *cache, size_t page, enum ph_frame_state frame_state) {
    cache->tags.items[page & cache->mask] = page * PH_FRAME_STATES + frame_state;
}

static uint64_t checksum_of(struct ph_read_cache *cache, size_t page) {
    return *(const uint64_t *)ph_mark_state_at(cache->state,
                                               cache->checksums + page * sizeof(uint64_t));
}

static size_t page_count(const struct ph_read_cache *cache) {
    return cache->state->view->slices * PH_UNIT_PAGES;
}

/* Returns how many pages to read, given the used neighbours above (`step` 1) or below (-1). */
static size_t read_length(const struct ph_read_cache *cache, size_t page, size_t step) {
    size_t used = 0;
    for (size_t distance = 1; distance <= NEIGHBOURS; distance++)
        used += is_in_state(cache, page + distance * step, PH_FRAME_USED);
    return used * used / 4;
}

/* Ignores read errors, since a frame that was not filled then fails its checksum. */
static void read_base_pages(struct ph_read_cache *cache, size_t from, size_t to) {
    const struct ph_file *file = &cache->state->view->pager->file;
    while (from < to) {
        const size_t room = cache->mask + 1 - (from & cache->mask);
        const struct ph_file_range range = ph_stream_file_range(
            &cache->header, ph_page_in(PH_STREAM_DATA, from), ph_min(to - from, room));
        ph_file_read(file, range.offset, frame_of(cache, from), range.pages * PH_PAGE);
        cache->progress->read_bytes += range.pages * PH_PAGE;
        for (const size_t end = from + range.pages; from < end; from++)
            set_state(cache, from, PH_FRAME_UNCHECKED);
    }
}

void ph_read_cache_prefetch(struct ph_read_cache *cache, size_t page, bool upwards) {
    const size_t zone = page / PREFETCH_PAGES;
    if (zone == cache->zone || (!upwards && !zone))
        return;
    cache->zone = zone;
    const size_t from = (upwards ? zone + 1 : zone - 1) * PREFETCH_PAGES;
    for (size_t next = from, to = ph_min(from + PREFETCH_PAGES, page_count(cache)); next < to;) {
        const struct ph_file_range range = ph_stream_file_range(
            &cache->header, ph_page_in(PH_STREAM_DATA, next), ph_min(to - next, MAX_READ_PAGES));
        ph_file_read_ahead(&cache->state->view->pager->file, range.offset, range.pages * PH_PAGE);
        next += range.pages;
    }
}

static void read_around(struct ph_read_cache *cache, size_t page) {
    const size_t up = read_length(cache, page, SIZE_MAX), down = read_length(cache, page, 1);
    size_t from = page, to = page + 1;
    while (to - page < up && to < page_count(cache) && !ph_read_cache_has(cache, to))
        to++;
    while (down > up && to - from < down && from > PH_UNIT_PAGES &&
           !ph_read_cache_has(cache, from - 1))
        from--;
    /* The kernel reads ahead by itself, but only upwards and without gaps. */
    if (page - from > NEIGHBOURS)
        ph_read_cache_prefetch(cache, from, false);
    read_base_pages(cache, from, to);
}

static bool matches_checksum(struct ph_read_cache *cache, size_t page) {
    return ph_page_checksum(frame_of(cache, page), ph_page_in(PH_STREAM_DATA, page)) ==
           checksum_of(cache, page);
}

static bool read_through_pager(struct ph_read_cache *cache, size_t page) {
    struct ph_view *view = cache->state->view;
    cache->progress->read_bytes += PH_PAGE;
    return ph_view_read(view, ph_page_in(PH_STREAM_DATA, page), frame_of(cache, page)) &&
           (matches_checksum(cache, page) ||
            PH_FAIL(view->error, ESTALE, "the snapshot has changed"));
}

/*
 * Reads a page whose base page is not the view's version, and such neighbours too. They tend to
 * come together, and each taking of the commit lock may wait for a whole commit.
 */
static bool read_moved_pages(struct ph_read_cache *cache, size_t page) {
    struct ph_view *view = cache->state->view;
    const size_t first = ph_round_down(page, MAX_READ_PAGES);
    ph_view_lock_commits(view);
    const bool is_found = read_through_pager(cache, page);
    for (size_t other = first; is_found && other < first + MAX_READ_PAGES; other++)
        if (other != page && is_in_state(cache, other, PH_FRAME_UNCHECKED) &&
            checksum_of(cache, other) != PH_ABSENT &&
            (matches_checksum(cache, other) || read_through_pager(cache, other)))
            set_state(cache, other, PH_FRAME_CHECKED);
    ph_view_unlock_commits(view);
    return is_found;
}

/* Counts a damaged page as lost, and as absent from now on. Any other failure ends the marking. */
static void lose_page(struct ph_read_cache *cache, size_t page) {
    if (cache->state->has_failed || !ph_view_met_damage(cache->state->view)) {
        cache->state->has_failed = true;
        return;
    }
    if (!cache->progress->lost_pages++)
        cache->progress->first_lost = page * PH_PAGE;
    *(uint64_t *)ph_mark_state_edit(cache->state, cache->checksums + page * sizeof(uint64_t)) =
        PH_ABSENT;
}

const char *ph_read_cache_fetch(struct ph_read_cache *cache, size_t page) {
    if (cache->state->has_failed || checksum_of(cache, page) == PH_ABSENT)
        return NULL;
    if (!ph_read_cache_has(cache, page))
        read_around(cache, page);
    if (is_in_state(cache, page, PH_FRAME_UNCHECKED) && !matches_checksum(cache, page) &&
        !read_moved_pages(cache, page)) {
        lose_page(cache, page);
        return NULL;
    }
    set_state(cache, page, PH_FRAME_USED);
    return frame_of(cache, page);
}
