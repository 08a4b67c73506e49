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
    /* How many other arenas to try before the heap grows; the walk resumes where it stopped. */
    VISITS_BEFORE_GROWING = 8,
    /* Blocks up to this size leave no page of a full span untouched. */
    DENSE_BLOCK_SIZE = 4096,
    /* A thread that has filled this many spans of a class will fill the next. */
    SPANS_TO_BE_BUSY = 2,
    /* Smaller blocks of two threads would slow each other by lying side by side. */
    MIN_SIZE_TO_TAKE_OVER = 1024,
};

/* An arena in use is left its idle memory unless there is this much. */
#define WORTH_A_VISIT PH_MIB

/* Spans for all the usual classes, so that brief regions need not trade theirs at every turn. */
#define KEPT_BY_A_REGION (2 * PH_MIB)

void ph_arena_start(struct ph_arena *arena, struct ph_space *space, enum ph_kind kind,
                    enum ph_lock_rank rank) {
    ph_lock_init(&arena->lock, rank);
    ph_lock_init(&arena->grow_lock, PH_RANK_ARENA_GROWTH);
    arena->space = space;
    arena->kind = kind;
    ph_lock(&space->lock);
    arena->next = ph_first_arena(space);
    atomic_store_explicit(&space->arenas, arena, memory_order_release);
    ph_unlock(&space->lock);
}

/* Twice: a span's former owner passes a post on, perhaps to an inbox that has had its turn. */
void ph_remote_drain_all(const struct ph_space *space) {
    for (int round = 0; round < 2; round++)
        for (struct ph_arena *arena = ph_first_arena(space); arena;
             arena = ph_next_of_all_arenas(space, arena))
            ph_remote_drain(arena);
}

static struct ph_access_hint access_hint(const struct ph_arena *arena, size_t size_class) {
    const size_t size = ph_classes[size_class].size;
    const bool is_busy = arena->by_class[size_class].spans >= SPANS_TO_BE_BUSY;
    if (!is_busy && size < PH_SLICE_SIZE)
        return (struct ph_access_hint){.use = PH_TOUCH_SPARSE};
    return (struct ph_access_hint){
        .use = size <= DENSE_BLOCK_SIZE ? PH_TOUCH_DENSE : PH_TOUCH_UNKNOWN,
        .block_size = size,
        .probe_offset = ph_excess(size, PH_SLICE_SIZE),
        .may_lie_unused = !is_busy && ph_classes[size_class].span_blocks > 1,
    };
}

static size_t fade_allowance(struct ph_arena *arena) {
    const uint64_t elapsed = ph_excess(ph_now(), arena->allowance_set_at);
    const size_t allowance = ph_allowance_decayed(ph_load(&arena->allowance), elapsed);
    arena->allowance_set_at += elapsed - elapsed % PH_ALLOWANCE_STEP;
    return allowance;
}

void ph_arena_decay_allowances(struct ph_space *space) {
    for (struct ph_arena *arena = ph_first_arena(space); arena; arena = arena->next) {
        if (!ph_load(&arena->allowance) || !ph_try_lock(&arena->lock))
            continue;
        ph_arena_set_allowance(arena, fade_allowance(arena));
        ph_unlock(&arena->lock);
    }
}

/* A collector's sweep and a file's commit want empty memory in the space, where they can see it. */
static bool may_have_allowance(const struct ph_arena *arena) {
    return arena->kind == PH_KIND_ORDINARY && !arena->is_region && !arena->space->backing &&
           !atomic_load_explicit(&arena->abandoned, memory_order_relaxed);
}

/*
 * A thread that loses its processor mostly does so here, in the kernel or waiting for the space. If
 * it kept its arena locked, its idle memory would be out of the others' reach, and they would come
 * here too. So it holds the errand instead, for which a pause or a fork still waits.
 */
static struct ph_grant run_errand(struct ph_arena *arena, const struct ph_run_request *request) {
    if (__libc_single_threaded || !may_have_allowance(arena) || !ph_try_lock(&arena->grow_lock))
        return ph_run_take(arena->space, request);
    ph_unlock(&arena->lock);
    const struct ph_grant grant = ph_run_take(arena->space, request);
    ph_lock(&arena->lock);
    ph_unlock(&arena->grow_lock);
    return grant;
}

static void count_trip(struct ph_arena *arena) {
    const struct ph_space *space = arena->space;
    if (++arena->trips % PH_SPACE_CALLS_PER_RAISE || !may_have_allowance(arena))
        return;
    const size_t of_others =
        ph_excess(ph_load_total(&space->allowances), ph_load(&arena->allowance));
    ph_arena_set_allowance(arena, ph_allowance_raised(fade_allowance(arena), of_others,
                                                      ph_used_bytes(space),
                                                      ph_min(ph_options.retain, ph_options.limit)));
}

static struct ph_grant take_run(struct ph_arena *arena, const struct ph_run_request *request) {
    const struct ph_grant grant = run_errand(arena, request);
    if (grant.first && grant.clean_from == grant.clean_to)
        count_trip(arena);
    return grant;
}

/*
 * Gives the class the arena's newest empty span, if that is as long and the allowance does not keep
 * it. By way of the space it might be traded for memory that is in another processor's cache.
 */
static struct ph_run_info *recycle(struct ph_arena *arena, size_t size_class) {
    if (arena->empty_bytes <= ph_load(&arena->allowance) || !may_have_allowance(arena))
        return NULL;
    struct ph_run_info *span = ph_run_info(arena->space, arena->empty_runs.last);
    if (!span->size_class || ph_span_class(span)->span_slices != ph_classes[size_class].span_slices)
        return NULL;
    ph_span_disown(arena, span);
    span->size_class = (uint8_t)size_class;
    ph_run_retag(arena->space, span->first, ph_span_tag(arena, size_class));
    ph_span_adopt(arena, span);
    count_trip(arena);
    return span;
}

static struct ph_run_info *new_span(struct ph_arena *arena, size_t size_class, bool resident_only) {
    const struct ph_run_request request = {
        .shape.length = ph_classes[size_class].span_slices,
        .tag = ph_span_tag(arena, size_class),
        .kind = arena->kind,
        .access_hint = access_hint(arena, size_class),
        .resident_only = resident_only,
    };
    const struct ph_grant grant = take_run(arena, &request);
    if (!grant.first)
        return NULL;
    struct ph_run_info *span = ph_span_start(arena->space, grant, size_class);
    ph_span_adopt(arena, span);
    return span;
}

/* From a thread that lives, only if it has idle memory and another such span with room. */
static struct ph_run_info *span_to_take_over(struct ph_arena *other, size_t size_class,
                                             bool abandoned) {
    /* Whatever `abandoned` says: it was read without the lock. */
    if (other->holds_samples)
        return NULL;
    if (abandoned)
        return ph_arena_room(other, size_class);
    const struct ph_list open = other->by_class[size_class].open;
    if (open.first == open.last || ph_classes[size_class].size < MIN_SIZE_TO_TAKE_OVER ||
        ph_load(&other->idle_bytes) < WORTH_A_VISIT + ph_load(&other->allowance))
        return NULL;
    return ph_run_info(other->space, open.last);
}

/* Sends another arena's idle memory to the space, or takes over one of its spans. */
static struct ph_run_info *visit(struct ph_arena *arena, struct ph_arena *other,
                                 size_t size_class) {
    const bool abandoned = atomic_load_explicit(&other->abandoned, memory_order_relaxed);
    if (!(abandoned || ph_load(&other->idle_bytes) >= WORTH_A_VISIT) || !ph_try_lock(&other->lock))
        return NULL;
    if (ph_load(&other->allowance))
        ph_arena_set_allowance(other, abandoned ? 0 : fade_allowance(other));
    ph_remote_drain(other);
    struct ph_run_info *span =
        size_class && other->kind == arena->kind && !arena->holds_samples && !arena->is_region
            ? span_to_take_over(other, size_class, abandoned)
            : NULL;
    if (span) {
        ph_span_disown(other, span);
        ph_span_adopt(arena, span);
    } else {
        ph_arena_free_empty_runs(other, ph_load(&other->allowance));
    }
    ph_unlock(&other->lock);
    return span;
}

/* Before the heap grows: sends idle memory to the space, and may find a span if given a class. */
static struct ph_run_info *round_up_idle(struct ph_arena *arena, size_t size_class) {
    if (ph_load(&arena->allowance))
        ph_arena_set_allowance(arena, fade_allowance(arena));
    ph_arena_free_empty_runs(arena,
                             arena->is_region ? KEPT_BY_A_REGION : ph_load(&arena->allowance));
    const struct ph_arena *first_visited = NULL;
    for (int visits = 0; visits < VISITS_BEFORE_GROWING; visits++) {
        struct ph_arena *other = ph_arena_after(arena->space, arena->next_to_visit);
        if (other == first_visited)
            break;
        first_visited = first_visited ? first_visited : other;
        struct ph_run_info *span = other == arena ? NULL : visit(arena, other, size_class);
        if (span)
            return span; /* and look here first next time */
        arena->next_to_visit = other;
    }
    return NULL;
}

static struct ph_run_info *search_attic(struct ph_arena *arena, size_t size_class) {
    struct ph_space *space = arena->space;
    const struct ph_shape shape = {.length = ph_classes[size_class].span_slices};
    struct ph_run_info *span;
    do
        span = visit(arena, space->backing->abandoned_arena, size_class);
    while (!span && ph_restore_for_room(space, shape));
    return span;
}

/* From the cheapest source to the dearest, which is memory that must be faulted in. */
static PH_NOINLINE struct ph_run_info *find_span(struct ph_arena *arena, size_t size_class) {
    ph_remote_drain(arena);
    struct ph_run_info *span = ph_arena_room(arena, size_class);
    if (!span)
        span = recycle(arena, size_class);
    if (!span)
        span = new_span(arena, size_class, true);
    if (!span)
        span = round_up_idle(arena, size_class);
    if (!span && arena->space->backing)
        span = search_attic(arena, size_class);
    return span ? span : new_span(arena, size_class, false);
}

struct ph_grant ph_arena_take_large(struct ph_arena *arena, struct ph_run_request request) {
    struct ph_space *space = arena->space;
    while (space->backing && ph_restore_for_room(space, request.shape)) {
    }
    request.resident_only = true;
    const struct ph_grant grant = take_run(arena, &request);
    if (grant.first)
        return grant;
    round_up_idle(arena, 0);
    request.resident_only = false;
    return take_run(arena, &request);
}

struct ph_run_info *ph_arena_stock(struct ph_arena *arena, size_t size_class) {
    struct ph_run_info *span = ph_arena_room(arena, size_class);
    return span ? span : find_span(arena, size_class);
}

size_t ph_arena_take(struct ph_arena *arena, struct ph_run_info *span, void **blocks,
                     size_t count) {
    const size_t size_class = span->size_class;
    /* Only the first block is worth a new span. */
    size_t missing = count;
    while (span) {
        const size_t taken =
            ph_min(missing, (size_t)ph_classes[size_class].span_blocks - span->used);
        ph_span_take(arena->space, span, blocks + missing, taken);
        ph_span_note_taken(arena, span, taken * ph_classes[size_class].size);
        missing -= taken;
        span = missing ? ph_arena_room(arena, size_class) : NULL;
    }
    if (missing)
        memmove(blocks, blocks + missing, (count - missing) * sizeof *blocks);
    arena->refills++;
    return count - missing;
}

void *ph_arena_take_one(struct ph_arena *arena, struct ph_run_info *span,
                        struct ph_byte_range *dirty) {
    void *block = ph_span_take_one(arena->space, span, dirty);
    ph_span_note_taken(arena, span, ph_span_class(span)->size);
    arena->refills++;
    return block;
}
