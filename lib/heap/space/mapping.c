#include "lib/heap/space/mapping.h"

#include "lib/heap/space/backing.h"
#include "lib/heap/space/hooks.h"

enum {
    /*
     * A released extent of 64 MiB is unmapped, which gives back its page tables and commit charge
     * and keeps it out of core dumps. Shorter ones would cut the heap into too many mappings.
     */
    UNMAP_SLICES = 1024,
    /* The heap grows by an eighth, up to this, which is too short to be unmapped again at once. */
    MAX_STEP_SLICES = UNMAP_SLICES / 2,
    /* Out of memory, extents of any length are unmapped. Each hole costs the process a mapping. */
    MAX_HOLES = 1024,
};

static ph_slice growth_step(const struct ph_space *space, ph_slice slices) {
    return (ph_slice)ph_max(slices, ph_min(space->mapped_slices / 8, MAX_STEP_SLICES));
}

static ph_slice extend(struct ph_space *space, ph_slice slices) {
    const ph_slice step = growth_step(space, slices);
    ph_slice from = ph_space_extend(space, step);
    if (!from && step > slices)
        from = ph_space_extend(space, slices);
    return from ? ph_extent_add(space, from, (ph_slice)ph_slice_count(space), PH_TAG_RELEASED) : 0;
}

/* Maps the start of an unmapped extent. It is tagged unknown if any of it is occupied. */
static enum ph_map_result map_again(struct ph_space *space, ph_slice *extent, ph_slice slices) {
    const ph_slice from = *extent;
    const ph_slice to = from + slices;
    const enum ph_map_result result =
        ph_map_at(ph_slice_address(space, from), ph_slice_bytes(slices));
    if (result == PH_MAP_FAILED)
        return result;
    ph_extent_carve(space, from, from, to);
    if (result == PH_MAPPED) {
        ph_note_mapping(ph_slice_address(space, from), ph_slice_bytes(slices));
        space->mapped_slices += slices;
        *extent = ph_extent_add(space, from, to, PH_TAG_RELEASED);
    } else {
        ph_space_set_tags(space, from, to, PH_TAG_UNKNOWN);
    }
    return result;
}

static enum ph_map_result grow_in(struct ph_space *space, ph_slice *extent, ph_slice slices) {
    /* Ending on a chunk boundary leaves the last chunk whole, for a huge page. */
    const size_t end = ph_round_up(*extent + growth_step(space, slices), PH_CHUNK_SLICES);
    const ph_slice step = (ph_slice)ph_min(end, ph_extent_end(space, *extent)) - *extent;
    const enum ph_map_result result = map_again(space, extent, step);
    return result == PH_MAP_FAILED && step > slices ? map_again(space, extent, slices) : result;
}

ph_slice ph_mapping_grow(struct ph_space *space, ph_slice slices) {
    ph_slice extent;
    while ((extent = ph_extent_find(space, PH_TAG_UNMAPPED, (struct ph_shape){.length = slices}))) {
        const enum ph_map_result result = grow_in(space, &extent, slices);
        if (result != PH_MAP_OCCUPIED)
            return result == PH_MAPPED ? extent : 0;
    }
    return extend(space, slices);
}

bool ph_mapping_grow_at(struct ph_space *space, ph_slice slice, ph_slice slices) {
    if (slice == ph_slice_count(space))
        return extend(space, slices);
    if (ph_tag(space, slice) != PH_TAG_UNMAPPED)
        return false;
    return grow_in(space, &slice, (ph_slice)ph_min(slices, ph_run_length(space, slice))) ==
           PH_MAPPED;
}

void ph_mapping_add_unmapped(struct ph_space *space, ph_slice from, ph_slice to) {
    space->mapped_slices -= to - from;
    ph_slice extent = ph_extent_add(space, from, to, PH_TAG_UNMAPPED);
    if (ph_run_length(space, extent) < UNMAP_SLICES)
        map_again(space, &extent, ph_run_length(space, extent));
}

static bool unmap(struct ph_space *space, ph_slice extent) {
    const ph_slice end = ph_extent_end(space, extent);
    if (!space->backing->unmap ||
        !space->backing->unmap(ph_slice_address(space, extent), ph_slice_bytes(end - extent)))
        return false;
    ph_extent_carve(space, extent, extent, end);
    space->mapped_slices -= end - extent;
    ph_extent_add(space, extent, end, PH_TAG_UNMAPPED);
    ph_space_release_bitmaps(space, extent, end);
    return true;
}

/* Unmapping an extent beside a hole costs no more mappings, and lets holes merge. */
static bool is_worth_unmapping(const struct ph_space *space, ph_slice extent) {
    const ph_slice length = ph_run_length(space, extent);
    const bool below = ph_tag(space, extent - 1) == PH_TAG_UNMAPPED;
    const bool above = ph_tag(space, extent + length) == PH_TAG_UNMAPPED;
    /* Holes are mapped from the bottom, so what lies just under one is where the heap grows. */
    return below || length >= (above ? MAX_STEP_SLICES + PH_CHUNK_SLICES : UNMAP_SLICES);
}

/* Narrows an extent to whole chunks at its top, if it has any. Runs are taken from the bottom. */
static void choose_release(ph_slice *from, ph_slice *to, size_t bytes) {
    const size_t wanted = ph_slices_for(bytes);
    const size_t bottom = ph_round_up(*from, PH_CHUNK_SLICES);
    const size_t top = ph_round_down(*to, PH_CHUNK_SLICES);
    if (bottom >= top || wanted >= *to - *from)
        return;
    *from = (ph_slice)ph_max(bottom, ph_round_down(ph_excess(top, wanted), PH_CHUNK_SLICES));
    *to = (ph_slice)top;
}

bool ph_mapping_replace(void *address, size_t size) {
    if (!ph_map_over(address, size)) {
        ph_unmap(address, size);
        return false;
    }
    ph_note_mapping(address, size);
    return true;
}

/* Releases about `bytes` from a range in a resident extent. Drops the space's lock meanwhile. */
static size_t release(struct ph_space *space, ph_slice extent, ph_slice from, ph_slice to,
                      size_t bytes, bool lazily) {
    ph_assert_held(&space->purge_lock);
    choose_release(&from, &to, bytes);
    ph_extent_carve(space, extent, from, to);
    ph_space_set_tags(space, from, to, PH_TAG_BUSY);
    ph_unlock(&space->lock);

    char *const address = ph_slice_address(space, from);
    const size_t size = ph_slice_bytes(to - from);
    const struct ph_backing *backing = space->backing;
    const bool is_lazy =
        lazily && backing->release_lazily && backing->release_lazily(address, size);
    /*
     * Mappings that were first written between merged pages never join up again, but new ones do.
     */
    const bool is_mapped = is_lazy || (space->has_merged ? ph_mapping_replace(address, size)
                                                         : backing->release(address, size));
    if (!is_lazy && ph_hooks.released && !ph_is_secondary(space))
        ph_hooks.released(address, size);

    ph_lock(&space->lock);
    if (is_lazy) {
        ph_extent_add(space, from, to, PH_TAG_RESIDENT);
        ph_extent_mark_lazy(space, from, to);
        return size;
    }
    space->releases++;
    ph_note_release(space, size);
    if (is_mapped) {
        extent = ph_extent_add(space, from, to, PH_TAG_RELEASED);
        if (!space->defers_unmap && is_worth_unmapping(space, extent))
            unmap(space, extent);
    } else {
        ph_mapping_add_unmapped(space, from, to);
    }
    return size;
}

size_t ph_mapping_release_oldest(struct ph_space *space, size_t bytes) {
    ph_lock(&space->lock);
    const ph_slice extent = ph_pool(space, PH_TAG_RESIDENT)->by_age.first;
    const size_t size =
        extent ? release(space, extent, extent, ph_extent_end(space, extent), bytes, false) : 0;
    ph_unlock(&space->lock);
    return size;
}

size_t ph_mapping_release_lazily(struct ph_space *space, size_t bytes) {
    ph_lock(&space->lock);
    ph_slice from, to;
    const ph_slice extent = ph_extent_oldest_dirty(space, &from, &to);
    const size_t size = extent ? release(space, extent, from, to, bytes, true) : 0;
    ph_unlock(&space->lock);
    return size;
}

void ph_mapping_shrink(struct ph_space *space) {
    ph_lock(&space->lock);
    while (ph_pool(space, PH_TAG_UNMAPPED)->extents < MAX_HOLES) {
        const ph_slice extent = ph_extent_longest(space, PH_TAG_RELEASED);
        if (!extent || !unmap(space, extent))
            break;
    }
    ph_unlock(&space->lock);
}

void ph_mapping_defer_unmap(struct ph_space *space, bool defers) {
    ph_lock(&space->lock);
    for (bool catches_up = space->defers_unmap && !defers; catches_up;) {
        const ph_slice extent = ph_extent_longest(space, PH_TAG_RELEASED);
        catches_up = extent && is_worth_unmapping(space, extent) && unmap(space, extent);
    }
    space->defers_unmap = defers;
    ph_unlock(&space->lock);
}
