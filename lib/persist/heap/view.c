#include "lib/persist/heap/view.h"

#include "lib/os/vm/page_reader.h"
#include "lib/persist/pager/checksum.h"
#include "lib/persist/pager/history.h"
#include "lib/persist/pager/snapshots.h"

#include <string.h>

bool ph_view_start(struct ph_view *view, struct ph_pager *pager, const char *snapshot,
                   struct ph_error *error) {
    struct ph_file_state state = pager->session.state;
    *view = (struct ph_view){.pager = pager, .base = pager->header.address, .error = error};
    if (snapshot && !PH_WITH_PAGER(view, ph_snapshot_find(pager, snapshot, &state)))
        return false;
    view->as_of = snapshot ? state.transaction : PH_LATEST;
    view->slices = state.slices;
    return true;
}

void ph_view_lock_commits(struct ph_view *view) {
    if (!view->holds++ && view->heap)
        ph_commit_lock(view->heap);
}

void ph_view_unlock_commits(struct ph_view *view) {
    if (!--view->holds && view->heap)
        ph_commit_unlock(view->heap);
}

bool ph_view_lock_pager(struct ph_view *view) {
    ph_view_lock_commits(view);
    ph_pager_lock(view->pager);
    return ph_pager_ensure_open(view->pager);
}

bool ph_view_unlock_pager(struct ph_view *view, bool succeeded) {
    if (!succeeded)
        *view->error = view->pager->error;
    ph_pager_unlock(view->pager);
    ph_view_unlock_commits(view);
    return succeeded;
}

/* Copies a page from memory. The kernel does it: the page may map the unreadable disk block. */
static bool copy_from_memory(const struct ph_view *view, ph_page_id page, uint64_t checksum,
                             void *bytes) {
    const uintptr_t address = view->base + ph_index_of(page) * PH_PAGE;
    return view->heap && ph_stream_of(page) == PH_STREAM_DATA &&
           ph_page_reader_copy(&(struct ph_page_reader){.mem_fd = -1}, bytes, address, PH_PAGE) ==
               PH_PAGE &&
           ph_page_checksum(bytes, page) == checksum;
}

static bool copy_from_history(struct ph_pager *pager, ph_page_id page,
                              struct ph_page_version damaged, void *bytes) {
    if (!ph_history_load(pager))
        return false;
    for (size_t index = 0, count = ph_snapshot_count(pager); index <= count; index++) {
        const uint64_t as_of = index < count ? ph_snapshot_number(pager, index) : PH_LATEST;
        struct ph_page_version other;
        if (ph_pager_locate(pager, page, as_of, &other) && other.checksum == damaged.checksum &&
            other.location != damaged.location && ph_pager_read_version(pager, page, other, bytes))
            return true;
    }
    return false;
}

static bool read_or_salvage(struct ph_view *view, ph_page_id page, void *bytes) {
    struct ph_pager *pager = view->pager;
    struct ph_page_version version;
    if (!ph_pager_locate(pager, page, view->as_of, &version))
        return false;
    if (ph_pager_read_version(pager, page, version, bytes))
        return true;
    const struct ph_error first = pager->error;
    const bool is_salvaged = copy_from_memory(view, page, version.checksum, bytes) ||
                             copy_from_history(pager, page, version, bytes);
    view->salvaged_pages += is_salvaged;
    pager->error = first;
    return is_salvaged;
}

bool ph_view_read(struct ph_view *view, ph_page_id page, void *bytes) {
    return PH_WITH_PAGER(view, read_or_salvage(view, page, bytes));
}

bool ph_view_checksums(struct ph_view *view, size_t group,
                       uint64_t checksums[PH_GROUP_DATA_PAGES]) {
    bool located = ph_view_lock_pager(view);
    for (size_t index = 0; located && index < PH_GROUP_DATA_PAGES; index++) {
        const ph_page_id page = ph_page_in(PH_STREAM_DATA, group * PH_GROUP_DATA_PAGES + index);
        struct ph_page_version version = {PH_ABSENT, page};
        located = ph_pager_locate(view->pager, page, view->as_of, &version);
        checksums[index] = version.checksum;
    }
    return ph_view_unlock_pager(view, located);
}

static bool read_table(struct ph_view *view, uint64_t offset, void *bytes) {
    return ph_view_read(view, ph_page_in(PH_STREAM_TABLES, offset / PH_PAGE), bytes);
}

bool ph_view_roots(struct ph_view *view, ph_root_vector *roots) {
    enum { PAGE_ROOTS = PH_PAGE / sizeof(struct ph_root) };
    struct ph_root page[PAGE_ROOTS];
    ph_vector_clear(roots);
    for (size_t index = 0; index < PH_MAX_ROOTS; index++) {
        const struct ph_root *root = &page[index % PAGE_ROOTS];
        if (root == page && !read_table(view, index * sizeof *root, page))
            return false;
        if (!root->name[0])
            break;
        if (root->name[PH_ROOT_NAME_SIZE - 1] ||
            root->address - view->base >= ph_slice_bytes(view->slices))
            return PH_DAMAGED(view->error, "its table of roots makes no sense");
        if (!ph_vector_push(roots, {.root = *root}))
            return ph_error_no_memory(view->error);
    }
    return true;
}

bool ph_view_entries(struct ph_view *view, size_t group, struct ph_slice_entry *entries) {
    struct ph_slice_entry page[PH_PAGE / sizeof *entries] = {0};
    const size_t first = group * PH_GROUP_SLICES;
    if (first < view->slices && !read_table(view, ph_group_offset(first), page))
        return false;
    for (size_t index = 0, slice = first; index < PH_GROUP_SLICES; index++, slice++) {
        const struct ph_slice_entry entry = entries[index] = page[index];
        if (entry.use != PH_SLICE_FREE && entry.use != PH_SLICE_BODY &&
            (!slice || !ph_entry_is_valid(entry) || slice + entry.length > view->slices))
            return ph_error_invalid_run(view->error, view->base + ph_slice_bytes(slice));
    }
    return true;
}

bool ph_view_group(struct ph_view *view, size_t group, struct ph_group *contents) {
    if (!ph_view_entries(view, group, contents->entries))
        return false;
    memset(contents->live, 0, sizeof contents->live);
    const size_t first = group * PH_GROUP_SLICES;
    for (size_t line = 0; line < PH_GROUP_LINES; line++) {
        uint64_t page[PH_GROUP_SLICES][PH_GROUP_LINE_WORDS];
        bool is_read = false;
        for (size_t index = 0; index < PH_GROUP_SLICES; index++) {
            if (line >= ph_entry_lines(contents->entries[index]))
                continue;
            if (!is_read && !read_table(view, ph_line_offset(first, line), page))
                return false;
            is_read = true;
            memcpy(&contents->live[index][line * PH_GROUP_LINE_WORDS], page[index], sizeof *page);
        }
    }
    for (size_t index = 0; index < PH_GROUP_SLICES; index++) {
        const struct ph_slice_entry entry = contents->entries[index];
        if (entry.use == PH_SLICE_LARGE)
            contents->live[index][0] = 1;
        else if (entry.use == PH_SLICE_SPAN &&
                 !ph_entry_matches_bitmap(entry, contents->live[index]))
            return ph_error_invalid_run(view->error, view->base + ph_slice_bytes(first + index));
    }
    return true;
}
