#include "lib/persist/spill.h"

#include "lib/heap/hooks.h"
#include "lib/heap/thread.h"
#include "lib/os/footprint.h"
#include "lib/os/sieve.h"
#include "lib/persist/changes.h"
#include "lib/persist/holes.h"
#include "lib/persist/placement.h"
#include "lib/persist/stream.h"
#include "lib/persist/tables.h"
#include "policies/checkpoints.h"

#include <string.h>

size_t ph_spill_budget(struct ph_persistent *heap) {
    if (!heap->life.settings.budget)
        heap->life.settings.budget = ph_usual_budget(ph_memory_limit());
    return heap->life.settings.budget;
}

static bool add_bytes(void *total, struct ph_range range, bool resident) {
    (void)resident;
    *(size_t *)total += range.to - range.from;
    return true;
}

/* Makes `private_bytes` exact. */
static void measure(struct ph_stillness *stillness) {
    struct ph_life *life = &stillness->heap->life;
    life->private_bytes = 0;
    ph_changes_visit_copies(stillness,
                            ph_range_below(stillness->heap, ph_slot_count(stillness->heap->space)),
                            add_bytes, &life->private_bytes);
    life->unspilled_bytes = ph_min(life->unspilled_bytes, life->private_bytes);
}

bool ph_spill_is_due(struct ph_stillness *stillness, bool is_pressed) {
    struct ph_persistent *heap = stillness->heap;
    struct ph_life *life = &heap->life;
    size_t budget = ph_spill_budget(heap);
    if (heap->number && ph_hooks.pace)
        budget = ph_budget_beside_collector(budget);
    const bool may_be_over = ph_excess(life->private_bytes, life->unspilled_bytes) > budget;
    if (may_be_over || is_pressed)
        measure(stillness);
    /* Half, or a heap just under its budget would be measured by every commit. */
    return !stillness->refusal &&
           (is_pressed ||
            (may_be_over && life->private_bytes - life->unspilled_bytes > budget / 2) ||
            ph_rescans_cost_more(life->wasted_bytes, life->private_bytes));
}

/* The whole of each system page that the range touches. */
static void keep(struct ph_persistent *heap, uintptr_t from, uintptr_t to) {
    ph_bits_add(&heap->chosen, ph_page_index(heap, ph_round_down(from, ph_page_size())),
                ph_page_index(heap, ph_round_up(to, ph_page_size())));
}

static bool equals_home(const struct ph_stillness *stillness, size_t index) {
    char spare[PH_PAGE], stored[PH_PAGE];
    struct ph_store *store = &stillness->heap->store;
    struct ph_version version;
    const void *bytes = ph_changes_read(stillness, index, spare);
    return bytes && ph_store_locate_at_home(store, ph_page_in(PH_STREAM_DATA, index), &version) &&
           version.sum != PH_ABSENT && ph_stream_read(store, version.place, 1, stored) &&
           memcmp(bytes, stored, PH_PAGE) == 0;
}

static bool keep_changed(struct ph_stillness *stillness) {
    struct ph_persistent *heap = stillness->heap;
    size_t news;
    if (!ph_changes_find(stillness, &news))
        return false;
    ph_bits_clear(&heap->chosen);
    PH_FOR_EACH_MEMBER (index, &heap->pending) {
        const uintptr_t page = (uintptr_t)ph_page_address(heap, index);
        if (ph_page_is_in_use(heap, index) && !equals_home(stillness, index)) {
            keep(heap, page, page + PH_PAGE);
            ph_bits_add(&heap->copied, index, index + 1);
        }
    }
    /* The next search finds them again. */
    if (!heap->life.is_tracked)
        ph_bits_clear(&heap->pending);
    return true;
}

struct sifting {
    struct ph_persistent *heap;
    struct ph_sieve sieve;
    bool found;
};

static void note_pointers(void *context, const size_t *offsets, size_t count) {
    (void)offsets;
    ((struct sifting *)context)->found |= count != 0;
}

static void keep_if_pointing(struct sifting *sifting, uintptr_t from, uintptr_t to) {
    sifting->found = false;
    ph_sieve_run(&sifting->sieve, (const char *)from, to - from, note_pointers, sifting);
    if (sifting->found)
        keep(sifting->heap, from, to);
}

static bool keep_pointing(void *context, struct ph_range range, bool resident) {
    (void)resident;
    const size_t reach = sizeof(void *) - 1;
    for (uintptr_t page = range.from; page < range.to; page += PH_PAGE) {
        keep_if_pointing(context, page, page + PH_PAGE);
        if (page != range.from)
            keep_if_pointing(context, page - reach, page + reach);
    }
    return true;
}

static void keep_for_collector(const struct ph_stillness *stillness, struct ph_range range) {
    struct sifting sifting = {.heap = stillness->heap};
    const size_t extent = ph_slot_bytes(ph_slot_count(&ph_ordinary_space));
    if (!sifting.heap->number || !extent)
        return;
    ph_sieve_start(&sifting.sieve, ph_base(&ph_ordinary_space), extent);
    ph_changes_visit_copies(stillness, range, keep_pointing, &sifting);
}

/* A clean page would leave a mark behind, which the kernel counts among the private copies. */
static void release(const struct ph_persistent *heap, size_t from, size_t to) {
    char *start = ph_page_address(heap, from);
    const size_t size = (to - from) * PH_PAGE;
    if (heap->life.is_tracked)
        ph_tracker_soil(&heap->tracker,
                        (struct ph_range){(uintptr_t)start, (uintptr_t)start + size});
    ph_release_pages(start, size);
}

static void release_all_but_chosen(const struct ph_persistent *heap, size_t from, size_t to) {
    while (from < to) {
        const size_t end = ph_min(ph_bits_next(&heap->chosen, from), to);
        if (from < end)
            release(heap, from, end);
        from = end + 1;
    }
}

/* For the pages that are about to come from the file again. */
static void forget_all_but_chosen(const struct ph_persistent *heap, struct ph_bits *pages,
                                  size_t from, size_t to) {
    for (size_t index = from; (index = ph_bits_next_below(pages, index, to)) < to; index++)
        if (!ph_bits_has(&heap->chosen, index))
            ph_bits_remove(pages, index);
}

/* Puts the file in the place of what is mapped, and the chosen pages back on top of it. */
static bool map_file_over(struct ph_persistent *heap, size_t from, size_t to) {
    heap->staged_pages.length = 0;
    for (size_t index = from; (index = ph_bits_next(&heap->chosen, index)) < to; index++)
        if (!ph_buffer_append(&heap->staged_pages, ph_page_address(heap, index), PH_PAGE))
            return false;
    size_t count = to - from;
    const int error = ph_placement_map(heap, ph_base(heap->space), from, &count, true);
    ph_holes_cover(heap, from, from + count);
    const char *saved = heap->staged_pages.area.data;
    for (size_t index = from; (index = ph_bits_next(&heap->chosen, index)) < to; index++) {
        memcpy(ph_page_address(heap, index), saved, PH_PAGE);
        saved += PH_PAGE;
    }
    heap->life.covered_slots = 0;
    return !error;
}

/* Where the program has protected or replaced pages, they are left as they are. */
static bool list_mappings(struct ph_persistent *heap, size_t slots) {
    heap->mappings.length = 0;
    if (ph_find_plain_mappings(&heap->mappings, ph_range_below(heap, slots)))
        return true;
    heap->mappings.length = 0;
    const struct ph_range of_file = ph_range_below(heap, heap->image.file_end);
    const struct ph_plain_mapping expected[] = {
        {of_file, true}, {{of_file.to, ph_range_below(heap, slots).to}, false}};
    return heap->number && ph_buffer_append(&heap->mappings, expected, sizeof expected);
}

bool ph_spill(struct ph_stillness *stillness, void *unused) {
    (void)unused;
    struct ph_persistent *heap = stillness->heap;
    const size_t slots = heap->store.session.state.slots;
    if (!ph_is_still(stillness) || !keep_changed(stillness) || !list_mappings(heap, slots))
        return true;
    const struct ph_plain_mapping *mappings = heap->mappings.area.data;
    const size_t count = heap->mappings.length / sizeof *mappings;
    for (size_t index = 0; index < count; index++)
        keep_for_collector(stillness, mappings[index].range);
    if (heap->store.session.unpunched_pages)
        ph_holes_punch(heap);
    bool is_mapped = true;
    for (size_t index = 0; index < count && (is_mapped &= ph_is_still(stillness)); index++) {
        const size_t from = ph_page_index(heap, mappings[index].range.from);
        const size_t to = ph_page_index(heap, mappings[index].range.to);
        forget_all_but_chosen(heap, &heap->copied, from, to);
        forget_all_but_chosen(heap, &heap->checked, from, to);
        if (mappings[index].is_of_file && !heap->store.session.avoids_holes)
            release_all_but_chosen(heap, from, to);
        else
            is_mapped = map_file_over(heap, from, to);
    }
    if (is_mapped)
        heap->image.file_end = (ph_slot)ph_max(heap->image.file_end, slots);
    ph_area_drop(&heap->staged_pages.area);
    measure(stillness);
    heap->life.unspilled_bytes = heap->life.private_bytes;
    heap->life.wasted_bytes = 0;
    heap->life.spills++;
    return true;
}
