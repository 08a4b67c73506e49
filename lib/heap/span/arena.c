#include "lib/heap/span/arena.h"

#include "lib/base/options.h"
#include "lib/heap/space/backing.h"
#include "lib/heap/span/remote_free.h"
#include "lib/heap/span/span_lists.h"
#include "lib/os/core/clock.h"
#include "policies/heap/allowance.h"

#include <string.h>
#include <sys/single_threaded.h>

enum {
    /* Bounds the time of one search. The next search resumes where the last one stopped. */
    PEERS_TO_TRY = 8,
    /* A thread that has filled this many spans of a class will fill the next. */
    SPANS_TO_BE_BUSY = 2,
    /* Smaller blocks of two threads would slow each other by lying side by side. */
    MIN_SIZE_TO_TAKE_OVER = 1024,
};

/* Less idle memory than this is not worth disturbing a running thread for. */
#define MIN_IDLE_TO_TAKE PH_MIB

/* A thread that needs its spare spans refills far more often than this. */
#define QUIET_TIME PH_MILLISECOND

/* Keeping the last empty spans delays the reuse of an address, which would hide a double free. */
const struct ph_arena_role ph_thread_role = {.lock_rank = PH_RANK_ARENA,
                                             .is_peer = true,
                                             .earns_allowance = true,
                                             .kept_bytes = 256 * PH_KIB};
const struct ph_arena_role ph_abandoned_role = {.lock_rank = PH_RANK_ABANDONED_ARENA,
                                                .is_peer = true};
const struct ph_arena_role ph_sample_role = {.lock_rank = PH_RANK_ARENA,
                                             .span_tag = PH_TAG_SAMPLED};
/* A span of each common class fits in what a region keeps, so brief regions skip the space. */
const struct ph_arena_role ph_region_role = {.lock_rank = PH_RANK_REGION,
                                             .span_tag = PH_TAG_REGION,
                                             .lists_full_spans = true,
                                             .kept_bytes = 2 * PH_MIB};

void ph_arena_start(struct ph_arena *arena, struct ph_space *space, enum ph_kind kind,
                    const struct ph_arena_role *role) {
    ph_lock_init(&arena->lock, role->lock_rank);
    ph_lock_init(&arena->grow_lock, PH_RANK_ARENA_GROWTH);
    arena->space = space;
    arena->kind = kind;
    arena->role = *role;
    if (kind != PH_KIND_MANUAL && !role->span_tag) {
        arena->role.span_tag = PH_TAG_MANAGED;
        arena->role.earns_allowance = false; /* the sweep frees empty spans to the space */
    }
    _Atomic(struct ph_arena *) *list =
        role == &ph_region_role ? &space->region_arenas : &space->arenas;
    ph_lock(&space->lock);
    arena->next = atomic_load_explicit(list, memory_order_relaxed);
    atomic_store_explicit(list, arena, memory_order_release);
    ph_unlock(&space->lock);
}

/* Two passes: draining one queue can forward a span to an arena that was already drained. */
void ph_remote_drain_all(const struct ph_space *space) {
    for (int pass = 0; pass < 2; pass++)
        for (struct ph_arena *arena = ph_first_arena(space); arena;
             arena = ph_next_of_all_arenas(space, arena))
            ph_remote_drain(arena);
}

/* Allowances (policies/heap/allowance.h). */

/* A heap file's commits need to find empty memory in the space, so its arenas have no allowance. */
static bool may_have_allowance(const struct ph_arena *arena) {
    return arena->role.earns_allowance && !arena->space->maps_file && !ph_is_abandoned(arena);
}

/* Returns what is left of the allowance by now. The caller must set the allowance. */
static size_t decayed_allowance(struct ph_arena *arena) {
    const uint64_t elapsed = ph_excess(ph_now(), arena->allowance_set_at);
    arena->allowance_set_at += elapsed - elapsed % PH_ALLOWANCE_STEP;
    return ph_allowance_decayed(ph_load(&arena->allowance), elapsed);
}

static void decay_allowance(struct ph_arena *arena) {
    if (ph_load(&arena->allowance))
        ph_arena_set_allowance(arena, ph_is_abandoned(arena) ? 0 : decayed_allowance(arena));
}

void ph_arena_decay_allowances(struct ph_space *space) {
    for (struct ph_arena *arena = ph_first_arena(space); arena; arena = arena->next) {
        if (ph_load(&arena->allowance) && ph_try_lock(&arena->lock)) {
            decay_allowance(arena);
            ph_unlock(&arena->lock);
        }
    }
}

static void raise_allowance(struct ph_arena *arena) {
    const struct ph_space *space = arena->space;
    const size_t of_others =
        ph_excess(ph_load_total(&space->allowances), ph_load(&arena->allowance));
    const size_t of_all = ph_retain_for_allowances(ph_space_situation(space), ph_options.limit);
    ph_arena_set_allowance(arena, ph_allowance_raised(decayed_allowance(arena), of_others, of_all));
}

/* The sources of a span. */

/*
 * Takes a run from the space, which can mean a long wait for its lock or the kernel. The arena is
 * unlocked meanwhile, so that other threads can use its idle memory instead of queueing here too.
 * The grow lock keeps a pause or a fork waiting.
 */
static struct ph_grant take_run(struct ph_arena *arena, const struct ph_run_request *request) {
    const bool unlocks =
        !__libc_single_threaded && may_have_allowance(arena) && ph_try_lock(&arena->grow_lock);
    if (unlocks)
        ph_unlock(&arena->lock);
    const struct ph_grant grant = ph_run_take(arena->space, request);
    if (unlocks) {
        ph_lock(&arena->lock);
        ph_unlock(&arena->grow_lock);
    }
    /* A larger allowance could have saved a call that found resident memory. */
    const bool was_resident = grant.first && grant.fresh_from == grant.fresh_to;
    if (was_resident && ++arena->space_calls % PH_SPACE_CALLS_PER_RAISE == 0 &&
        may_have_allowance(arena))
        raise_allowance(arena);
    return grant;
}

/* Returns one of the arena's spans of the class that has a free block, or NULL. */
static struct ph_run_info *span_with_room(const struct ph_arena *arena, size_t size_class) {
    const struct ph_class_spans *spans = &arena->by_class[size_class];
    const ph_slice first = spans->partial.first ? spans->partial.first : spans->empty.last;
    return first ? ph_run_info(arena->space, first) : NULL;
}

static enum ph_touch_pattern touch_pattern(const struct ph_arena *arena, size_t size_class) {
    const size_t size = ph_classes[size_class].size;
    if (arena->by_class[size_class].spans < SPANS_TO_BE_BUSY && size < PH_SLICE_SIZE)
        return PH_TOUCH_SPARSE;
    return PH_TOUCH_UNKNOWN;
}

enum memory { RESIDENT_ONLY, MAY_BE_FRESH };

static struct ph_run_info *new_span(struct ph_arena *arena, size_t size_class, enum memory memory) {
    const struct ph_run_request request = {
        .shape.length = ph_classes[size_class].span_slices,
        .tag = ph_span_tag(arena, size_class),
        .kind = arena->kind,
        .access_hint = {touch_pattern(arena, size_class), ph_classes[size_class].size, 0},
        .resident_only = memory == RESIDENT_ONLY,
    };
    const struct ph_grant grant = take_run(arena, &request);
    if (!grant.first)
        return NULL;
    struct ph_run_info *span = ph_span_start(arena->space, grant, size_class);
    ph_span_adopt(arena, span);
    /* A class that is seldom used would otherwise hold the span's resident pages unnoticed. */
    if (span->touched_pages && arena->by_class[size_class].spans == 1)
        ph_span_set_state(arena, span, PH_SPAN_SPARSE);
    return span;
}

/*
 * Returns whether a peer is QUIET: it has been seen to take no block for QUIET_TIME. `now` starts
 * at 0 and keeps the clock's reading, so that a search makes one system call at most.
 */
static bool is_quiet(struct ph_arena *peer, uint64_t *now) {
    const size_t refills = ph_load(&peer->refills);
    *now = *now ? *now : ph_now();
    if (refills == ph_load(&peer->refills_seen))
        return *now >=
               atomic_load_explicit(&peer->refills_seen_at, memory_order_relaxed) + QUIET_TIME;
    atomic_store_explicit(&peer->refills_seen_at, *now, memory_order_relaxed);
    atomic_store_explicit(&peer->refills_seen, refills, memory_order_relaxed);
    return false;
}

/*
 * A living thread keeps one partial span of each class, which is likely to hold its busiest blocks.
 * It gives up the others if it is quiet, or else if the blocks are large and it has idle memory.
 */
static struct ph_run_info *span_to_take_over(struct ph_arena *peer, size_t size_class, bool quiet) {
    if (ph_is_abandoned(peer))
        return span_with_room(peer, size_class);
    const struct ph_list partial = peer->by_class[size_class].partial;
    const bool can_spare =
        quiet || (ph_classes[size_class].size >= MIN_SIZE_TO_TAKE_OVER &&
                  ph_load(&peer->idle_bytes) >= MIN_IDLE_TO_TAKE + ph_load(&peer->allowance));
    if (partial.first == partial.last || !can_spare)
        return NULL;
    return ph_run_info(peer->space, partial.last);
}

static bool may_exchange_spans(const struct ph_arena *arena, const struct ph_arena *peer) {
    return arena->role.is_peer && peer->role.is_peer && peer->kind == arena->kind;
}

static void take_over(struct ph_arena *arena, struct ph_arena *peer, struct ph_run_info *span) {
    ph_span_disown(peer, span);
    ph_span_adopt(arena, span);
}

/* Takes over a peer's span of the class, or else frees the peer's empty runs to the space. */
static struct ph_run_info *take_from_peer(struct ph_arena *peer, struct ph_arena *arena,
                                          size_t size_class, uint64_t *now) {
    const bool has_idle = ph_is_abandoned(peer) || ph_load(&peer->idle_bytes) >= MIN_IDLE_TO_TAKE;
    const bool may_take_span = size_class && may_exchange_spans(arena, peer);
    const bool quiet = may_take_span && !ph_is_abandoned(peer) && is_quiet(peer, now);
    if (!(has_idle || quiet) || !ph_try_lock(&peer->lock))
        return NULL;
    decay_allowance(peer);
    ph_remote_drain(peer);
    struct ph_run_info *span = may_take_span ? span_to_take_over(peer, size_class, quiet) : NULL;
    if (span)
        take_over(arena, peer, span);
    else if (has_idle)
        ph_arena_free_empty_runs(peer, ph_load(&peer->allowance));
    ph_unlock(&peer->lock);
    return span;
}

/*
 * Frees the idle memory of this arena and some peers to the space, so that the heap need not grow.
 * Stops at a span of the class that it can take over, and returns that. Class 0 matches no span.
 */
static struct ph_run_info *gather_idle(struct ph_arena *arena, size_t size_class) {
    decay_allowance(arena);
    ph_arena_free_empty_runs(arena, arena->role.kept_bytes + ph_load(&arena->allowance));
    const struct ph_arena *first_tried = NULL;
    uint64_t now = 0;
    for (int tries = 0; tries < PEERS_TO_TRY; tries++) {
        const struct ph_arena *last = arena->last_peer_tried;
        struct ph_arena *peer = last && last->next ? last->next : ph_first_arena(arena->space);
        if (peer == first_tried)
            break;
        first_tried = first_tried ? first_tried : peer;
        struct ph_run_info *span =
            peer == arena ? NULL : take_from_peer(peer, arena, size_class, &now);
        if (span)
            return span; /* the next search starts with the same peer */
        arena->last_peer_tried = peer;
    }
    return NULL;
}

/* Has the backing restore more runs, unless a free extent fits already. True if it restored any. */
static bool restore_for_room(struct ph_space *space, struct ph_shape shape) {
    if (!space->backing->restore_more)
        return false;
    ph_lock(&space->lock);
    const bool has_room = ph_extent_find(space, PH_TAG_RELEASED, shape) ||
                          ph_extent_find(space, PH_TAG_RESIDENT, shape);
    ph_unlock(&space->lock);
    return !has_room && space->backing->restore_more(space->backing);
}

static struct ph_run_info *take_restored_span(struct ph_arena *arena, size_t size_class) {
    struct ph_arena *restored = arena->space->backing->abandoned_arena;
    const struct ph_shape shape = {.length = ph_classes[size_class].span_slices};
    struct ph_run_info *span;
    do
        span = restored ? take_from_peer(restored, arena, size_class, &(uint64_t){0}) : NULL;
    while (!span && restore_for_room(arena->space, shape));
    return span;
}

/* Tries each source of a span, from the cheapest to memory that must be faulted in. */
static PH_NOINLINE struct ph_run_info *find_span(struct ph_arena *arena, size_t size_class) {
    ph_remote_drain(arena);
    struct ph_run_info *span = span_with_room(arena, size_class);
    if (!span)
        span = new_span(arena, size_class, RESIDENT_ONLY);
    if (!span)
        span = gather_idle(arena, size_class);
    if (!span)
        span = take_restored_span(arena, size_class);
    return span ? span : new_span(arena, size_class, MAY_BE_FRESH);
}

void ph_arena_take_last_room(struct ph_arena *arena, size_t size_class) {
    ph_span_offer_every_block(arena->space);
    for (struct ph_arena *peer = ph_first_arena(arena->space);
         peer && !ph_arena_has_room(arena, size_class); peer = peer->next)
        if (may_exchange_spans(arena, peer) && ph_arena_has_room(peer, size_class))
            take_over(arena, peer, span_with_room(peer, size_class));
}

/* Taking blocks. */

size_t ph_arena_take(struct ph_arena *arena, size_t size_class, void **blocks, size_t count) {
    ph_assert_held(&arena->lock);
    struct ph_run_info *span = span_with_room(arena, size_class);
    if (!span && !(span = find_span(arena, size_class)))
        return 0;
    /* Only the first block is worth a new span. */
    size_t missing = count;
    while (span) {
        const size_t taken =
            ph_min(missing, (size_t)ph_classes[size_class].span_blocks - span->used);
        ph_span_take(arena->space, span, blocks + missing, taken);
        ph_span_note_taken(arena, span, taken * ph_classes[size_class].size);
        missing -= taken;
        span = missing ? span_with_room(arena, size_class) : NULL;
    }
    if (missing)
        memmove(blocks, blocks + missing, (count - missing) * sizeof *blocks);
    ph_add_locked(&arena->refills, 1);
    return count - missing;
}

void *ph_arena_take_one(struct ph_arena *arena, size_t size_class, struct ph_byte_range *nonzero) {
    ph_assert_held(&arena->lock);
    struct ph_run_info *span = span_with_room(arena, size_class);
    if (!span && !(span = find_span(arena, size_class)))
        return NULL;
    void *block = ph_span_take_one(arena->space, span, nonzero);
    ph_span_note_taken(arena, span, ph_classes[size_class].size);
    ph_add_locked(&arena->refills, 1);
    return block;
}

struct ph_grant ph_arena_take_large(struct ph_arena *arena, struct ph_run_request request) {
    ph_assert_held(&arena->lock);
    while (restore_for_room(arena->space, request.shape)) {
    }
    request.resident_only = true;
    const struct ph_grant grant = take_run(arena, &request);
    if (grant.first)
        return grant;
    gather_idle(arena, 0);
    request.resident_only = false;
    return take_run(arena, &request);
}
