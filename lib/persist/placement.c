#include "lib/persist/placement.h"

#include "lib/heap/space.h"
#include "lib/os/memory.h"
#include "lib/persist/history.h"
#include "lib/persist/stream.h"

#define GIB (1024 * PH_MIB)
/* Below a heap lie its ledgers, and the lowest addresses are the program's. */
#define LOWEST_ADDRESS (4 * GIB)
/* A new heap is put at least this far from those that are open, if that can be done. */
#define ELBOW_ROOM (256 * GIB)

enum { MOST_GUESSES = 32 };

static bool is_possible(uintptr_t address) {
    return address >= LOWEST_ADDRESS && address < ph_address_space_end() &&
           address % PH_CHUNK_SIZE == 0;
}

static bool is_vacant(uintptr_t address) {
    void *start = (void *)(address - 2 * PH_LEDGER_GAP);
    return ph_map_unreserved_at(start, 4 * PH_LEDGER_GAP) == PH_MAPPED &&
           ph_unmap(start, 4 * PH_LEDGER_GAP);
}

static bool is_crowded(uintptr_t address) {
    for (const struct ph_persistent *heap = ph_persistents; heap; heap = heap->next)
        if (heap->is_open && ph_base(heap->space) - address + ELBOW_ROOM < 2 * ELBOW_ROOM)
            return true;
    return false;
}

/*
 * In the eighth of the address space just under its middle, which the sanitizers, Go and the JVM
 * leave alone. Where addresses have six bytes the fifth is 0xc0 or more, so that no text in UTF-8
 * looks like a pointer to the collector.
 */
static uintptr_t guess_address(void) {
    const uintptr_t end = ph_address_space_end();
    const uintptr_t address = end / 8 * 3 + ph_round_down(ph_unique_number() % (end / 8), GIB);
    return end >> 47 ? address | UINT64_C(0xc0) << 32 : address;
}

static bool address_is_taken(struct ph_store *store, uintptr_t address) {
    return PH_FAIL(&store->trouble, EADDRINUSE,
                   "the heap's address, %p, is taken by another mapping", (void *)address);
}

bool ph_placement_create(struct ph_store *store, const char *path, uintptr_t address) {
    if (address && !is_possible(address))
        return PH_FAIL(&store->trouble, EINVAL,
                       "a heap's address must be a multiple of 2 MiB, from 4 GiB up to %p",
                       (void *)ph_address_space_end());
    if (address && !is_vacant(address))
        return address_is_taken(store, address);
    for (int guesses = 1; !address; guesses++) {
        address = guess_address();
        if (guesses < MOST_GUESSES && (is_crowded(address) || !is_vacant(address)))
            address = 0;
    }
    return ph_store_create(store, path, address);
}

int ph_placement_map(struct ph_persistent *heap, uintptr_t base, size_t first, size_t *count,
                     bool replace) {
    const size_t wanted = *count;
    for (*count = 0; *count < wanted;) {
        const size_t index = first + *count;
        const struct ph_piece piece = ph_stream_piece(
            &heap->store.header, ph_page_in(PH_STREAM_DATA, index), wanted - *count);
        const int error =
            ph_disk_map(&heap->store.disk, piece.offset, (void *)(base + index * PH_PAGE),
                        piece.pages * PH_PAGE, replace);
        if (error)
            return error;
        *count += piece.pages;
    }
    return 0;
}

bool ph_placement_map_image(struct ph_persistent *heap, size_t slots) {
    struct ph_store *store = &heap->store;
    const uintptr_t base = store->header.address;
    if (!is_possible(base) || ph_slot_bytes(slots) > ph_space_capacity())
        return PH_FAIL(&store->trouble, EADDRNOTAVAIL,
                       "the heap's address, %p, is outside this system's address space",
                       (void *)base);
    size_t count = ph_excess(slots, 1) * PH_UNIT_PAGES;
    int error = ph_placement_map(heap, base, PH_UNIT_PAGES, &count, false);
    if (!error) {
        const enum ph_map_result result =
            ph_image_start(heap->space, &heap->image, base, (ph_slot)slots);
        error = result == PH_MAPPED ? 0 : result == PH_MAP_OCCUPIED ? EEXIST : ENOMEM;
    }
    if (error && count)
        ph_unmap((void *)(base + PH_UNIT), count * PH_PAGE);
    if (error)
        return error == EEXIST ? address_is_taken(store, base)
                               : ph_store_cannot(store, error, "map the file");
    heap->stored_groups = slots / PH_GROUP_SLOTS;
    return ph_bits_reserve(&heap->restored, heap->stored_groups) || ph_store_lacks_memory(store);
}

bool ph_placement_lay_over(struct ph_persistent *heap, size_t slots) {
    struct ph_store *store = &heap->store;
    const uint64_t as_of = store->session.as_of;
    for (size_t index = PH_UNIT_PAGES;; index++) {
        if (as_of == PH_LATEST)
            index = ph_bits_next(&store->notes[PH_STREAM_DATA].logged, index);
        if (index >= slots * PH_UNIT_PAGES)
            return true;
        const ph_page page = ph_page_in(PH_STREAM_DATA, index);
        struct ph_version version = {PH_ABSENT, page};
        if (ph_history_differs(store, page) && !ph_store_locate(store, page, as_of, &version))
            return false;
        if (version.sum != PH_ABSENT && version.place != page &&
            !ph_store_fetch(store, page, version, ph_page_address(heap, index)))
            return false;
    }
}
