/*
 * The space's purge lock guards its plans. They are made from spans that other threads are
 * changing, so they are only advice: a target is checked again under its owner's lock before it is
 * used.
 */
#include "lib/heap/defragment.h"

#include "lib/heap/block.h"
#include "lib/heap/reclaim/purge.h"
#include "lib/heap/span/arena.h"
#include "lib/heap/span/flush.h"
#include "lib/heap/span/remote_free.h"
#include "lib/heap/span/span_lists.h"
#include "lib/heap/upkeep.h"
#include "policies/heap/defragment.h"

#include <string.h>

enum {
    MAX_SPAN_BLOCKS = PH_SLICE_SIZE / PH_MIN_ALIGNMENT,
    /* Passing over this many tags or counts costs about as much as reading one span's run info. */
    STEPS_PER_SPAN = 64,
    /* A plan lasts this many calls for each span that it read, so each call's share is small. */
    CALLS_PER_SPAN = 4,
    /* A plan ends early if the use of the space or of the fullest span changes by 1 / DRIFT. */
    DRIFT = 32,
};

struct plan {
    size_t calls_left;
    size_t used_bytes; /* in the space at the time */
    /* The fullest span and its peak. Its losses reveal a heap that has grown and shrunk again. */
    ph_slice fullest;
    uint32_t fullest_used;
    /* The lowest-ranked target. Among equally full spans, the lower address ranks higher. */
    uint32_t min_used;
    ph_slice last_target;
    ph_slice cursor; /* the targets below are full */
};

struct plans {
    struct plan by_class[PH_KINDS][PH_CLASS_END];
    uint32_t histogram[MAX_SPAN_BLOCKS + 1]; /* while planning: spans, by their used blocks */
};

/* Indexed by the space's number. Each is mapped when it is first needed. */
static struct plans *plans_of[1 + PH_MAX_SECONDARY_SPACES];

/* A block's span. The block can move to any span with the same tag, class and kind. */
struct origin {
    struct ph_space *space;
    ph_slice first;
    size_t tag, size_class;
    enum ph_kind kind;
};

/* Reads a field of a span without its owner's lock. */
#define PEEK(field) __atomic_load_n(&(field), __ATOMIC_RELAXED)

static size_t used_in(const struct origin *origin, ph_slice first) {
    return PEEK(ph_run_info(origin->space, first)->used);
}

/* Blocks that other threads have freed count as used until their arena's queue is drained. */
static void drain_remote_frees(struct ph_arena *arena) {
    if (!arena || !atomic_load(&arena->remote_queue))
        return;
    ph_lock(&arena->lock);
    ph_remote_drain(arena);
    ph_unlock(&arena->lock);
}

static size_t used_after_drain(const struct origin *origin, ph_slice first) {
    const struct ph_run_info *span = ph_run_info(origin->space, first);
    if (atomic_load(&span->remote_words))
        drain_remote_frees(atomic_load(&span->owner));
    return used_in(origin, first);
}

/*
 * Fills in `origin`, and returns false if the block must stay or is not worth moving. A collectable
 * block must stay, since a finalizer or a weak link may name its address.
 */
static bool find_origin(const void *block, struct origin *origin) {
    struct ph_space *space =
        ph_heap_contains(block) ? &ph_primary_space : ph_secondary_space_at(block);
    if (!space || space->backing->read_only || !ph_heap_restore(space, block))
        return false;
    const size_t tag = ph_tag_at(space, block);
    if (!ph_is_class(tag) && tag != PH_TAG_MANAGED)
        return false;
    const ph_slice first = ph_run_first(space, ph_slice_of(space, block));
    const struct ph_run_info *span = ph_run_info(space, first);
    *origin = (struct origin){space, first, tag, span->size_class, span->kind};
    return !ph_kinds[origin->kind].is_from_gc_api &&
           ph_is_worth_moving(ph_span_class(span)->size, (size_t)1 << span->page_shift) &&
           ph_is_sparse_span(used_after_drain(origin, first), ph_span_class(span)->span_blocks);
}

static bool is_alike(const struct origin *origin, const struct ph_run_info *span) {
    return PEEK(span->size_class) == origin->size_class && PEEK(span->kind) == origin->kind;
}

/* Returns the first span like the origin from `slice` on, or 0. Adds the spans read to `cost`. */
static ph_slice next_span(const struct origin *origin, size_t slice, size_t *cost) {
    const size_t count = ph_slice_count(origin->space);
    const uint8_t *tags = ph_tags(origin->space);
    for (const uint8_t *tag;
         slice < count && (tag = memchr(tags + slice, (int)origin->tag, count - slice)); slice++) {
        slice = (size_t)(tag - tags);
        ++*cost;
        if (PEEK(ph_run_bounds(origin->space)[slice]) > 0 &&
            is_alike(origin, ph_run_info(origin->space, slice)))
            return (ph_slice)slice;
    }
    return 0;
}

/* Fills in the histogram and the fullest span, and returns how many blocks are used in all. */
static size_t count_spans(const struct origin *origin, struct plan *plan, uint32_t *histogram,
                          size_t *cost) {
    const size_t span_blocks = ph_classes[origin->size_class].span_blocks;
    memset(histogram, 0, (span_blocks + 1) * sizeof *histogram);
    size_t blocks = 0;
    for (ph_slice first = 0; (first = next_span(origin, first + 1, cost));) {
        const size_t used = ph_min(used_in(origin, first), span_blocks);
        histogram[used]++;
        blocks += used;
        if (used > plan->fullest_used) {
            plan->fullest = first;
            plan->fullest_used = (uint32_t)used;
        }
    }
    return blocks;
}

static struct plan make_plan(const struct origin *origin, uint32_t *histogram) {
    const struct ph_space *space = origin->space;
    const size_t span_blocks = ph_classes[origin->size_class].span_blocks;
    size_t cost = (ph_slice_count(space) + span_blocks) / STEPS_PER_SPAN;
    for (struct ph_arena *arena = ph_first_arena(space); arena; arena = arena->next, cost++)
        drain_remote_frees(arena);

    struct plan plan = {.used_bytes = ph_used_bytes(space), .min_used = (uint32_t)span_blocks};
    size_t targets = (count_spans(origin, &plan, histogram, &cost) + span_blocks - 1) / span_blocks;
    for (; plan.min_used && histogram[plan.min_used] < targets; plan.min_used--)
        targets -= histogram[plan.min_used];
    for (ph_slice first = 0; targets && (first = next_span(origin, first + 1, &cost));) {
        targets -= used_in(origin, first) == plan.min_used;
        plan.last_target = first;
    }
    plan.calls_left = cost * CALLS_PER_SPAN;
    return plan;
}

/* Counts a call against the plan, and returns whether the plan can still be used. */
static bool still_holds(const struct origin *origin, struct plan *plan) {
    const size_t used = ph_used_bytes(origin->space);
    const size_t drift = ph_max(used, plan->used_bytes) - ph_min(used, plan->used_bytes);
    if (!plan->calls_left || drift > used / DRIFT ||
        ph_tag(origin->space, plan->fullest) != origin->tag)
        return false;
    plan->calls_left--;
    const size_t fullest_used = used_after_drain(origin, plan->fullest);
    plan->fullest_used = (uint32_t)ph_max(plan->fullest_used, fullest_used);
    return plan->fullest_used - fullest_used <= plan->fullest_used / DRIFT;
}

/* Returns the plan for the origin's class, made afresh if need be. NULL if memory has run out. */
static struct plan *current_plan(const struct origin *origin) {
    ph_assert_held(&origin->space->purge_lock);
    struct plans **plans = &plans_of[origin->space->number];
    if (!*plans && !(*plans = ph_map(ph_round_up(sizeof **plans, ph_page_size()))))
        return NULL;
    struct plan *plan = &(*plans)->by_class[origin->kind][origin->size_class];
    if (!still_holds(origin, plan))
        *plan = make_plan(origin, (*plans)->histogram);
    return plan;
}

static bool is_target(const struct origin *origin, const struct plan *plan, ph_slice first) {
    const size_t used = used_in(origin, first);
    return used > plan->min_used || (used == plan->min_used && first <= plan->last_target);
}

static bool has_room(const struct origin *origin, const struct plan *plan, ph_slice first) {
    return is_target(origin, plan, first) &&
           used_in(origin, first) < ph_classes[origin->size_class].span_blocks;
}

/* Allocates a block in a span. Returns NULL if the span is no longer a target with room. */
static void *take_from(const struct origin *origin, const struct plan *plan, ph_slice first) {
    struct ph_run_info *span = ph_run_info(origin->space, first);
    struct ph_arena *owner = atomic_load(&span->owner);
    if (!owner)
        return NULL;
    void *block = NULL;
    ph_lock(&owner->lock);
    if (atomic_load(&span->owner) == owner &&
        ph_span_tag(owner, origin->size_class) == origin->tag && is_alike(origin, span) &&
        has_room(origin, plan, first)) {
        block = ph_span_take_one(origin->space, span, NULL);
        ph_span_note_taken(owner, span, ph_span_class(span)->size);
    }
    ph_unlock(&owner->lock);
    return block;
}

/* Allocates a block in some target. Returns NULL if the origin is one itself, or none has room. */
static void *take_from_target(const struct origin *origin, struct plan *plan) {
    if (is_target(origin, plan, origin->first))
        return NULL;
    size_t cost = 0;
    for (ph_slice first = plan->cursor; (first = next_span(origin, first, &cost)); first++) {
        plan->cursor = first;
        void *block = has_room(origin, plan, first) ? take_from(origin, plan, first) : NULL;
        if (block)
            return block;
    }
    /* The program has used up the room. */
    plan->calls_left = 0;
    return NULL;
}

bool ph_defragment_is_wanted(const void *block) {
    struct origin origin;
    if (!find_origin(block, &origin))
        return false;
    ph_lock(&origin.space->purge_lock);
    const struct plan *plan = current_plan(&origin);
    const bool is_wanted = plan && !is_target(&origin, plan, origin.first);
    ph_unlock_purge(origin.space);
    ph_upkeep(origin.space); /* draining a queue may have emptied spans */
    return is_wanted;
}

void *ph_defragment(void *block) {
    struct origin origin;
    if (!find_origin(block, &origin))
        return block;
    struct ph_space *space = origin.space;
    ph_block_check(space, block, origin.tag);
    ph_lock(&space->purge_lock);
    struct plan *plan = current_plan(&origin);
    void *moved = plan ? take_from_target(&origin, plan) : NULL;
    ph_unlock_purge(space);

    if (moved) {
        ph_freed_set_add(space, block);
        ph_give_refcount(space, moved, ph_take_refcount(space, block));
        if (space->is_strict && !ph_clear_live(space, block))
            ph_abort_not_live(block); /* another thread has freed it meanwhile */
        ph_note_copy_source(space, block, ph_classes[origin.size_class].size);
        struct ph_arena *owner = ph_lock_owner(space, block);
        memcpy(moved, block, ph_classes[origin.size_class].size);
        ph_flush_blocks(owner, origin.size_class, &block, 1);
        ph_unlock(&owner->lock);
    }
    ph_upkeep(space);
    return moved ? moved : block;
}
