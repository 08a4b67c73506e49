#include "lib/gc/pause.h"

#include "lib/gc/finalizers.h"
#include "lib/heap/arena.h"
#include "lib/heap/hooks.h"
#include "lib/heap/thread.h"
#include "lib/os/deputy.h"
#include "lib/os/mangling.h"
#include "lib/os/sandbox.h"
#include "lib/os/shadow_stack.h"
#include "lib/os/system_call.h"
#include "lib/os/task.h"
#include "lib/os/world.h"
#include "lib/trace/draw.h"

struct ph_chart ph_pause_chart;

static struct ph_space *const space = &ph_ordinary_space;
static struct ph_world world;
static struct ph_roots roots;
static struct ph_buffer added_roots; /* of struct ph_region */
static struct ph_area reserve;       /* never touched */
static atomic_int process;
static uint64_t signal_mask; /* the caller's, while they are blocked */
static bool blocks_signals;

/* For stacks and lists, and the chart of PH_RESERVED_GROWTH. */
#define LEAST_RESERVE (2 * PH_MIB)

void ph_pause_start(void) {
    process = ph_process_id();
    (void)ph_mangling(); /* now, since a deputy could not learn it */
    if (!ph_hooks.forked)
        ph_hooks.forked = ph_pause_start;
}

void ph_pause_reserve(void) {
    ph_area_reserve(&reserve, LEAST_RESERVE + ph_chart_shortfall(&ph_pause_chart, space));
}

bool ph_pause_add_roots(struct ph_range range) {
    const struct ph_region region = {range.from, range.to, PH_ACCESS_PLAIN};
    return ph_buffer_append(&added_roots, &region, sizeof region);
}

void ph_pause_remove_roots(struct ph_range within) {
    struct ph_region *regions = added_roots.area.data;
    size_t kept = 0;
    for (size_t index = 0; index < added_roots.length / sizeof *regions; index++)
        if (regions[index].from < within.from || regions[index].to > within.to)
            regions[kept++] = regions[index];
    added_roots.length = kept * sizeof *regions;
}

/* A block that the program has protected can be neither loaded from nor given to someone else. */
static bool pin_altered_blocks(struct ph_chart *chart) {
    const struct ph_range *ranges = roots.altered.area.data;
    struct ph_range pinned = {0};
    for (size_t index = 0; index < roots.altered.length / sizeof *ranges; index++) {
        if (ranges[index].to <= pinned.to)
            continue;
        pinned = ph_chart_pin(chart, ranges[index]);
        const struct ph_region region = {pinned.from, pinned.to,
                                         space->image ? PH_ACCESS_SHARED : PH_ACCESS_GUARDED};
        if (!ph_buffer_append(&roots.regions, &region, sizeof region))
            return false;
    }
    return true;
}

/* Another thread may have stopped in the middle of a push or a pop. */
static void mark_blocks_in_doubt(struct ph_crew *crew) {
    for (struct ph_arena *arena = ph_first_arena(space); arena; arena = arena->next) {
        const struct ph_cache *cache = ph_cache_of(arena);
        if (cache == ph_thread_caches[arena->kind] || !cache->stack_used)
            continue;
        for (size_t size_class = PH_CLASS_FIRST; size_class < PH_CLASS_END; size_class++)
            ph_mark_pointer(crew, ph_cache_contents(cache, size_class).in_doubt);
    }
}

void ph_pause_mark_held(struct ph_crew *crew) {
    ph_mark_bytes(crew, world.saved.area.data, world.saved.length);
    /* This thread's is not among the saved registers, and its stack may be a block. */
    ph_mark_bytes(crew, world.stack_pointers.area.data, world.stack_pointers.length);
    ph_mark_bytes(crew, roots.held.area.data, roots.held.length);
    /* A block with an added range in it must outlive that. */
    const struct ph_region *added = added_roots.area.data;
    for (size_t index = 0; index < added_roots.length / sizeof *added; index++)
        ph_mark_pointer(crew, (const void *)added[index].from);
    mark_blocks_in_doubt(crew);
    ph_finalizers_mark_roots(crew);
}

static struct ph_doubt find_roots(const struct ph_pause *pause, const struct ph_pages *pages,
                                  uintptr_t stack_pointer) {
    struct ph_buffer *stacks = &world.stack_pointers;
    const struct ph_stack_state own = {stack_pointer, (uintptr_t)__builtin_thread_pointer(), 0};
    if (!ph_buffer_append(stacks, &own, sizeof own))
        return PH_NO_MEMORY;
    if (ph_world_unsaved(&world))
        return (struct ph_doubt){PH_DOUBT_ROOTS, ph_world_unsaved(&world)};
    const char *reason = ph_roots_find(&roots, space, pages, stacks->area.data,
                                       pause->trims_stacks ? stacks->length / sizeof own : 0);
    if (!reason && !ph_buffer_append(&roots.regions, added_roots.area.data, added_roots.length))
        return PH_NO_MEMORY;
    return (struct ph_doubt){PH_DOUBT_ROOTS, reason};
}

static const struct ph_doubt unreadable = {PH_DOUBT_ROOTS, "some memory could not be read"};
static const struct ph_doubt escaped = {PH_DOUBT_THREADS, "a thread did not stay stopped"};

bool ph_pause_start_marking(struct ph_pause *pause, struct ph_crew *crew, struct ph_chart *chart) {
    pause->doubt =
        (struct ph_doubt){PH_DOUBT_ROOTS, ph_roots_find_guards(&roots, space, pause->pages)};
    if (pause->doubt.reason)
        return false;
    ph_chart_clear(chart, space, pause->traced_kinds, false);
    if (!ph_mark_start(crew, chart) || !ph_chart_complete(chart) || !pin_altered_blocks(chart)) {
        pause->doubt = PH_NO_MEMORY;
        return false;
    }
    ph_mark_prepare(crew, pause->pages);
    ph_pause_mark_held(crew);
    ph_mark_add_regions(crew, &roots.regions);
    return true;
}

void ph_pause_count_reading(struct ph_pause *pause, const struct ph_crew *crew) {
    pause->root_bytes = ph_load(&crew->root_bytes);
    pause->untouched_bytes = ph_load(&crew->untouched_bytes);
}

bool ph_pause_is_sure(struct ph_pause *pause, const struct ph_crew *crew) {
    if (!ph_world_is_held(&world))
        pause->doubt = escaped;
    else if (crew->failed)
        pause->doubt = unreadable;
    return !pause->doubt.reason;
}

static void stop_and_act(void *argument, uintptr_t stack_pointer) {
    struct ph_pause *pause = argument;
    pause->doubt = (struct ph_doubt){PH_DOUBT_THREADS, ph_world_stop(&world)};
    if (pause->doubt.reason)
        return;
    struct ph_pages pages;
    ph_pages_open(&pages);
    pause->roots = &roots;
    pause->pages = &pages;
    pause->used_bytes = ph_used_bytes(space);
    pause->doubt = find_roots(pause, &pages, stack_pointer);
    if (!pause->doubt.reason)
        pause->act(pause);
    pause->pages = NULL;
    ph_pages_close(&pages);
    if (!ph_world_resume(&world))
        pause->doubt = escaped;
}

bool ph_pause_is_in_other_process(void) {
    return ph_process_id() != process;
}

struct ph_doubt ph_pause_obstacle(void) {
    const char *reason = NULL;
    /* After vfork, the threads that share this memory are another process's. */
    if (ph_pause_is_in_other_process())
        reason = "the process was not made by fork";
    else if (ph_sandbox_is_programs_own())
        reason = ph_reason_confined;
    return (struct ph_doubt){PH_DOUBT_THREADS, reason};
}

void ph_pause_run(struct ph_pause *pause) {
    /* The kernel unmaps a task's shadow stack as it ends, which must not be while that is read. */
    if (ph_has_shadow_stack())
        ph_deputy_await_exit();
    /* In this order, a program that suspends its threads by signal is not kept waiting. */
    ph_lock_everything();
    ph_pause_block_signals();
    ph_area_drop(&reserve);
    if (!ph_call_aside(stop_and_act, pause))
        pause->doubt = PH_NO_MEMORY;
    ph_unlock_everything();
}

void ph_pause_block_signals(void) {
    if (!blocks_signals)
        signal_mask = ph_signals_block();
    blocks_signals = true;
}

bool ph_pause_admit_signals(void) {
    if (!blocks_signals)
        return false;
    const uint64_t mask = signal_mask;
    blocks_signals = false;
    ph_unlock(&ph_collector_lock);
    ph_signals_restore(mask);
    ph_lock(&ph_collector_lock);
    return true;
}
