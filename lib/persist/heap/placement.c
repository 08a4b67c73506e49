#include "lib/persist/heap/placement.h"

#include "lib/base/locks.h"
#include "lib/heap/space/space.h"
#include "lib/heap/thread/cache.h"
#include "lib/os/core/memory.h"
#include "lib/os/process/sanitizer.h"
#include "lib/persist/pager/history.h"
#include "lib/persist/pager/stream.h"

#include <string.h>

#define GIB (1024 * PH_MIB)
/* Below a heap lie its metadata blocks, and the lowest addresses are the program's. */
#define LOWEST_ADDRESS (4 * GIB)
/* A new heap is put at least this far from those that are open, if that can be done. */
#define WANTED_DISTANCE (256 * GIB)

enum {
    /* After this many random addresses that will not do, half the distance must suffice. */
    GUESSES_PER_DISTANCE = 32,
    /* A longer path loses its start, so that the last error has room for two. */
    SHOWN_PATH_BYTES = 180,
};

/* The addresses of the last heaps that this process has created. Under ph_heap_files_lock. */
static uintptr_t created[PH_MAX_SECONDARY_SPACES];
static size_t created_count;

static bool is_possible(uintptr_t address) {
    return address >= LOWEST_ADDRESS && address < ph_address_space_end() &&
           address % PH_CHUNK_SIZE == 0;
}

/* Returns what a heap maps, with its metadata. An empty heap counts as having grown once. */
static struct ph_range footprint(uintptr_t base, size_t slices) {
    const size_t metadata = slices / PH_METADATA_SLICES * sizeof(struct ph_metadata_block);
    /* The second gap is room for the metadata that is mapped ahead. */
    return (struct ph_range){ph_excess(base, metadata + 2 * PH_METADATA_GAP),
                             base + ph_slice_bytes(ph_max(slices, PH_METADATA_SLICES))};
}

static bool is_within(size_t distance, struct ph_range one, struct ph_range other) {
    return one.from < other.to + distance && other.from < one.to + distance;
}

/* Returns an open heap, other than `except`, within the distance of the range; or NULL. */
static const struct ph_persistent *find_neighbour(struct ph_range range, size_t distance,
                                                  const struct ph_persistent *except) {
    for (const struct ph_persistent *heap = ph_persistent_heaps; heap; heap = heap->next)
        if (heap->is_open && heap != except &&
            is_within(distance, range,
                      footprint(ph_base(heap->space), ph_slice_count(heap->space))))
            return heap;
    return NULL;
}

static void print_heap(struct ph_output *text, const struct ph_persistent *heap) {
    const char *path = heap->pager.file.path;
    const size_t skipped = ph_excess(strlen(path), SHOWN_PATH_BYTES);
    ph_print(text, "the open heap %s%s", skipped ? "..." : "", path + skipped);
}

static bool fail_address_taken(struct ph_pager *pager, uintptr_t address, size_t slices,
                               const struct ph_persistent *heap) {
    const struct ph_persistent *neighbour = find_neighbour(footprint(address, slices), 0, heap);
    const struct ph_range spared = ph_sanitizer_addresses(PH_FOR_HEAP_FILES);
    struct ph_output *text = ph_error_begin(&pager->error, EADDRINUSE);
    ph_print(text, "the heap's address, %p, is taken by ", (void *)address);
    if (neighbour)
        print_heap(text, neighbour);
    else if (spared.to && (address < spared.from || address >= spared.to))
        ph_print(text, "ThreadSanitizer, which leaves heaps only %p to %p", (void *)spared.from,
                 (void *)spared.to);
    else
        ph_print(text, "another mapping");
    return false;
}

bool ph_placement_may_grow(const struct ph_persistent *heap, size_t bytes, struct ph_error *error) {
    if (bytes > ph_space_capacity())
        return true;
    ph_lock(&ph_heap_files_lock);
    const size_t slices =
        ph_round_up(ph_slice_count(heap->space) + ph_slices_for(bytes), PH_METADATA_SLICES);
    const struct ph_persistent *neighbour =
        find_neighbour(footprint(ph_base(heap->space), slices), 0, heap);
    if (neighbour) {
        struct ph_output *text = ph_error_begin(error, ENOMEM);
        ph_print(text, "the heap cannot grow by so much: it would run into ");
        print_heap(text, neighbour);
    }
    ph_unlock(&ph_heap_files_lock);
    return !neighbour;
}

/* Tests whether a new heap could lie there, at this distance from those that are open. */
static enum ph_map_result try_address(uintptr_t address, size_t distance) {
    const struct ph_range range = footprint(address, 0);
    if (find_neighbour(range, distance, NULL))
        return PH_MAP_OCCUPIED;
    const enum ph_map_result result =
        ph_map_unreserved_at((void *)range.from, range.to - range.from);
    if (result == PH_MAPPED)
        ph_unmap((void *)range.from, range.to - range.from);
    return result;
}

/*
 * Picks an address in the eighth of the address space just under its middle, which the sanitizers,
 * Go and the JVM leave alone. Where addresses have six bytes the fifth is 0xc0 or more, so that no
 * UTF-8 text looks like a pointer to the collector. The choice is uniform, which gives heaps that
 * know nothing of each other the least chance to overlap.
 */
static uintptr_t guess_address(void) {
    const struct ph_range spared = ph_sanitizer_addresses(PH_FOR_HEAP_FILES);
    if (spared.to)
        return ph_round_down(spared.from + ph_unique_number() % (spared.to - spared.from),
                             PH_CHUNK_SIZE);
    const uintptr_t end = ph_address_space_end();
    const uintptr_t choices = end / 8 / PH_CHUNK_SIZE;
    const uintptr_t address = end / 8 * 3 + ph_unique_number() % choices * PH_CHUNK_SIZE;
    return end >> 47 ? address | UINT64_C(0xc0) << 32 : address;
}

/*
 * Heaps that one process has created and closed are likely to be opened together. The distance is
 * limited so that they never rule out more than half of the addresses that can be guessed.
 */
static bool is_near_created(uintptr_t address, size_t distance) {
    const uintptr_t end = ph_address_space_end();
    distance =
        ph_min(distance, (end >> 47 ? end / 32 : end / 8) / 4 / (PH_MAX_SECONDARY_SPACES + 1));
    for (size_t index = 0; index < ph_min(created_count, PH_MAX_SECONDARY_SPACES); index++)
        if (is_within(distance, footprint(address, 0), footprint(created[index], 0)))
            return true;
    return false;
}

static enum ph_map_result choose_address(uintptr_t *address) {
    for (size_t distance = WANTED_DISTANCE; distance >= PH_CHUNK_SIZE; distance /= 2) {
        for (int guesses = 0; guesses < GUESSES_PER_DISTANCE; guesses++) {
            *address = guess_address();
            if (is_near_created(*address, distance))
                continue;
            const enum ph_map_result result = try_address(*address, distance);
            if (result != PH_MAP_OCCUPIED)
                return result;
        }
    }
    return PH_MAP_OCCUPIED;
}

bool ph_placement_create(struct ph_pager *pager, const char *path, uintptr_t wanted) {
    ph_assert_held(&ph_heap_files_lock);
    if (wanted && !is_possible(wanted))
        return PH_FAIL(&pager->error, EINVAL,
                       "a heap's address must be a multiple of 2 MiB, from 4 GiB up to %p",
                       (void *)ph_address_space_end());
    uintptr_t address = wanted;
    const enum ph_map_result result = wanted ? try_address(wanted, 0) : choose_address(&address);
    if (result == PH_MAP_FAILED)
        return ph_pager_fail(pager, ENOMEM, "map the heap");
    if (result == PH_MAP_OCCUPIED)
        return wanted ? fail_address_taken(pager, wanted, 0, NULL)
                      : PH_FAIL(&pager->error, EADDRINUSE,
                                "the addresses for new heaps are all taken by other mappings");
    if (!ph_pager_create(pager, path, address))
        return false;
    created[created_count++ % PH_MAX_SECONDARY_SPACES] = address;
    return true;
}

int ph_placement_map(struct ph_persistent *heap, uintptr_t base, size_t first, size_t *count,
                     bool replace) {
    const ph_page_id page = ph_page_in(PH_STREAM_DATA, first);
    PH_FOR_EACH_FILE_RANGE (range, &heap->pager.header, page, *count) {
        void *address = (void *)(base + (first + range.skipped) * PH_PAGE);
        const int code = ph_file_map_private(&heap->pager.file, range.offset, address,
                                             range.pages * PH_PAGE, replace);
        if (code) {
            *count = range.skipped;
            return code;
        }
    }
    return 0;
}

bool ph_placement_map_heap(struct ph_persistent *heap, size_t slices) {
    struct ph_pager *pager = &heap->pager;
    const uintptr_t base = pager->header.address;
    if (!is_possible(base) || ph_slice_bytes(slices) > ph_space_capacity())
        return PH_FAIL(&pager->error, EADDRNOTAVAIL,
                       "the heap's address, %p, is outside this system's address space",
                       (void *)base);
    const size_t first = ph_max(ph_slice_count(heap->space), 1);
    size_t count = ph_excess(slices, first) * PH_UNIT_PAGES;
    int code = ph_placement_map(heap, base, first * PH_UNIT_PAGES, &count, false);
    if (!code) {
        const enum ph_map_result result =
            ph_space_attach(heap->space, &heap->backing, base, (ph_slice)slices);
        code = result == PH_MAPPED ? 0 : result == PH_MAP_OCCUPIED ? EEXIST : ENOMEM;
    }
    if (code && count)
        ph_unmap((void *)(base + first * PH_UNIT), count * PH_PAGE);
    if (code)
        return code == EEXIST ? fail_address_taken(pager, base, slices, heap)
                              : ph_pager_fail(pager, code, "map the file");
    heap->stored_groups = slices / PH_GROUP_SLICES;
    return (ph_bitset_reserve(&heap->restored, heap->stored_groups) &&
            ph_bitset_reserve(&heap->cow_pages, slices * PH_UNIT_PAGES)) ||
           ph_error_no_memory(&pager->error);
}

bool ph_placement_read_page(struct ph_persistent *heap, size_t index,
                            struct ph_page_version version) {
    const ph_page_id page = ph_page_in(PH_STREAM_DATA, index);
    struct ph_rebuilt rebuilt;
    ph_bitset_insert(&heap->cow_pages, index);
    return ph_pager_rebuild(&heap->pager, page, version, ph_page_address(heap, index), &rebuilt) &&
           (rebuilt.is_intact || rebuilt.is_from_base || ph_pager_fail_page(&heap->pager, page));
}

bool ph_placement_overlay(struct ph_persistent *heap, size_t slices) {
    struct ph_pager *pager = &heap->pager;
    const uint64_t as_of = pager->session.as_of;
    for (size_t index = PH_UNIT_PAGES;; index++) {
        if (as_of == PH_LATEST)
            index = ph_bitset_next(&pager->wal_index.pages[PH_STREAM_DATA], index);
        if (index >= slices * PH_UNIT_PAGES)
            return true;
        const ph_page_id page = ph_page_in(PH_STREAM_DATA, index);
        struct ph_page_version version = {PH_ABSENT, page};
        if (ph_history_differs(pager, page) && !ph_pager_locate(pager, page, as_of, &version))
            return false;
        if (version.checksum == PH_ABSENT || version.location == page)
            continue;
        if (!ph_placement_read_page(heap, index, version))
            return false;
    }
}
