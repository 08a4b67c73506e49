#include "lib/persist/holes.h"

#include "lib/os/memory.h"
#include "lib/persist/heirs.h"
#include "lib/persist/log.h"
#include "lib/persist/stream.h"

/* A process can have only so many mappings. Data that would take more is read into memory. */
enum { MOST_MAPPED_STRETCHES = 4096 };

/* Consecutive pages of data that are all hole or have none. */
struct stretch {
    uint64_t offset;
    size_t pages;
    bool is_hole;
};

static struct stretch stretch_at(const struct ph_store *store, size_t from, size_t to) {
    const struct ph_piece piece =
        ph_stream_piece(&store->header, ph_page_in(PH_STREAM_DATA, from), to - from);
    const uint64_t hole = ph_disk_hole_at(&store->disk, piece.offset);
    const uint64_t bytes = hole ? hole : ph_disk_data_at(&store->disk, piece.offset);
    /* A system page that has any data is no hole, and nor is one that a writer has just changed. */
    const uint64_t whole = ph_round_down(ph_min(bytes, piece.pages * PH_PAGE), ph_page_size());
    return (struct stretch){piece.offset, ph_max(whole, ph_page_size()) / PH_PAGE, hole && whole};
}

static int replace(struct ph_persistent *heap, size_t index, struct stretch stretch) {
    const struct ph_disk *disk = &heap->store.disk;
    char *address = ph_page_address(heap, index);
    const size_t size = stretch.pages * PH_PAGE;
    int error = ph_disk_map_zeroes(address, size);
    if (!error && !stretch.is_hole)
        error = ph_disk_read(disk, stretch.offset, address, size);
    if (error && ph_disk_map(disk, stretch.offset, address, size, true) != 0)
        ph_fatal("the heap's pages at %p cannot be mapped again", (void *)address);
    return error;
}

bool ph_holes_cover(struct ph_persistent *heap, size_t from, size_t to) {
    struct ph_store *store = &heap->store;
    if (!store->session.avoids_holes)
        return true;
    store->session.mapped_pages = ph_max(store->session.mapped_pages, to);
    const size_t shortest = store->session.state.slots * PH_UNIT_PAGES / MOST_MAPPED_STRETCHES;
    for (struct stretch stretch; from < to; from += stretch.pages) {
        stretch = stretch_at(store, from, to);
        const int error =
            stretch.is_hole || stretch.pages < shortest ? replace(heap, from, stretch) : 0;
        if (error)
            return ph_store_cannot(store, error, "map the file");
    }
    return true;
}

static void punch_absent(struct ph_store *store, size_t from, size_t to) {
    for (size_t index = from; index <= to; index++) {
        struct ph_version version;
        if (index < to &&
            ph_store_locate_at_home(store, ph_page_in(PH_STREAM_DATA, index), &version) &&
            version.sum == PH_ABSENT)
            continue;
        ph_stream_punch(store, ph_page_in(PH_STREAM_DATA, from), index - from);
        from = index + 1;
    }
}

void ph_holes_punch(struct ph_persistent *heap) {
    struct ph_store *store = &heap->store;
    if (!store->session.avoids_holes || store->session.log_end || !ph_log_may_write(store) ||
        ph_has_child_without_lock(heap) || ph_disk_try_lock(&store->disk) != 0)
        return;
    const size_t end = ph_stream_capacity(&store->header, PH_STREAM_DATA);
    struct stretch stretch;
    for (size_t index = 0; index < end; index += stretch.pages) {
        stretch = stretch_at(store, index, end);
        if (!stretch.is_hole)
            punch_absent(store, index, index + stretch.pages);
    }
    store->session.unpunched_pages = 0;
    ph_disk_unlock(&store->disk);
}
