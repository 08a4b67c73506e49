#include "lib/persist/view.h"

#include "lib/os/pages.h"
#include "lib/persist/checksum.h"
#include "lib/persist/history.h"
#include "lib/persist/snapshots.h"

#include <string.h>

bool ph_view_start(struct ph_view *view, struct ph_store *store, const char *snapshot) {
    struct ph_state state = store->session.state;
    *view = (struct ph_view){.store = store, .as_of = PH_LATEST, .base = store->header.address};
    if (snapshot &&
        !ph_view_leave(view, ph_view_enter(view) && ph_snapshot_find(store, snapshot, &state)))
        return false;
    view->as_of = snapshot ? state.transaction : PH_LATEST;
    view->slots = state.slots;
    return true;
}

void ph_view_hold(struct ph_view *view) {
    if (!view->holds++ && view->heap)
        ph_commit_lock(view->heap);
}

void ph_view_let_go(struct ph_view *view) {
    if (!--view->holds && view->heap)
        ph_commit_unlock(view->heap);
}

bool ph_view_enter(struct ph_view *view) {
    ph_view_hold(view);
    if (view->store->lock)
        ph_lock(view->store->lock);
    return ph_store_regain(view->store);
}

bool ph_view_leave(struct ph_view *view, bool succeeded) {
    if (!succeeded)
        view->trouble = view->store->trouble;
    if (view->store->lock)
        ph_unlock(view->store->lock);
    ph_view_let_go(view);
    return succeeded;
}

bool ph_view_lacks_memory(struct ph_view *view) {
    return ph_trouble_no_memory(&view->trouble);
}

/*
 * The page may be mapped from the very block that cannot be read, so the kernel does the copying.
 */
static bool copy_from_memory(const struct ph_view *view, ph_page page, uint64_t sum, void *bytes) {
    const uintptr_t address = view->base + ph_index_of(page) * PH_PAGE;
    return view->heap && ph_stream_of(page) == PH_STREAM_DATA &&
           ph_pages_copy(&(struct ph_pages){.memory = -1}, bytes, address, PH_PAGE) == PH_PAGE &&
           ph_page_sum(bytes, page) == sum;
}

static bool copy_from_history(struct ph_store *store, ph_page page, struct ph_version damaged,
                              void *bytes) {
    if (!ph_history_index(store))
        return false;
    for (size_t index = 0, count = ph_snapshot_count(store); index <= count; index++) {
        const uint64_t as_of = index < count ? ph_snapshot_number(store, index) : PH_LATEST;
        struct ph_version other;
        if (ph_store_locate(store, page, as_of, &other) && other.sum == damaged.sum &&
            other.place != damaged.place && ph_store_fetch(store, page, other, bytes))
            return true;
    }
    return false;
}

static bool read_or_salvage(struct ph_view *view, ph_page page, void *bytes) {
    struct ph_store *store = view->store;
    struct ph_version version;
    if (!ph_store_locate(store, page, view->as_of, &version))
        return false;
    if (ph_store_fetch(store, page, version, bytes))
        return true;
    const struct ph_trouble first = store->trouble;
    const bool is_salvaged = copy_from_memory(view, page, version.sum, bytes) ||
                             copy_from_history(store, page, version, bytes);
    view->salvaged_pages += is_salvaged;
    store->trouble = first;
    return is_salvaged;
}

bool ph_view_read(struct ph_view *view, ph_page page, void *bytes) {
    return ph_view_leave(view, ph_view_enter(view) && read_or_salvage(view, page, bytes));
}

bool ph_view_sums(struct ph_view *view, size_t group, uint64_t sums[PH_GROUP_DATA_PAGES]) {
    bool located = ph_view_enter(view);
    for (size_t index = 0; located && index < PH_GROUP_DATA_PAGES; index++) {
        const ph_page page = ph_page_in(PH_STREAM_DATA, group * PH_GROUP_DATA_PAGES + index);
        struct ph_version version = {PH_ABSENT, page};
        located = ph_store_locate(view->store, page, view->as_of, &version);
        sums[index] = version.sum;
    }
    return ph_view_leave(view, located);
}

static bool read_table(struct ph_view *view, uint64_t offset, void *bytes) {
    return ph_view_read(view, ph_page_in(PH_STREAM_TABLES, offset / PH_PAGE), bytes);
}

bool ph_view_roots(struct ph_view *view, struct ph_buffer *roots) {
    enum { PAGE_ROOTS = PH_PAGE / sizeof(struct ph_root) };
    struct ph_root page[PAGE_ROOTS];
    roots->length = 0;
    for (size_t index = 0; index < PH_MOST_ROOTS; index++) {
        const struct ph_root *root = &page[index % PAGE_ROOTS];
        if (root == page && !read_table(view, index * sizeof *root, page))
            return false;
        if (!root->name[0])
            break;
        if (root->name[PH_ROOT_NAME_SIZE - 1] ||
            root->address - view->base >= ph_slot_bytes(view->slots))
            return PH_DAMAGED(view, "its table of roots makes no sense");
        if (!ph_buffer_append(roots, root, sizeof *root))
            return ph_view_lacks_memory(view);
    }
    return true;
}

static bool senseless(struct ph_view *view, size_t slot) {
    return PH_DAMAGED(view, "its table of the blocks at %p makes no sense",
                      (void *)(view->base + ph_slot_bytes(slot)));
}

bool ph_view_entries(struct ph_view *view, size_t group, struct ph_slot_entry *entries) {
    struct ph_slot_entry page[PH_PAGE / sizeof *entries] = {0};
    const size_t first = group * PH_GROUP_SLOTS;
    if (first < view->slots && !read_table(view, ph_group_offset(first), page))
        return false;
    for (size_t index = 0, slot = first; index < PH_GROUP_SLOTS; index++, slot++) {
        const struct ph_slot_entry entry = entries[index] = page[index];
        if (entry.use != PH_SLOT_FREE && entry.use != PH_SLOT_BODY &&
            (!slot || !ph_entry_is_sound(entry) || slot + entry.reach > view->slots))
            return senseless(view, slot);
    }
    return true;
}

bool ph_view_group(struct ph_view *view, size_t group, struct ph_group *contents) {
    if (!ph_view_entries(view, group, contents->entries))
        return false;
    memset(contents->live, 0, sizeof contents->live);
    const size_t first = group * PH_GROUP_SLOTS;
    for (size_t line = 0; line < PH_GROUP_LINES; line++) {
        uint64_t page[PH_GROUP_SLOTS][PH_GROUP_LINE_WORDS];
        bool is_read = false;
        for (size_t index = 0; index < PH_GROUP_SLOTS; index++) {
            if (line >= ph_entry_lines(contents->entries[index]))
                continue;
            if (!is_read && !read_table(view, ph_line_offset(first, line), page))
                return false;
            is_read = true;
            memcpy(&contents->live[index][line * PH_GROUP_LINE_WORDS], page[index], sizeof *page);
        }
    }
    for (size_t index = 0; index < PH_GROUP_SLOTS; index++) {
        const struct ph_slot_entry entry = contents->entries[index];
        if (entry.use == PH_SLOT_LARGE)
            contents->live[index][0] = 1;
        else if (entry.use == PH_SLOT_SPAN && !ph_entry_has_bitmap(entry, contents->live[index]))
            return senseless(view, first + index);
    }
    return true;
}
