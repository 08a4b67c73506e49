#include "lib/heap/space/run.h"

#include "lib/base/options.h"
#include "lib/heap/space/backing.h"
#include "lib/heap/space/mapping.h"
#include "lib/heap/space/probe.h"

/* Skips extents whose tags go up to `last_tag`, and stops at any other run or once past `goal`. */
static ph_slice end_of_free(const struct ph_space *space, ph_slice slice, size_t goal,
                            size_t last_tag) {
    while (slice < goal && ph_tag(space, slice) >= PH_TAG_RESIDENT &&
           ph_tag(space, slice) <= last_tag)
        slice = ph_extent_end(space, slice);
    return slice;
}

/* Maps any holes among the slices. Returns whether all of them are now free and mapped. */
static bool make_room(struct ph_space *space, ph_slice from, size_t to) {
    const ph_slice obstacle = end_of_free(space, from, to, PH_TAG_UNMAPPED);
    if (obstacle < to && obstacle != ph_slice_count(space))
        return false;
    for (ph_slice end; (end = end_of_free(space, from, to, PH_TAG_RELEASED)) < to;)
        if (!ph_mapping_grow_at(space, end, (ph_slice)(to - end)))
            return false;
    return true;
}

static bool within_limit(const struct ph_space *space, ph_slice more) {
    return ph_slice_bytes(ph_load(&space->taken_slices) + more) <= ph_options.limit &&
           (!space->backing->may_take ||
            space->backing->may_take(space->backing, ph_slice_bytes(more)));
}

/* Returns the resident extent that ends where `extent` starts, if any; otherwise `extent`. */
static ph_slice prefer_resident_below(const struct ph_space *space, ph_slice extent) {
    const bool has_one = extent && ph_tag(space, extent - 1) == PH_TAG_RESIDENT;
    return has_one ? ph_run_first(space, extent - 1) : extent;
}

/*
 * These two return an extent from whose start free slices go on far enough for the request, or 0.
 * A span goes as low as it fits, even in memory that must be faulted in. One live block pins a
 * span, so spans strewn over what large blocks have left would push large blocks ever higher.
 */
static ph_slice place_span(struct ph_space *space, const struct ph_run_request *request) {
    const ph_slice length = request->shape.length, extent = ph_extent_lowest(space, length);
    if (ph_tag(space, extent) == PH_TAG_RESIDENT)
        return extent;
    if (request->resident_only)
        return 0;
    return prefer_resident_below(space, extent ? extent : ph_mapping_grow(space, length));
}

/*
 * Returns the start of the free slices round a pool's longest extent. A freed block ends up partly
 * in each pool, so no one extent has room for the next block of its size.
 */
static ph_slice start_round_longest(struct ph_space *space, size_t tag) {
    ph_slice start = ph_extent_longest(space, tag);
    while (start && ph_tag(space, start - 1) >= PH_TAG_RESIDENT && ph_tag(space, start - 1) <= tag)
        start = ph_run_first(space, start - 1);
    return start;
}

static size_t shape_end(const struct ph_space *space, struct ph_shape shape, ph_slice start) {
    return ph_shape_start(space, shape, start) + shape.length;
}

/* Returns whether the mapped free slices from `start`, which may be 0, have room for the shape. */
static bool has_room_from(const struct ph_space *space, struct ph_shape shape, ph_slice start) {
    const size_t end = shape_end(space, shape, start);
    return start && end_of_free(space, start, end, PH_TAG_RELEASED) >= end;
}

/* Maps more memory for a large block. `resident` is the longest resident extent, or 0. */
static ph_slice map_for_large(struct ph_space *space, struct ph_shape shape, ph_slice resident) {
    /* A few resident slices at the end of the space are not worth passing over a hole. */
    if (resident && ph_run_length(space, resident) >= shape.length / 8 &&
        make_room(space, resident, shape_end(space, shape, resident)))
        return resident;
    const ph_slice start = start_round_longest(space, PH_TAG_UNMAPPED);
    if (start && !ph_extent_find(space, PH_TAG_UNMAPPED, shape) &&
        make_room(space, start, shape_end(space, shape, start)))
        return start;
    return prefer_resident_below(
        space, ph_mapping_grow(space, shape.length + (ph_slice)ph_excess(shape.alignment, 1)));
}

/* A large block takes the best fit among resident extents, if there is one. */
static ph_slice place_large(struct ph_space *space, const struct ph_run_request *request) {
    const struct ph_shape shape = request->shape;
    ph_slice extent = ph_extent_find(space, PH_TAG_RESIDENT, shape);
    if (extent || request->resident_only)
        return extent;

    /* Next best is a run that at least starts in resident memory. */
    const ph_slice longest = ph_extent_longest(space, PH_TAG_RESIDENT);
    if (has_room_from(space, shape, longest))
        return longest;
    if ((extent = ph_extent_find(space, PH_TAG_RELEASED, shape)))
        return prefer_resident_below(space, extent);
    extent = start_round_longest(space, PH_TAG_RELEASED);
    return has_room_from(space, shape, extent) ? extent : map_for_large(space, shape, longest);
}

/* Counts slices that are about to be faulted in. Those that were used before are refaults. */
static void note_fresh(struct ph_space *space, ph_slice from, ph_slice to, bool shows_demand) {
    if (shows_demand)
        space->refaulted_slices += ph_excess(ph_min(to, space->high_water), from);
    space->high_water = (ph_slice)ph_max(space->high_water, to);
}

/* Takes free slices out of the extents from `extent` on, and finds the longest fresh range. */
static struct ph_grant carve(struct ph_space *space, ph_slice extent, ph_slice from, ph_slice to) {
    const bool shows_demand = ph_retain_counts_run(ph_slice_bytes(to - from), ph_options.retain);
    struct ph_grant grant = {.fresh_from = to, .fresh_to = to};
    for (ph_slice end; extent < to; extent = end) {
        end = ph_extent_end(space, extent);
        if (end <= from)
            continue;
        const ph_slice low = (ph_slice)ph_max(extent, from);
        const ph_slice high = (ph_slice)ph_min(end, to);
        if (ph_tag(space, extent) == PH_TAG_RESIDENT) {
            space->reused_slices += shows_demand ? high - low : 0;
        } else {
            note_fresh(space, low, high, shows_demand);
            if (high - low > grant.fresh_to - grant.fresh_from)
                grant = (struct ph_grant){.fresh_from = low, .fresh_to = high};
        }
        ph_extent_carve(space, extent, low, high);
    }
    return grant;
}

static void add_taken(struct ph_space *space, size_t tag, size_t change) {
    ph_add_locked(&space->taken_slices, change);
    if (tag == PH_TAG_LARGE)
        ph_add_locked(&space->large_slices, change);
    const size_t taken = ph_load(&space->taken_slices), ran_out_at = ph_load(&space->ran_out_at);
    const size_t peak = ph_max(ph_load(&space->peak_bytes), ph_slice_bytes(taken));
    atomic_store_explicit(&space->peak_bytes, peak, memory_order_relaxed);
    space->greatest_fall = ph_max(space->greatest_fall, peak - ph_slice_bytes(taken));
    if (ran_out_at && (taken < ran_out_at / 2 || taken > ran_out_at * 2))
        atomic_store_explicit(&space->ran_out_at, 0, memory_order_relaxed);
}

/* Makes slices `from` up to `to` the end of the run that starts at `first`. */
static void add_to_run(struct ph_space *space, ph_slice first, ph_slice from, ph_slice to,
                       size_t tag) {
    int32_t *bounds = ph_run_bounds(space);
    for (size_t slice = from; slice < to; slice++)
        bounds[slice] = (int32_t)(first - slice);
    bounds[first] = (int32_t)(to - first);
    for (size_t slice = from; tag != PH_TAG_LARGE && slice < to; slice++)
        ph_span_starts(space)[slice] = (uint32_t)ph_slice_bytes(first);
    /* A run that is being restored has blocks already, which other threads may be freeing. */
    atomic_thread_fence(memory_order_release);
    ph_space_set_tags(space, from, to, tag);
    add_taken(space, tag, to - from);
    ph_note_change(space, ph_run_info(space, first), first);
}

void ph_run_restore(struct ph_space *space, ph_slice first, ph_slice length, size_t tag) {
    ph_lock(&space->lock);
    add_to_run(space, first, first, first + length, tag);
    ph_unlock(&space->lock);
}

/* Drops the space's lock, and prefaults the grant's fresh slices if there is an access hint. */
static struct ph_grant prefault_and_unlock(struct ph_space *space, ph_slice first,
                                           struct ph_grant grant,
                                           const struct ph_access_hint *access_hint) {
    grant.first = first;
    if (grant.fresh_from == grant.fresh_to || !access_hint ||
        grant.fresh_from < space->backing->file_end) {
        ph_unlock(&space->lock);
        return grant;
    }
    const ph_slice end = grant.fresh_to;
    const struct ph_fresh_range fresh = {
        .first = first,
        .from = grant.fresh_from,
        .to = end,
        .free_end = ph_tag(space, end) == PH_TAG_RELEASED ? ph_extent_end(space, end) : end,
    };
    const struct ph_prefault_plan plan = ph_prefault_prepare(space, fresh, access_hint);
    const bool overshoots = plan.to > end;
    if (overshoots) {
        ph_extent_carve(space, end, end, plan.to);
        ph_space_set_tags(space, end, plan.to, PH_TAG_BUSY);
        note_fresh(space, end, plan.to, true);
    }
    ph_unlock(&space->lock);

    grant.allows_huge_pages = ph_prefault_carry_out(space, plan);
    grant.populated = plan.to != 0;
    if (overshoots) {
        ph_lock(&space->lock);
        ph_extent_add(space, end, plan.to, PH_TAG_RESIDENT);
        /* These slices were never used, so cancel the reuse that taking them will count. */
        space->reused_slices -= plan.to - end;
        ph_unlock(&space->lock);
    }
    return grant;
}

struct ph_grant ph_run_take(struct ph_space *space, const struct ph_run_request *request) {
    ph_lock(&space->lock);
    const bool is_large = request->tag == PH_TAG_LARGE;
    ph_slice extent = 0;
    if (within_limit(space, request->shape.length))
        extent = is_large ? place_large(space, request) : place_span(space, request);
    if (!extent) {
        ph_unlock(&space->lock);
        return (struct ph_grant){0};
    }
    const ph_slice first = (ph_slice)ph_shape_start(space, request->shape, extent);
    const ph_slice end = first + request->shape.length;
    const struct ph_grant grant = carve(space, extent, first, end);
    add_to_run(space, first, first, end, request->tag);
    ph_run_info(space, first)->kind = (uint8_t)request->kind;
    if (is_large) {
        /* Before the lock is dropped, since a walk may find the block from then on. */
        ph_run_info(space, first)->offset = ph_run_offset(first, request);
        ph_run_info(space, first)->state = PH_RUN_UNAVAILABLE;
    } else {
        space->span_end = (ph_slice)ph_max(space->span_end, end);
    }
    return prefault_and_unlock(space, first, grant,
                               request->defers_prefault ? NULL : &request->access_hint);
}

struct ph_grant ph_run_prefault(struct ph_space *space, struct ph_grant grant,
                                const struct ph_access_hint *access_hint) {
    ph_lock(&space->lock);
    return prefault_and_unlock(space, grant.first, grant, access_hint);
}

struct ph_grant ph_run_grow(struct ph_space *space, ph_slice first, ph_slice length,
                            const struct ph_access_hint *access_hint) {
    ph_lock(&space->lock);
    const ph_slice from = first + ph_run_length(space, first);
    const ph_slice to = first + length;
    if (!within_limit(space, to - from) || !make_room(space, from, to)) {
        ph_unlock(&space->lock);
        return (struct ph_grant){0};
    }
    const struct ph_grant grant = carve(space, from, from, to);
    add_to_run(space, first, from, to, ph_tag(space, first));
    return prefault_and_unlock(space, first, grant, access_hint);
}

bool ph_run_free(struct ph_space *space, ph_slice first, size_t tag, ph_slice keep,
                 size_t free_tag) {
    ph_lock(&space->lock);
    const bool taken = ph_tag(space, first) == tag;
    if (taken) {
        const ph_slice from = first + keep;
        const ph_slice to = first + ph_run_length(space, first);
        PH_ASSERT(ph_run_first(space, to - 1) == first && from < to);
        ph_run_bounds(space)[first] = (int32_t)keep;
        add_taken(space, tag, -(size_t)(to - from));
        ph_note_change(space, ph_run_info(space, first), first);
        ph_probe_note_free(space, from, to);
        if (free_tag == PH_TAG_UNMAPPED)
            ph_mapping_add_unmapped(space, from, to);
        else
            ph_extent_add(space, from, to, free_tag);
    }
    ph_unlock(&space->lock);
    return taken;
}
