#include "lib/persist/heap/holes.h"

#include "lib/os/core/memory.h"
#include "lib/persist/pager/readers.h"
#include "lib/persist/pager/stream.h"
#include "lib/persist/pager/wal.h"

/* A process can have only so many mappings, so short stretches of data are read, not mapped. */
enum { MAX_MAPPED_STRETCHES = 4096 };

/* Consecutive pages of data that are all holes, or none of them. */
struct stretch {
    uint64_t offset;
    size_t pages;
    bool is_hole;
};

static struct stretch stretch_at(const struct ph_pager *pager, size_t from, size_t to) {
    const struct ph_file_range range =
        ph_stream_file_range(&pager->header, ph_page_in(PH_STREAM_DATA, from), to - from);
    const uint64_t hole = ph_file_hole_length(&pager->file, range.offset);
    const uint64_t bytes = hole ? hole : ph_file_data_length(&pager->file, range.offset);
    /* A system page with any data is no hole. Nor is one that a writer filled between the calls. */
    const uint64_t whole = ph_round_down(ph_min(bytes, range.pages * PH_PAGE), ph_page_size());
    return (struct stretch){range.offset, ph_max(whole, ph_page_size()) / PH_PAGE, hole && whole};
}

static int replace(struct ph_persistent *heap, size_t index, struct stretch stretch) {
    const struct ph_file *file = &heap->pager.file;
    char *address = ph_page_address(heap, index);
    const size_t size = stretch.pages * PH_PAGE;
    int code = ph_map_unreserved_over(address, size);
    if (!code && !stretch.is_hole)
        code = ph_file_read(file, stretch.offset, address, size);
    if (!code && !stretch.is_hole)
        ph_bitset_add(&heap->cow_pages, index, index + stretch.pages);
    if (code && ph_file_map_private(file, stretch.offset, address, size, true) != 0)
        ph_fatal("the heap's pages at %p cannot be mapped again", (void *)address);
    return code;
}

bool ph_holes_cover(struct ph_persistent *heap, size_t from, size_t to) {
    struct ph_pager *pager = &heap->pager;
    if (!heap->avoids_holes)
        return true;
    pager->session.unpunchable_below = ph_max(pager->session.unpunchable_below, to);
    const size_t shortest = pager->session.state.slices * PH_UNIT_PAGES / MAX_MAPPED_STRETCHES;
    for (struct stretch stretch; from < to; from += stretch.pages) {
        stretch = stretch_at(pager, from, to);
        const int code =
            stretch.is_hole || stretch.pages < shortest ? replace(heap, from, stretch) : 0;
        if (code)
            return ph_pager_fail(pager, code, "map the file");
    }
    return true;
}

static void punch_absent(struct ph_pager *pager, size_t from, size_t to) {
    for (size_t index = from; index <= to; index++) {
        struct ph_page_version version;
        if (index < to &&
            ph_pager_locate_base(pager, ph_page_in(PH_STREAM_DATA, index), &version) &&
            version.checksum == PH_ABSENT)
            continue;
        ph_stream_punch(pager, ph_page_in(PH_STREAM_DATA, from), index - from);
        from = index + 1;
    }
}

void ph_holes_punch(struct ph_persistent *heap) {
    struct ph_pager *pager = &heap->pager;
    if (!heap->avoids_holes || ph_wal_bytes(pager) || !ph_wal_may_write(pager) ||
        ph_has_child_without_lock(heap) || !ph_readers_exclude(pager))
        return;
    const size_t end = ph_stream_capacity(&pager->header, PH_STREAM_DATA);
    struct stretch stretch;
    for (size_t index = 0; index < end; index += stretch.pages) {
        stretch = stretch_at(pager, index, end);
        if (!stretch.is_hole)
            punch_absent(pager, index, index + stretch.pages);
    }
    pager->session.unpunched_pages = 0;
    ph_readers_admit(pager);
}
