#include "lib/mark/pause.h"

#include "lib/gc/weak/finalizers.h"
#include "lib/heap/space/backing.h"
#include "lib/heap/space/hooks.h"
#include "lib/heap/span/arena.h"
#include "lib/heap/thread/thread.h"
#include "lib/mark/table_sync.h"
#include "lib/os/core/syscall.h"
#include "lib/os/process/marker_process.h"
#include "lib/os/process/sandbox.h"
#include "lib/os/process/task.h"
#include "lib/os/stop/shadow_stack.h"
#include "lib/os/stop/world.h"
#include "lib/os/vm/mangling.h"

struct ph_mark_table ph_main_mark_table;

static struct ph_space *const space = &ph_ordinary_space;
static struct ph_world world;
static struct ph_roots roots;
static struct ph_buffer added_roots;       /* of struct ph_scan_range */
static struct ph_metadata_mapping reserve; /* never touched */
static atomic_int process;
static uint64_t signal_mask; /* the caller's, while they are blocked */
static bool blocks_signals;

/* For stacks and lists, and the chart of PH_RESERVED_GROWTH. */
#define MIN_RESERVE (2 * PH_MIB)

void ph_pause_start(void) {
    process = ph_process_id();
    (void)ph_mangling(); /* now, since a deputy could not learn it */
    if (!ph_hooks.forked)
        ph_hooks.forked = ph_pause_start;
}

void ph_mark_pause_reserve(void) {
    ph_metadata_reserve(&reserve,
                        MIN_RESERVE + ph_mark_table_shortfall(&ph_main_mark_table, space));
}

bool ph_add_user_roots(struct ph_range range) {
    const struct ph_scan_range region = {range.from, range.to, PH_ACCESS_PLAIN};
    return ph_buffer_append(&added_roots, &region, sizeof region);
}

void ph_remove_user_roots(struct ph_range within) {
    struct ph_scan_range *scan_ranges = added_roots.area.data;
    size_t kept = 0;
    for (size_t index = 0; index < added_roots.length / sizeof *scan_ranges; index++)
        if (scan_ranges[index].from < within.from || scan_ranges[index].to > within.to)
            scan_ranges[kept++] = scan_ranges[index];
    added_roots.length = kept * sizeof *scan_ranges;
}

/* A block that the program has protected can be neither loaded from nor given to someone else. */
static bool pin_altered_blocks(struct ph_mark_table *table) {
    const struct ph_range *ranges = roots.altered.area.data;
    struct ph_range pinned = {0};
    for (size_t index = 0; index < roots.altered.length / sizeof *ranges; index++) {
        if (ranges[index].to <= pinned.to)
            continue;
        pinned = ph_mark_table_pin(table, ranges[index]);
        const struct ph_scan_range region = {pinned.from, pinned.to,
                                             space->backing->maps_file ? PH_ACCESS_SHARED
                                                                       : PH_ACCESS_GUARDED};
        if (!ph_buffer_append(&roots.scan_ranges, &region, sizeof region))
            return false;
    }
    return true;
}

/* Another thread may have stopped in the middle of a push or a pop. */
static void mark_blocks_in_doubt(struct ph_marker *marker) {
    for (struct ph_arena *arena = ph_first_arena(space); arena; arena = arena->next) {
        const struct ph_cache *cache = ph_cache_of(arena);
        if (cache == ph_thread_caches[arena->kind] || !cache->stack_used)
            continue;
        for (size_t size_class = PH_CLASS_FIRST; size_class < PH_CLASS_END; size_class++)
            ph_mark_pointer(marker, ph_cache_contents(cache, size_class).in_transit);
    }
}

void ph_mark_hidden_roots(struct ph_marker *marker) {
    ph_mark_bytes(marker, world.saved.area.data, world.saved.length);
    /* This thread's is not among the saved registers, and its stack may be a block. */
    ph_mark_bytes(marker, world.stack_pointers.area.data, world.stack_pointers.length);
    ph_mark_bytes(marker, roots.held.area.data, roots.held.length);
    /* A block with an added range in it must outlive that. */
    const struct ph_scan_range *added = added_roots.area.data;
    for (size_t index = 0; index < added_roots.length / sizeof *added; index++)
        ph_mark_pointer(marker, (const void *)added[index].from);
    mark_blocks_in_doubt(marker);
    ph_finalizers_mark_roots(marker);
}

static struct ph_skip find_roots(const struct ph_mark_pause *pause,
                                 const struct ph_page_reader *pages, uintptr_t stack_pointer) {
    struct ph_buffer *stacks = &world.stack_pointers;
    const struct ph_stack_state own = {stack_pointer, (uintptr_t)__builtin_thread_pointer(), 0};
    if (!ph_buffer_append(stacks, &own, sizeof own))
        return PH_SKIP_FOR_MEMORY;
    if (ph_world_unsaved(&world))
        return (struct ph_skip){PH_SKIP_ROOTS, ph_world_unsaved(&world)};
    const char *reason = ph_roots_find(&roots, space, pages, stacks->area.data,
                                       pause->trims_stacks ? stacks->length / sizeof own : 0);
    if (!reason && !ph_buffer_append(&roots.scan_ranges, added_roots.area.data, added_roots.length))
        return PH_SKIP_FOR_MEMORY;
    return (struct ph_skip){PH_SKIP_ROOTS, reason};
}

static const struct ph_skip unreadable = {PH_SKIP_ROOTS, "some memory could not be read"};
static const struct ph_skip escaped = {PH_SKIP_THREADS, "a thread did not stay stopped"};

bool ph_mark_from_scratch(struct ph_mark_pause *pause, struct ph_marker *marker,
                          struct ph_mark_table *table) {
    pause->skip =
        (struct ph_skip){PH_SKIP_ROOTS, ph_roots_find_guards(&roots, space, pause->pages)};
    if (pause->skip.reason)
        return false;
    ph_mark_table_clear(table, space, pause->traced_kinds, false);
    if (!ph_mark_start(marker, table) || !ph_mark_table_sync_stopped(table) ||
        !pin_altered_blocks(table)) {
        pause->skip = PH_SKIP_FOR_MEMORY;
        return false;
    }
    ph_mark_prepare(marker, pause->pages);
    ph_mark_hidden_roots(marker);
    ph_mark_add_ranges(marker, &roots.scan_ranges);
    return true;
}

void ph_mark_pause_count_bytes(struct ph_mark_pause *pause, const struct ph_marker *marker) {
    pause->root_bytes = ph_load(&marker->root_bytes);
    pause->untouched_bytes = ph_load(&marker->untouched_bytes);
}

bool ph_mark_pause_is_valid(struct ph_mark_pause *pause, const struct ph_marker *marker) {
    if (!ph_world_is_stopped(&world))
        pause->skip = escaped;
    else if (marker->failed)
        pause->skip = unreadable;
    return !pause->skip.reason;
}

static void stop_and_act(void *argument, uintptr_t stack_pointer) {
    struct ph_mark_pause *pause = argument;
    pause->skip = (struct ph_skip){PH_SKIP_THREADS, ph_world_stop(&world)};
    if (pause->skip.reason)
        return;
    struct ph_page_reader pages;
    ph_page_reader_open(&pages);
    pause->roots = &roots;
    pause->pages = &pages;
    pause->used_bytes = ph_used_bytes(space);
    pause->skip = find_roots(pause, &pages, stack_pointer);
    if (!pause->skip.reason)
        pause->act(pause);
    pause->pages = NULL;
    ph_page_reader_close(&pages);
    if (!ph_world_resume(&world))
        pause->skip = escaped;
}

bool ph_pause_is_in_other_process(void) {
    return ph_process_id() != process;
}

struct ph_skip ph_pause_check_preconditions(void) {
    const char *reason = NULL;
    /* After vfork, the threads that share this memory are another process's. */
    if (ph_pause_is_in_other_process())
        reason = "the process was not made by fork";
    else if (ph_sandbox_is_self_imposed())
        reason = ph_reason_confined;
    return (struct ph_skip){PH_SKIP_THREADS, reason};
}

void ph_mark_pause_run(struct ph_mark_pause *pause) {
    /* The kernel unmaps a task's shadow stack as it ends, which must not be while that is read. */
    if (ph_has_shadow_stack())
        ph_marker_process_await_exit();
    /* In this order, a program that suspends its threads by signal is not kept waiting. */
    ph_lock_everything();
    ph_mark_pause_block_signals();
    ph_metadata_unmap(&reserve);
    if (!ph_call_on_pause_stack(stop_and_act, pause))
        pause->skip = PH_SKIP_FOR_MEMORY;
    ph_unlock_everything();
}

void ph_mark_pause_block_signals(void) {
    if (!blocks_signals)
        signal_mask = ph_signals_block();
    blocks_signals = true;
}

bool ph_mark_pause_admit_signals(void) {
    if (!blocks_signals)
        return false;
    const uint64_t mask = signal_mask;
    blocks_signals = false;
    ph_unlock(&ph_collector_lock);
    ph_signals_restore(mask);
    ph_lock(&ph_collector_lock);
    return true;
}
