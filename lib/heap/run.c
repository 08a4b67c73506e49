#include "lib/heap/run.h"

#include "lib/base/options.h"
#include "lib/heap/image.h"
#include "lib/heap/mapping.h"

/* Where the slots from `slot` on stop having a tag from resident to `last_tag`, or pass `goal`. */
static ph_slot end_of_free(const struct ph_space *space, ph_slot slot, size_t goal,
                           size_t last_tag) {
    while (slot < goal && ph_tag(space, slot) >= PH_TAG_RESIDENT && ph_tag(space, slot) <= last_tag)
        slot = ph_extent_end(space, slot);
    return slot;
}

/* Whether the slots are free and mapped, once any that are free and unmapped have been mapped. */
static bool make_room(struct ph_space *space, ph_slot from, size_t to) {
    const ph_slot obstacle = end_of_free(space, from, to, PH_TAG_UNMAPPED);
    if (obstacle < to && obstacle != ph_slot_count(space))
        return false;
    for (ph_slot end; (end = end_of_free(space, from, to, PH_TAG_RELEASED)) < to;)
        if (!ph_mapping_grow_at(space, end, (ph_slot)(to - end)))
            return false;
    return true;
}

static bool within_limit(const struct ph_space *space, ph_slot more) {
    return ph_slot_bytes(ph_load(&space->taken_slots) + more) <= ph_options.limit &&
           (!space->image || space->image->may_take(space->image, ph_slot_bytes(more)));
}

/* Where to start in or just under an extent, or in new memory if there is none. */
static ph_slot start_in(struct ph_space *space, ph_slot extent, struct ph_shape shape) {
    if (!extent)
        extent = ph_mapping_grow(space, shape.length + (ph_slot)ph_excess(shape.alignment, 1));
    if (extent && ph_tag(space, extent - 1) == PH_TAG_RESIDENT)
        return ph_run_first(space, extent - 1);
    return extent;
}

/*
 * As low as it fits, even if that must be faulted in. One survivor pins a span, and spans strewn
 * over the memory that large blocks have left would send the next large block ever higher.
 */
static ph_slot place_span(struct ph_space *space, const struct ph_request *request) {
    const ph_slot extent = ph_extent_lowest(space, request->shape.length);
    if (ph_tag(space, extent) == PH_TAG_RESIDENT)
        return extent;
    return request->resident_only ? 0 : start_in(space, extent, request->shape);
}

/* In the best fit among resident extents, if there is one. */
static ph_slot place_large(struct ph_space *space, const struct ph_request *request) {
    const struct ph_shape shape = request->shape;
    ph_slot extent = ph_extent_find(space, PH_TAG_RESIDENT, shape);
    if (extent || request->resident_only)
        return extent;

    /* Next best is a run that at least starts in resident memory. */
    const ph_slot longest = ph_extent_longest(space, PH_TAG_RESIDENT);
    const size_t end = ph_shape_start(space, shape, longest) + shape.length;
    if (longest && end_of_free(space, longest, end, PH_TAG_RELEASED) >= end)
        return longest;
    extent = ph_extent_find(space, PH_TAG_RELEASED, shape);
    if (!extent && longest && make_room(space, longest, end))
        return longest;
    return start_in(space, extent, shape);
}

/* An extent from which free slots go on far enough for the request, or 0. */
static ph_slot place(struct ph_space *space, const struct ph_request *request) {
    return request->tag == PH_TAG_LARGE ? place_large(space, request) : place_span(space, request);
}

static void note_fresh(struct ph_space *space, ph_slot from, ph_slot to) {
    const size_t again = ph_excess(ph_min(to, space->high_water), from);
    if (again)
        ph_add(&space->refaulted_bytes, ph_slot_bytes(again));
    space->high_water = (ph_slot)ph_max(space->high_water, to);
}

/* Takes free slots out of the extents from `extent` on, and finds the longest clean stretch. */
static struct ph_grant carve(struct ph_space *space, ph_slot extent, ph_slot from, ph_slot to) {
    struct ph_grant grant = {.clean_from = to, .clean_to = to};
    for (ph_slot end; extent < to; extent = end) {
        end = ph_extent_end(space, extent);
        if (end <= from)
            continue;
        const ph_slot low = (ph_slot)ph_max(extent, from);
        const ph_slot high = (ph_slot)ph_min(end, to);
        if (ph_tag(space, extent) == PH_TAG_RESIDENT) {
            ph_add(&space->reused_bytes, ph_slot_bytes(high - low));
        } else {
            note_fresh(space, low, high);
            if (high - low > grant.clean_to - grant.clean_from)
                grant = (struct ph_grant){.clean_from = low, .clean_to = high};
        }
        ph_extent_carve(space, extent, low, high);
    }
    return grant;
}

static void add_taken(struct ph_space *space, size_t tag, size_t change) {
    ph_add_locked(&space->taken_slots, change);
    if (tag == PH_TAG_LARGE)
        ph_add_locked(&space->large_slots, change);
}

/* Makes slots `from` up to `to` the end of the run that starts at `first`. */
static void mark(struct ph_space *space, ph_slot first, ph_slot from, ph_slot to, size_t tag) {
    int32_t *reach = ph_reach(space);
    for (size_t slot = from; slot < to; slot++)
        reach[slot] = (int32_t)(first - slot);
    reach[first] = (int32_t)(to - first);
    for (size_t slot = from; tag != PH_TAG_LARGE && slot < to; slot++)
        ph_span_starts(space)[slot] = (uint32_t)ph_slot_bytes(first);
    /* A run that is being restored has blocks already, which other threads may be freeing. */
    atomic_thread_fence(memory_order_release);
    ph_space_set_tags(space, from, to, tag);
    add_taken(space, tag, to - from);
    ph_note_change(space, ph_record(space, first), first);
}

void ph_run_restore(struct ph_space *space, ph_slot first, ph_slot length, size_t tag) {
    ph_lock(&space->lock);
    mark(space, first, first, first + length, tag);
    ph_unlock(&space->lock);
}

void ph_run_retag(struct ph_space *space, ph_slot first, size_t tag) {
    ph_lock(&space->lock);
    ph_space_set_tags(space, first, first + ph_run_length(space, first), tag);
    ph_note_change(space, ph_record(space, first), first);
    ph_unlock(&space->lock);
}

/* Gives a run that was just marked its pages, unless there is no forecast, and drops the lock. */
static struct ph_grant back_and_unlock(struct ph_space *space, ph_slot first, struct ph_grant grant,
                                       const struct ph_forecast *forecast) {
    grant.first = first;
    if (grant.clean_from == grant.clean_to || !forecast ||
        (space->image && grant.clean_from < space->image->file_end)) {
        ph_unlock(&space->lock);
        return grant;
    }
    const ph_slot end = grant.clean_to;
    const struct ph_fresh fresh = {
        .first = first,
        .from = grant.clean_from,
        .to = end,
        .spare_end = ph_tag(space, end) == PH_TAG_RELEASED ? ph_extent_end(space, end) : end,
    };
    const struct ph_plan plan = ph_backing_plan(space, fresh, forecast);
    const bool overshoots = plan.kind != PH_PLAN_ON_TOUCH && plan.to > end;
    if (overshoots) {
        ph_extent_carve(space, end, end, plan.to);
        ph_space_set_tags(space, end, plan.to, PH_TAG_BUSY);
        note_fresh(space, end, plan.to);
    }
    ph_unlock(&space->lock);

    grant.allows_huge_pages = ph_backing_carry_out(space, plan);
    grant.populated = plan.kind != PH_PLAN_ON_TOUCH;
    if (overshoots) {
        ph_lock(&space->lock);
        ph_extent_add(space, end, plan.to, PH_TAG_RESIDENT);
        /* Taking these will not be reuse. */
        ph_add(&space->reused_bytes, -ph_slot_bytes(plan.to - end));
        ph_unlock(&space->lock);
    }
    return grant;
}

struct ph_grant ph_run_take(struct ph_space *space, const struct ph_request *request) {
    ph_lock(&space->lock);
    const ph_slot extent = within_limit(space, request->shape.length) ? place(space, request) : 0;
    if (!extent) {
        ph_unlock(&space->lock);
        return (struct ph_grant){0};
    }
    const ph_slot first = (ph_slot)ph_shape_start(space, request->shape, extent);
    const ph_slot end = first + request->shape.length;
    const struct ph_grant grant = carve(space, extent, first, end);
    mark(space, first, first, end, request->tag);
    ph_record(space, first)->kind = (uint8_t)request->kind;
    if (request->tag == PH_TAG_LARGE) {
        /* Before the lock is dropped, since a walk may find the block from then on. */
        ph_record(space, first)->offset = ph_run_offset(first, request);
        ph_record(space, first)->state = PH_SPAN_FULL;
    } else {
        space->span_end = (ph_slot)ph_max(space->span_end, end);
    }
    return back_and_unlock(space, first, grant, request->bare ? NULL : &request->forecast);
}

struct ph_grant ph_run_back(struct ph_space *space, struct ph_grant grant,
                            const struct ph_forecast *forecast) {
    ph_lock(&space->lock);
    return back_and_unlock(space, grant.first, grant, forecast);
}

struct ph_grant ph_run_lengthen(struct ph_space *space, ph_slot first, ph_slot length,
                                const struct ph_forecast *forecast) {
    ph_lock(&space->lock);
    const ph_slot from = first + ph_run_length(space, first);
    const ph_slot to = first + length;
    if (!within_limit(space, to - from) || !make_room(space, from, to)) {
        ph_unlock(&space->lock);
        return (struct ph_grant){0};
    }
    const struct ph_grant grant = carve(space, from, from, to);
    mark(space, first, from, to, ph_tag(space, first));
    return back_and_unlock(space, first, grant, forecast);
}

bool ph_run_give(struct ph_space *space, ph_slot first, size_t tag, ph_slot keep, size_t free_tag) {
    ph_lock(&space->lock);
    const bool taken = ph_tag(space, first) == tag;
    if (taken) {
        const ph_slot from = first + keep;
        const ph_slot to = first + ph_run_length(space, first);
        ph_reach(space)[first] = (int32_t)keep;
        add_taken(space, tag, -(size_t)(to - from));
        ph_note_change(space, ph_record(space, first), first);
        ph_backing_judge_within(space, from, to);
        if (free_tag == PH_TAG_UNMAPPED)
            ph_mapping_add_unmapped(space, from, to);
        else
            ph_extent_add(space, from, to, free_tag);
    }
    ph_unlock(&space->lock);
    return taken;
}
