#include "lib/heap/space.h"

#include "lib/heap/hooks.h"

#include <string.h>

enum {
    /* Ledgers are mapped this many slots at a time, which comes to whole pages of any size. */
    LEDGER_BATCH_SLOTS = 16 * PH_LEDGER_SLOTS,
    /* Covers 256 MiB, as one top entry of the index does. */
    DIRECTORY_STEP_SLOTS = PH_INDEX_FAN_OUT * PH_INDEX_FAN_OUT,
};
_Static_assert(16 * sizeof(struct ph_ledger) % PH_SLOT_SIZE == 0, "a batch must be whole pages");

size_t ph_space_capacity(void) {
    return ph_min(ph_address_space_end() / 8, (size_t)1 << 44);
}

/*
 * Just above the middle of the address space nothing is mapped unasked: executables start at two
 * thirds, the kernel works down from the top, and runtimes that pick addresses keep to the lower
 * half. So the heap needs no reservation, which would break `ulimit -v` and mlockall.
 *
 * Where addresses have six bytes, the fifth is from 0xd0 to 0xdf and the sixth is from 0x41 to
 * 0x45. No text in UTF-8 has such a pair, so the collector takes none for a pointer. Nor is the
 * fifth ever the sixth with a tag bit, which would let a pointer that is read one byte early pass
 * for another.
 */
static uintptr_t choose_base(void) {
    const uintptr_t end = ph_address_space_end();
    const uintptr_t choices = end / 32 / PH_CHUNK_SIZE;
    const uintptr_t base = end / 2 + end / 128 + ph_address_entropy() % choices * PH_CHUNK_SIZE;
    return end >> 47 ? (base & ~(UINT64_C(0xf0) << 32)) | UINT64_C(0xd0) << 32 : base;
}

static bool grow_directory(struct ph_space *space, size_t slots) {
    if (slots <= space->directory_slots)
        return true;
    const size_t capacity = ph_round_up(2 * slots, DIRECTORY_STEP_SLOTS);
    const size_t bottom_entries = capacity / PH_INDEX_FAN_OUT;
    const size_t top_entries = bottom_entries / PH_INDEX_FAN_OUT;
    const size_t bytes = capacity * (1 + 2 * sizeof(int32_t)) + bottom_entries + top_entries;
    uint8_t *tags = ph_map(ph_round_up(bytes, ph_page_size()));
    if (!tags)
        return false;
    uint32_t *span_starts = (uint32_t *)(tags + capacity);
    int32_t *reach = (int32_t *)(span_starts + capacity);
    const size_t count = ph_slot_count(space);
    memcpy(tags, ph_tags(space), count);
    memcpy(span_starts, ph_span_starts(space), count * sizeof *span_starts);
    memcpy(reach, ph_reach(space), count * sizeof *reach);
    uint8_t *bottom = (uint8_t *)(reach + capacity);
    memcpy(bottom, space->index.bottom, count / PH_INDEX_FAN_OUT);
    space->index = (struct ph_extent_index){bottom, bottom + bottom_entries};
    memset(space->index.top, UINT8_MAX, top_entries); /* searches will lower them */
    atomic_store_explicit(&space->tags, tags, memory_order_release);
    atomic_store_explicit(&space->span_starts, span_starts, memory_order_release);
    atomic_store_explicit(&space->reach, reach, memory_order_release);
    space->directory_slots = capacity;
    return true;
}

static void start(struct ph_space *space, uintptr_t base) {
    atomic_store_explicit(&space->minus_base, -base, memory_order_relaxed);
    if (space->directory_slots)
        return;
    atomic_store_explicit(&space->tags, space->first_tags, memory_order_relaxed);
    atomic_store_explicit(&space->span_starts, space->first_span_starts, memory_order_relaxed);
    atomic_store_explicit(&space->reach, space->first_reach, memory_order_relaxed);
    space->index = (struct ph_extent_index){space->first_bottom, &space->first_top};
    space->directory_slots = PH_FIRST_DIRECTORY_SLOTS;
}

static enum ph_map_result map_ledgers(struct ph_space *space, size_t from, size_t to) {
    from = ph_max(ph_round_down(from, LEDGER_BATCH_SLOTS), space->ledger_end);
    to = ph_round_up(to, LEDGER_BATCH_SLOTS);
    if (from >= to)
        return PH_MAPPED;
    const enum ph_map_result result = ph_map_at(
        ph_ledger(space, to - 1), (to - from) / PH_LEDGER_SLOTS * sizeof(struct ph_ledger));
    if (result == PH_MAPPED)
        space->ledger_end = (ph_slot)to;
    return result;
}

static enum ph_map_result map_slots(struct ph_space *space, size_t from, size_t to) {
    /* The slots go first: they are what the kernel refuses when a request is absurd. */
    enum ph_map_result result = (space->image ? ph_map_unreserved_at : ph_map_at)(
        ph_slot_address(space, from), ph_slot_bytes(to - from));
    if (result != PH_MAPPED)
        return result;
    result = grow_directory(space, to) ? map_ledgers(space, from, to) : PH_MAP_FAILED;
    if (result != PH_MAPPED)
        ph_unmap(ph_slot_address(space, from), ph_slot_bytes(to - from));
    else if (!space->number)
        ph_note_mapping(ph_slot_address(space, from), ph_slot_bytes(to - from));
    return result;
}

enum ph_map_result ph_space_start_at(struct ph_space *space, uintptr_t base, ph_slot slots) {
    start(space, base);
    const enum ph_map_result result =
        grow_directory(space, slots) ? map_ledgers(space, 0, ph_max(slots, 1)) : PH_MAP_FAILED;
    if (result == PH_MAPPED) {
        space->mapped_slots = ph_excess(slots, 1);
        atomic_store_explicit(&space->slot_count, slots, memory_order_release);
    }
    return result;
}

/* The directory stays, since a thread that is looking for some other block may be reading it. */
void ph_space_end(struct ph_space *space) {
    const size_t count = ph_slot_count(space);
    atomic_store_explicit(&space->slot_count, 0, memory_order_release);
    if (count)
        ph_unmap(ph_slot_address(space, 1), ph_slot_bytes(count - 1));
    if (space->ledger_end)
        ph_unmap(ph_ledger(space, space->ledger_end - 1),
                 space->ledger_end / PH_LEDGER_SLOTS * sizeof(struct ph_ledger));
    memset(ph_tags(space), PH_TAG_FOREIGN, count);
    atomic_store_explicit(&space->minus_base, 0, memory_order_relaxed);
    space->image = NULL;
    space->is_exact = false;
    space->idle_bytes = space->small_bytes = space->reused_bytes = space->refaulted_bytes = 0;
    space->growth_of_caches = space->taken_slots = space->large_slots = space->mapped_slots = 0;
    space->ledger_end = space->span_end = space->high_water = 0;
    memset(space->samples, 0, sizeof space->samples);
    memset(space->pools, 0, sizeof space->pools);
}

ph_slot ph_space_extend(struct ph_space *space, ph_slot slots) {
    if (!ph_base(space))
        start(space, choose_base());

    /* The kernel does not say how large an obstacle is, so each step over it is twice the last. */
    for (size_t step = 0;; step = ph_max(2 * step, PH_LEDGER_SLOTS)) {
        const size_t from = ph_max(ph_slot_count(space) + step, 1);
        const size_t to = ph_round_up(from + slots, PH_LEDGER_SLOTS);
        if (ph_slot_bytes(to) > ph_space_capacity())
            return 0;
        const enum ph_map_result result = map_slots(space, from, to);
        if (result == PH_MAP_FAILED || (result == PH_MAP_OCCUPIED && space->image))
            return 0;
        if (result == PH_MAPPED) {
            space->mapped_slots += to - from;
            atomic_store_explicit(&space->slot_count, to, memory_order_release);
            return (ph_slot)from;
        }
    }
}

void ph_space_set_tags(struct ph_space *space, ph_slot from, ph_slot to, size_t tag) {
    memset(ph_tags(space) + from, (int)tag, to - from);
}

void ph_space_release_bitmaps(struct ph_space *space, ph_slot from, ph_slot to) {
    const size_t page = ph_page_size();
    const size_t first = ph_round_up(from, PH_LEDGER_SLOTS);
    const size_t last = ph_min(ph_round_down(to, PH_LEDGER_SLOTS), space->span_end);
    if (last == space->span_end)
        space->span_end = (ph_slot)ph_min(first, last);
    for (size_t slot = first; slot < last; slot += PH_LEDGER_SLOTS) {
        struct ph_ledger *ledger = ph_ledger(space, slot);
        const uintptr_t begin = ph_round_up((uintptr_t)ledger->used, page);
        const uintptr_t end = ph_round_down((uintptr_t)(ledger + 1), page);
        if (begin < end)
            ph_release_pages((void *)begin, end - begin);
    }
}
