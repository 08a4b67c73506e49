#include "lib/heap/mapping.h"

#include "lib/heap/hooks.h"
#include "lib/os/memory.h"

enum {
    /*
     * A released extent of 64 MiB is unmapped, which gives back its page tables and commit charge
     * and keeps it out of core dumps. Shorter ones would cut the heap into too many mappings.
     */
    UNMAP_SLOTS = 1024,
    /* The heap grows by an eighth at a time, up to this: what is just mapped must not be due. */
    MAX_STEP_SLOTS = UNMAP_SLOTS / 2,
    /* In need, any length will do, until the heap has this many holes. */
    MAX_HOLES_IN_NEED = 1024,
};

static ph_slot growth_step(const struct ph_space *space, ph_slot slots) {
    return (ph_slot)ph_max(slots, ph_min(space->mapped_slots / 8, MAX_STEP_SLOTS));
}

static ph_slot extend(struct ph_space *space, ph_slot slots) {
    const ph_slot step = growth_step(space, slots);
    ph_slot from = ph_space_extend(space, step);
    if (!from && step > slots)
        from = ph_space_extend(space, slots);
    return from ? ph_extent_add(space, from, (ph_slot)ph_slot_count(space), PH_TAG_RELEASED) : 0;
}

/* Maps the start of an unmapped extent. If someone else has taken any of that, it is given up. */
static enum ph_map_result map_again(struct ph_space *space, ph_slot *extent, ph_slot slots) {
    const ph_slot from = *extent;
    const ph_slot to = from + slots;
    const enum ph_map_result result = ph_map_at(ph_slot_address(space, from), ph_slot_bytes(slots));
    if (result == PH_MAP_FAILED)
        return result;
    ph_extent_carve(space, from, from, to);
    if (result == PH_MAPPED) {
        ph_note_mapping(ph_slot_address(space, from), ph_slot_bytes(slots));
        space->mapped_slots += slots;
        *extent = ph_extent_add(space, from, to, PH_TAG_RELEASED);
    } else {
        ph_space_set_tags(space, from, to, PH_TAG_FOREIGN);
    }
    return result;
}

static enum ph_map_result grow_in(struct ph_space *space, ph_slot *extent, ph_slot slots) {
    /* Ending on a chunk boundary leaves the last chunk whole, for a huge page. */
    const size_t end = ph_round_up(*extent + growth_step(space, slots), PH_CHUNK_SLOTS);
    const ph_slot step = (ph_slot)ph_min(end, ph_extent_end(space, *extent)) - *extent;
    const enum ph_map_result result = map_again(space, extent, step);
    return result == PH_MAP_FAILED && step > slots ? map_again(space, extent, slots) : result;
}

ph_slot ph_mapping_grow(struct ph_space *space, ph_slot slots) {
    ph_slot extent;
    while ((extent = ph_extent_find(space, PH_TAG_UNMAPPED, (struct ph_shape){.length = slots}))) {
        const enum ph_map_result result = grow_in(space, &extent, slots);
        if (result != PH_MAP_OCCUPIED)
            return result == PH_MAPPED ? extent : 0;
    }
    return extend(space, slots);
}

bool ph_mapping_grow_at(struct ph_space *space, ph_slot slot, ph_slot slots) {
    if (slot == ph_slot_count(space))
        return extend(space, slots);
    if (ph_tag(space, slot) != PH_TAG_UNMAPPED)
        return false;
    return grow_in(space, &slot, (ph_slot)ph_min(slots, ph_run_length(space, slot))) == PH_MAPPED;
}

void ph_mapping_add_unmapped(struct ph_space *space, ph_slot from, ph_slot to) {
    space->mapped_slots -= to - from;
    ph_slot extent = ph_extent_add(space, from, to, PH_TAG_UNMAPPED);
    if (ph_run_length(space, extent) < UNMAP_SLOTS)
        map_again(space, &extent, ph_run_length(space, extent));
}

static bool unmap(struct ph_space *space, ph_slot extent) {
    const ph_slot end = ph_extent_end(space, extent);
    if (space->image || !ph_unmap(ph_slot_address(space, extent), ph_slot_bytes(end - extent)))
        return false;
    ph_extent_carve(space, extent, extent, end);
    space->mapped_slots -= end - extent;
    ph_extent_add(space, extent, end, PH_TAG_UNMAPPED);
    ph_space_release_bitmaps(space, extent, end);
    return true;
}

/* Beside a hole it costs no more mappings, and left there it would keep holes from joining. */
static bool is_worth_unmapping(const struct ph_space *space, ph_slot extent) {
    const ph_slot length = ph_run_length(space, extent);
    const bool below = ph_tag(space, extent - 1) == PH_TAG_UNMAPPED;
    const bool above = ph_tag(space, extent + length) == PH_TAG_UNMAPPED;
    /* Holes are mapped from the bottom, so what lies just under one is where the heap grows. */
    return below || length >= (above ? MAX_STEP_SLOTS + PH_CHUNK_SLOTS : UNMAP_SLOTS);
}

/* The top of the extent, since runs are taken from the bottom, and in whole chunks if it has any.
 */
static void choose_release(ph_slot *from, ph_slot *to, size_t bytes) {
    const size_t wanted = ph_slots_for(bytes);
    const size_t bottom = ph_round_up(*from, PH_CHUNK_SLOTS);
    const size_t top = ph_round_down(*to, PH_CHUNK_SLOTS);
    if (bottom >= top || wanted >= *to - *from)
        return;
    *from = (ph_slot)ph_max(bottom, ph_round_down(ph_excess(top, wanted), PH_CHUNK_SLOTS));
    *to = (ph_slot)top;
}

size_t ph_mapping_release_oldest(struct ph_space *space, size_t bytes) {
    ph_lock(&space->lock);
    const ph_slot oldest = ph_pool(space, PH_TAG_RESIDENT)->by_age.first;
    if (!oldest) {
        ph_unlock(&space->lock);
        return 0;
    }
    ph_slot from = oldest;
    ph_slot to = ph_extent_end(space, oldest);
    choose_release(&from, &to, bytes);
    ph_extent_carve(space, oldest, from, to);
    ph_space_set_tags(space, from, to, PH_TAG_BUSY);
    ph_unlock(&space->lock);

    /* Locked pages cannot be released, only replaced. If that fails too, the range is in doubt. */
    char *address = ph_slot_address(space, from);
    const size_t size = ph_slot_bytes(to - from);
    const bool released =
        ph_release_pages(address, size) || space->image || ph_map_over(address, size);
    if (!released)
        ph_unmap(address, size);

    ph_lock(&space->lock);
    if (released) {
        const ph_slot extent = ph_extent_add(space, from, to, PH_TAG_RELEASED);
        if (!space->keeps_mappings && is_worth_unmapping(space, extent))
            unmap(space, extent);
    } else {
        ph_mapping_add_unmapped(space, from, to);
    }
    ph_unlock(&space->lock);
    return size;
}

void ph_mapping_shrink(struct ph_space *space) {
    ph_lock(&space->lock);
    while (ph_pool(space, PH_TAG_UNMAPPED)->extents < MAX_HOLES_IN_NEED) {
        const ph_slot extent = ph_extent_longest(space, PH_TAG_RELEASED);
        if (!extent || !unmap(space, extent))
            break;
    }
    ph_unlock(&space->lock);
}

void ph_mapping_keep(struct ph_space *space, bool keeps) {
    ph_lock(&space->lock);
    for (bool catches_up = space->keeps_mappings && !keeps; catches_up;) {
        const ph_slot extent = ph_extent_longest(space, PH_TAG_RELEASED);
        catches_up = extent && is_worth_unmapping(space, extent) && unmap(space, extent);
    }
    space->keeps_mappings = keeps;
    ph_unlock(&space->lock);
}
