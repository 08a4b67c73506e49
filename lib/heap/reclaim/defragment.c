/*
 * Plans are under the space's purge lock. They are made from records that other threads are
 * changing, so they are only advice: a keeper is checked under its owner's lock before it is used.
 */
#include "lib/heap/reclaim/defragment.h"

#include "lib/heap/block.h"
#include "lib/heap/reclaim/purge.h"
#include "lib/heap/span/arena.h"
#include "lib/heap/span/flush.h"
#include "lib/heap/span/remote_free.h"
#include "lib/heap/span/span_lists.h"
#include "policies/heap/defragment.h"

#include <string.h>

enum {
    MAX_SPAN_BLOCKS = PH_SLICE_SIZE / PH_MIN_ALIGNMENT,
    /* Passing over this many tags or tallies costs about as much as reading one record. */
    STEPS_PER_RECORD = 64,
    /* A plan lasts this many calls for each record that it read, so each call's share is small. */
    CALLS_PER_RECORD = 4,
    /* It ends sooner if the space's use changes, or its witness loses, one part in this many. */
    DRIFT = 32,
};

struct plan {
    size_t calls_left;
    size_t used_bytes; /* in the space at the time */
    /* The fullest span, and the most it has had. It shows a heap that grew and shrank again. */
    ph_slice witness;
    uint32_t witness_used;
    /* The last keeper. Among equals, a lower span ranks first. */
    uint32_t least_used;
    ph_slice last_keeper;
    ph_slice cursor; /* the keepers below are full */
};

struct plans {
    struct plan by_class[PH_KINDS][PH_CLASS_END];
    uint32_t tally[MAX_SPAN_BLOCKS + 1]; /* while planning: how many spans have so many blocks */
};

/* By the space's number. Each is mapped when it is first needed. */
static struct plans *plans_of[1 + PH_MAX_SECONDARY_SPACES];

/* A block's span, and the sort of span that it can move to. */
struct origin {
    struct ph_space *space;
    ph_slice first;
    size_t tag, size_class;
    enum ph_kind kind;
};

/* Without the owner's lock. */
#define PEEK(field) __atomic_load_n(&(field), __ATOMIC_RELAXED)

static size_t used_in(const struct origin *origin, ph_slice first) {
    return PEEK(ph_run_info(origin->space, first)->used);
}

/* Until this is done, blocks that other threads have freed count as used. */
static void collect_inbox(struct ph_arena *arena) {
    if (!arena || !atomic_load(&arena->remote_queue))
        return;
    ph_lock(&arena->lock);
    ph_remote_drain(arena);
    ph_unlock(&arena->lock);
}

static size_t settle_used_in(const struct origin *origin, ph_slice first) {
    const struct ph_run_info *span = ph_run_info(origin->space, first);
    if (atomic_load(&span->remote_words))
        collect_inbox(atomic_load(&span->owner));
    return used_in(origin, first);
}

/* False if the block must stay. A collectable one may have a finalizer, or weak links to it. */
static bool find_origin(const void *block, struct origin *origin) {
    struct ph_space *space =
        ph_heap_contains(block) ? &ph_ordinary_space : ph_secondary_space_at(block);
    if (!space || space->backing->read_only || !ph_heap_restore(space, block))
        return false;
    const size_t tag = ph_tag_at(space, block);
    if (!ph_is_class(tag) && tag != PH_TAG_MANAGED)
        return false;
    const ph_slice first = ph_run_first(space, ph_slice_of(space, block));
    const struct ph_run_info *span = ph_run_info(space, first);
    *origin = (struct origin){space, first, tag, span->size_class, span->kind};
    return !ph_kinds[origin->kind].is_explicit &&
           ph_is_worth_moving(ph_span_class(span)->size, (size_t)1 << span->page_shift) &&
           ph_is_sparse_span(settle_used_in(origin, first), ph_span_class(span)->span_blocks);
}

static bool is_alike(const struct origin *origin, const struct ph_run_info *span) {
    return PEEK(span->size_class) == origin->size_class && PEEK(span->kind) == origin->kind;
}

/* The first span of the origin's sort from a slice on, or 0. Counts the records that it reads. */
static ph_slice next_span(const struct origin *origin, size_t slice, size_t *cost) {
    const size_t count = ph_slice_count(origin->space);
    const uint8_t *tags = ph_tags(origin->space);
    for (const uint8_t *tag;
         slice < count && (tag = memchr(tags + slice, (int)origin->tag, count - slice)); slice++) {
        slice = (size_t)(tag - tags);
        ++*cost;
        if (PEEK(ph_boundary_tags(origin->space)[slice]) > 0 &&
            is_alike(origin, ph_run_info(origin->space, slice)))
            return (ph_slice)slice;
    }
    return 0;
}

/* Fills in the tally and the witness, and returns how many blocks the spans have. */
static size_t survey(const struct origin *origin, struct plan *plan, uint32_t *tally,
                     size_t *cost) {
    const size_t span_blocks = ph_classes[origin->size_class].span_blocks;
    memset(tally, 0, (span_blocks + 1) * sizeof *tally);
    size_t blocks = 0;
    for (ph_slice first = 0; (first = next_span(origin, first + 1, cost));) {
        const size_t used = ph_min(used_in(origin, first), span_blocks);
        tally[used]++;
        blocks += used;
        if (used > plan->witness_used) {
            plan->witness = first;
            plan->witness_used = (uint32_t)used;
        }
    }
    return blocks;
}

static struct plan make_plan(const struct origin *origin, uint32_t *tally) {
    const struct ph_space *space = origin->space;
    const size_t span_blocks = ph_classes[origin->size_class].span_blocks;
    size_t cost = (ph_slice_count(space) + span_blocks) / STEPS_PER_RECORD;
    for (struct ph_arena *arena = ph_first_arena(space); arena; arena = arena->next, cost++)
        collect_inbox(arena);

    struct plan plan = {.used_bytes = ph_used_bytes(space), .least_used = (uint32_t)span_blocks};
    size_t keepers = (survey(origin, &plan, tally, &cost) + span_blocks - 1) / span_blocks;
    for (; plan.least_used && tally[plan.least_used] < keepers; plan.least_used--)
        keepers -= tally[plan.least_used];
    for (ph_slice first = 0; keepers && (first = next_span(origin, first + 1, &cost));) {
        keepers -= used_in(origin, first) == plan.least_used;
        plan.last_keeper = first;
    }
    plan.calls_left = cost * CALLS_PER_RECORD;
    return plan;
}

/* Counts a call. */
static bool still_holds(const struct origin *origin, struct plan *plan) {
    const size_t used = ph_used_bytes(origin->space);
    const size_t drift = ph_max(used, plan->used_bytes) - ph_min(used, plan->used_bytes);
    if (!plan->calls_left || drift > used / DRIFT ||
        ph_tag(origin->space, plan->witness) != origin->tag)
        return false;
    plan->calls_left--;
    const size_t witness_used = settle_used_in(origin, plan->witness);
    plan->witness_used = (uint32_t)ph_max(plan->witness_used, witness_used);
    return plan->witness_used - witness_used <= plan->witness_used / DRIFT;
}

/* NULL if memory has run out. */
static struct plan *current_plan(const struct origin *origin) {
    struct plans **plans = &plans_of[origin->space->number];
    if (!*plans && !(*plans = ph_map(ph_round_up(sizeof **plans, ph_page_size()))))
        return NULL;
    struct plan *plan = &(*plans)->by_class[origin->kind][origin->size_class];
    if (!still_holds(origin, plan))
        *plan = make_plan(origin, (*plans)->tally);
    return plan;
}

static bool is_keeper(const struct origin *origin, const struct plan *plan, ph_slice first) {
    const size_t used = used_in(origin, first);
    return used > plan->least_used || (used == plan->least_used && first <= plan->last_keeper);
}

static bool has_room(const struct origin *origin, const struct plan *plan, ph_slice first) {
    return is_keeper(origin, plan, first) &&
           used_in(origin, first) < ph_classes[origin->size_class].span_blocks;
}

/* NULL if it is no longer a keeper with room. */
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

/* NULL if the origin is a keeper itself, or if no keeper has room. */
static void *take_from_keeper(const struct origin *origin, struct plan *plan) {
    if (is_keeper(origin, plan, origin->first))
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
    const bool is_wanted = plan && !is_keeper(&origin, plan, origin.first);
    ph_unlock(&origin.space->purge_lock);
    ph_purge_if_requested(origin.space);
    ph_purge_if_due(origin.space, 0); /* inboxes may have been collected */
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
    void *moved = plan ? take_from_keeper(&origin, plan) : NULL;
    ph_unlock(&space->purge_lock);
    ph_purge_if_requested(space);

    if (moved) {
        ph_freed_set_add(space, block);
        ph_give_refcount(space, moved, ph_take_refcount(space, block));
        ph_check_free(space, ph_closed_cache, origin.size_class, block);
        ph_note_copy_source(space, block, ph_classes[origin.size_class].size);
        struct ph_arena *owner = ph_lock_owner(space, block);
        memcpy(moved, block, ph_classes[origin.size_class].size);
        ph_flush_blocks(owner, origin.size_class, &block, 1);
        ph_unlock(&owner->lock);
    }
    ph_purge_if_due(space, moved != NULL);
    return moved ? moved : block;
}
